"""Do each of the jobs in `records.py`."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..runtime import native
from . import executors, gpu, recipe, records, tvm_runtime
from .machine import Machine
from .messages import Refusal, send
from .records import Description, Library
from .tuning import session as tuning

_TIMINGS = 3
_TIMING_SECONDS = 2  # a slow model is timed fewer times


def attempt(job: records.Attempt) -> None:
    import numpy as np

    os.environ.setdefault("TVM_NUM_THREADS", "1")
    os.environ.setdefault("TVM_BIND_THREADS", "0")  # or all such jobs at a time share core 0
    machine = Machine(job.platform)
    if job.until == "run":
        machine.check_reach()
    if machine.is_cuda and (missing := gpu.find_compiler()):
        raise Refusal(missing)
    model = recipe.imported(job.source, machine, job.library or "")
    if job.until == "import":
        return
    send(stage="compile")
    built = model.build()
    for kernel, cause in model.unscheduled.items():
        if cause:
            raise RuntimeError(f"our schedule failed on the kernel {kernel}: {cause}")
    if job.until == "compile":
        return
    library = model.export(built) if job.library else model.library()
    send(stage="run")
    if job.library:  # TVM's JIT optimises whatever level the target names
        executor = executors.loaded(library, machine.device())
    else:
        executor = executors.in_memory(library, built, machine.device())
    for names, source, destination in job.runs:
        given = _arrays(source)
        arrays = [given[names.index(name)] for name in model.onnx_names if name in names]
        np.savez(destination, *executor.outputs(arrays))


def describe(job: records.Job[Description]) -> Description:
    machine = Machine(job.platform)
    target, has_schedules = machine.least, recipe.has_schedules(machine)
    kind = str(target.kind.name)
    return Description(
        str(target), kind, machine.out_of_reach(), has_schedules, machine.lacking(target)
    )


def survey(job: records.Survey) -> Description:
    machine = Machine(job.platform)
    if job.platform.cpus is None:
        takes_this_cpu = len(machine.cpus) > 1 and not tuning.is_for_least_cpu(job, machine)
        job = replace(job, platform=replace(job.platform, cpus=("native",) * takes_this_cpu))
        machine = Machine(job.platform)
    if not job.library.endswith(".tar"):
        machine.check_linker()
    machine.check_tracker()
    tunes_stock = tuning.check(job, machine)
    if machine.is_cuda:
        for note in gpu.survey(machine.target, machine.guesses_architecture):
            send(note=note)
    if wider := machine.wider_vectors():
        send(note=f"this CPU has {wider}: --tvm-target 'llvm -mcpu=native' would be much faster")
    return replace(describe(job), tunes_stock=tunes_stock, cpus=job.platform.cpus or ())


def build(job: records.Build) -> Library:
    model = recipe.imported(job.source, Machine(job.platform), job.library)
    send(stage="compile", status="building")
    return model.export(model.build())


def build_runtime(job: records.BuildRuntime) -> bool:
    machine = Machine(job.platform)
    if machine.system not in native.SYSTEMS:
        return False
    send(stage="compile", status="building the runtime")
    native.build(machine.compiler() or native.local_compiler(), job.path)
    return True


def run(job: records.Run) -> list[float]:
    """The libraries are timed by turns."""
    import numpy as np

    machine, os.environ["ONNX_REWRITE_CPU"] = Machine(job.platform), job.cpu
    send(status="waiting for the device" if machine.tracker else "loading the library")
    session = machine.session()
    send(stage="run", status="running the library")
    running: list[executors.Executor | executors.Served] = [
        executors.Served(each, job.runtime)
        if job.runtime and not session and machine.device_kind == "cpu"
        else executors.loaded(each, machine.device(session), session)
        for each in job.libraries
    ]
    for number, feeds in reversed(list(enumerate(job.feeds))):
        for each in running:
            np.savez(job.outputs(each.library, number), *each.outputs(_arrays(feeds)))
    if not job.is_timed:
        return []
    send(status="timing the library")
    rounds: list[list[float]] = []
    deadline = time.monotonic() + _TIMING_SECONDS
    while not rounds or (len(rounds) < _TIMINGS and time.monotonic() < deadline):
        rounds.append([each.seconds() for each in running])
    return [statistics.median(r[i] for r in rounds) for i in range(len(running))]


def force(job: records.Force) -> list[str]:
    import numpy as np

    from . import forcing

    os.environ["ONNX_REWRITE_CPU"] = job.cpu
    send(stage="run", status="checking each kernel")
    executor = executors.loaded(job.library, Machine(job.platform).device())
    given = dict(zip(job.names, _arrays(job.values), strict=True))
    made, outputs = forcing.run(executor, _arrays(job.feeds), given)
    np.savez(job.made, *made.values(), *outputs)
    return list(made)


def profile(job: records.Profile) -> list[tuple[str, float]]:
    send(stage="run", status="profiling the library")
    executor = executors.loaded(job.library, Machine(job.platform).device())
    executor.outputs(_arrays(job.feeds))
    return executor.profile()


def _arrays(path: str) -> list[Any]:
    import numpy as np

    with np.load(path) as data:
        return [data[f"arr_{i}"] for i in range(len(data.files))]


BY_KIND: dict[type, Callable[[Any], object]] = {
    records.Attempt: attempt,
    records.Describe: describe,
    records.Survey: survey,
    records.Build: build,
    records.BuildRuntime: build_runtime,
    records.FindTvmRuntime: tvm_runtime.find,
    records.Run: run,
    records.Force: force,
    records.Profile: profile,
    records.Tune: tuning.tune,
}
