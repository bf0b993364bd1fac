"""Run models in TVM for `process.py`: a job on each line of stdin, an answer on each of stdout.

This is a script. It imports nothing of onnx-rewrite, so that any Python with tvm, onnx and numpy
can run it. Each job has a forked process of its own, because TVM aborts on some models.
"""

from __future__ import annotations

import json
import os
import platform
import signal
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # vendors' SDKs still come with Python 3.8, which cannot evaluate this
    Report = Callable[[str], None]


def host_target() -> str:
    """A vendor's build may default to its own chip, so name this machine's."""
    return f"llvm -mtriple={platform.machine()}-linux-gnu" if sys.platform == "linux" else "llvm"


def importer_name() -> str:
    try:
        import tvm.relay
    except ImportError:
        import tvm.relax.frontend.onnx  # noqa: F401

        return "relax"
    return "relay"


def _build_relax(model: Any, mode: str, report: Report) -> Callable[[dict[str, Any]], Any]:
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    mod = from_onnx(model)
    report("compile")
    executable = tvm.compile(relax.transform.DecomposeOpsForInference()(mod), target="llvm")
    machine = relax.VirtualMachine(executable, tvm.cpu())
    names = [info.name for info in model.graph.input]
    return lambda feeds: machine["main"](
        *(tvm.runtime.tensor(feeds[n]) for n in names if n in feeds)
    )


def _build_relay(model: Any, mode: str, report: Report) -> Callable[[dict[str, Any]], Any]:
    import tvm
    from tvm import relay

    mod, params = relay.frontend.from_onnx(model, freeze_params=mode != "unfrozen")
    report("compile")
    kind, level = ("graph", 3) if mode == "build" else ("vm", 1)
    with tvm.transform.PassContext(opt_level=level):
        run = relay.create_executor(kind, mod, tvm.cpu(), host_target(), params).evaluate()
    wanted = {param.name_hint for param in mod["main"].params}
    return lambda feeds: run(**{name: array for name, array in feeds.items() if name in wanted})


def build(model: Any, mode: str, report: Report) -> Callable[[dict[str, Any]], Any]:
    """A function from the model's inputs to what TVM computes."""
    return (_build_relay if importer_name() == "relay" else _build_relax)(model, mode, report)


def flatten(result: Any) -> list[Any]:
    import numpy as np

    if hasattr(result, "numpy"):
        return [result.numpy()]
    if isinstance(result, (int, float)) or "Shape" in type(result).__name__:
        return [np.array(result if np.isscalar(result) else list(result))]
    return [array for item in result for array in flatten(item)]


def _run(job: dict[str, Any], report: Report) -> None:
    import numpy as np
    import onnx

    run = build(onnx.load(job["model"]), job["mode"], report)
    report("run")
    for names, source, destination in job["runs"]:
        with np.load(source) as data:
            feeds = {name: data[f"arr_{i}"] for i, name in enumerate(names)}
        np.savez(destination, *flatten(run(feeds)))


def _in_child(job: dict[str, Any], importer: str) -> dict[str, str]:
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:

        def report(stage: str, cause: str = "") -> None:
            if stage == "compile" and job.get("only_import"):
                report("done")
                os._exit(0)
            os.write(writer, json.dumps({"stage": stage, "cause": cause}).encode() + b"\n")

        try:
            signal.alarm(job["timeout"])
            _run(job, report)
            report("done")
        except Exception as error:
            lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
            report("", f"{type(error).__name__}: {lines[-1 if importer == 'relay' else 0]}"[:400])
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        reports = [{"stage": "import", "cause": ""}, *map(json.loads, pipe)]
    ending = os.waitpid(child, 0)[1] & 127
    stage = [report["stage"] for report in reports if report["stage"]][-1]
    crash = f"TVM was ended by {signal.Signals(ending).name}" if ending else "TVM exited"
    if ending == signal.SIGALRM:
        crash = f"no answer in {job['timeout']} s"
    return {"stage": stage, "cause": reports[-1]["cause"] or crash}


def _load_backtrace_symbols() -> None:
    """Relay's first exception, even a caught one, outlasts a small job: pay once, not per fork."""
    import tvm

    hasattr(tvm.tir.Var("n", "int32"), "no_such_field")


def main() -> None:
    del sys.path[0]  # our folder, whose modules must not hide TVM's imports
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("TVM_NUM_THREADS", "1")
    os.environ.setdefault("TOPHUB_LOCATION", "NONE")  # or Relay downloads tuning logs
    warnings.simplefilter("ignore")
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    for stream in (1, 2):  # TVM prints as it goes
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        import onnx  # noqa: F401
        import tvm

        importer = importer_name()
    except Exception as error:
        print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=answers)
        return
    print(json.dumps({"importer": importer, "version": tvm.__version__}), file=answers)
    if importer == "relay":
        _load_backtrace_symbols()
    for line in sys.stdin:
        print(json.dumps(_in_child(json.loads(line), importer)), file=answers)


if __name__ == "__main__":
    main()
