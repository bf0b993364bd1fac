"""Import, compile and run models in stock TVM, and compare with the right outputs.

usage: PYTHON run_tvm.py MODEL_DIR [--data DIR] [--only FILE] [--timeout S] [--rtol X] [--atol X]
                        [--relay-mode vm|build|unfrozen] [--relax-mode plain|fused|cuda|cuda-build]

PYTHON needs only tvm, onnx and numpy: Relay is used where that TVM has it, else Relax.
Nothing of onnx-rewrite is imported, so a pass means that the file itself is fit for TVM.
Each NAME.onnx needs a NAME.npz with keys `in:<input>` and `out:<output>`, and
perhaps `rtol` and `atol`.
Relay runs in its VM; `build` is relay.build at level 3, and `unfrozen` is freeze_params=False.
Relax runs as `tvm.compile` has it for llvm; `fused` is its `get_default_pipeline` for the CPU,
`cuda` runs on a GPU, and `cuda-build` only builds for one.
Prints NAME, a verdict (pass, import, compile, run, wrong, crash) and the cause, tab-separated.
"""

import argparse
import os
import platform
import warnings
from pathlib import Path

os.environ.setdefault("TOPHUB_LOCATION", "NONE")
os.environ.setdefault("TVM_NUM_THREADS", "1")
os.environ.setdefault("TVM_BIND_THREADS", "0")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import onnx
import tvm
from common import in_child, mismatch

try:
    from tvm import relay
except ImportError:
    relay = None
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

# A vendor's build may default to its own chip, so name this machine's.
HOST = f"llvm -mtriple={platform.machine()}-linux-gnu"


def relax_target(mode):
    if mode == "cuda":
        return tvm.target.Target.from_device(tvm.cuda()).with_host("llvm")
    return tvm.target.Target("nvidia/nvidia-h100" if mode == "cuda-build" else "llvm", host="llvm")


def through_relax(model, feeds, mode):
    """Yield the name of each stage as it starts, then the outputs."""
    yield "import"
    mod = from_onnx(model)
    yield "compile"
    mod, target = relax.transform.DecomposeOpsForInference()(mod), relax_target(mode)
    pipeline = relax.get_default_pipeline(target) if mode == "fused" else "default"
    executable = tvm.compile(mod, target=target, relax_pipeline=pipeline)
    if mode == "cuda-build":
        yield None
        return
    yield "run"
    device = tvm.cuda() if mode == "cuda" else tvm.cpu()
    machine = relax.VirtualMachine(executable, device)
    yield machine["main"](*(tvm.runtime.tensor(a, device) for a in feeds.values()))


def through_relay(model, feeds, mode):
    yield "import"
    mod, params = relay.frontend.from_onnx(model, freeze_params=mode != "unfrozen")
    yield "compile"
    kind, level = ("graph", 3) if mode == "build" else ("vm", 1)
    with tvm.transform.PassContext(opt_level=level):
        run = relay.create_executor(kind, mod, tvm.cpu(), HOST, params).evaluate()
    yield "run"
    wanted = {p.name_hint for p in mod["main"].params}
    yield run(**{name: a for name, a in feeds.items() if name in wanted})


def flatten(result):
    if hasattr(result, "numpy"):
        return [result.numpy()]
    if isinstance(result, (int, float)) or "Shape" in type(result).__name__:
        return [np.array(result if np.isscalar(result) else list(result))]
    return [array for item in result for array in flatten(item)]


def judge(path, args):
    stage = "import"
    try:
        model, data = onnx.load(str(path)), np.load(args.data / f"{path.stem}.npz")
        feeds = {i.name: data[f"in:{i.name}"] for i in model.graph.input if f"in:{i.name}" in data}
        steps = (
            through_relay(model, feeds, args.relay_mode)
            if relay
            else through_relax(model, feeds, args.relax_mode)
        )
        for step in steps:
            stage = step if isinstance(step, str) else stage
        if step is None:
            return "pass", "compiled, not run"
        gots = flatten(step)
    except Exception as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
        return stage, f"{type(error).__name__}: {lines[-1 if relay else 0]}"
    cause = mismatch(gots, data, args.rtol, args.atol)
    return ("wrong" if cause else "pass"), cause


def main():
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser()
    parser.add_argument("models", type=Path)
    parser.add_argument("--data", type=Path, help="folder of the .npz files (default: MODEL_DIR)")
    parser.add_argument("--only", type=Path, help="file of case names, one a line")
    parser.add_argument("--relay-mode", choices=["vm", "build", "unfrozen"], default="vm")
    parser.add_argument(
        "--relax-mode", choices=["plain", "fused", "cuda", "cuda-build"], default="plain"
    )
    parser.add_argument("--timeout", type=int, default=120)
    parser.add_argument("--rtol", type=float, default=1e-3)
    parser.add_argument("--atol", type=float, default=1e-5)
    args = parser.parse_args()
    args.data = args.data or args.models
    only = set(args.only.read_text().split()) if args.only else None
    for path in sorted(args.models.glob("*.onnx")):
        if only is None or path.stem in only:
            verdict = in_child(lambda path=path: judge(path, args), args.timeout)
            print(path.stem, *verdict, sep="\t", flush=True)


if __name__ == "__main__":
    main()
