"""What the server can be asked to do. A job is a dict, and so is its result."""

from __future__ import annotations

import os
import statistics
import time
from typing import Any

from . import gpu, profiling, runner
from .machine import Machine, guesses_architecture
from .messages import Refusal, send
from .recipe import Imported, has_schedules
from .tuning import session as tuning

_TIMINGS = 7
_TIMING_SECONDS = 5  # a slow model is timed fewer times


def attempt(job: dict[str, Any]) -> dict[str, Any]:
    """Take a model as far as the stage `until`, in memory: import, compile or run."""
    import numpy as np

    os.environ.setdefault("TVM_NUM_THREADS", "1")
    os.environ.setdefault("TVM_BIND_THREADS", "0")  # or all such jobs at a time share core 0
    machine = Machine(job)
    if job["until"] == "run":
        machine.check_reach()
    if machine.is_cuda and (missing := gpu.find_compiler()):
        raise Refusal(missing)
    model = Imported(job, machine)
    if job["until"] == "import":
        return {}
    send(stage="compile")
    built = model.build()
    if job["until"] == "compile":
        return {}
    if job.get("library"):  # TVM's JIT optimises whatever level the target names
        model.export(built, job["library"])
        built = runner.load(job["library"], None)
    send(stage="run")
    running = runner.Runner(built, model.executor, machine.device())
    for names, source, destination in job["runs"]:
        given = _arrays(source)
        arrays = [given[names.index(name)] for name in model.onnx_names if name in names]
        np.savez(destination, *running.run(model.input_names, arrays))
    return {}


def describe(job: dict[str, Any]) -> dict[str, Any]:
    """What can be done for the job's target."""
    machine = Machine(job)
    return {
        "target": str(machine.target),
        "device_kind": str(machine.target.kind.name),
        "out_of_reach": machine.out_of_reach(),
        "has_schedules": has_schedules(machine),
    }


def survey(job: dict[str, Any]) -> dict[str, Any]:
    """Look for whatever would stop the later jobs, and describe the machine."""
    machine = Machine(job)
    if not job["library"].endswith(".tar"):
        machine.check_linker()
    machine.check_tracker()
    tuning.check(job, machine)
    if machine.is_cuda:
        for note in gpu.survey(machine.target, guesses_architecture(job["target"])):
            send(note=note)
    if wider := machine.wider_vectors():
        send(note=f"this CPU has {wider}: --tvm-target 'llvm -mcpu=native' would be much faster")
    return describe(job)


def build(job: dict[str, Any]) -> dict[str, Any]:
    """The untuned library."""
    model = Imported(job, Machine(job))
    send(stage="compile", status="building")
    model.export(model.build(), job["library"])
    return {"inputs": model.input_names}


def run(job: dict[str, Any]) -> dict[str, Any]:
    """Run each library on each set of inputs, and time them by turns on the first."""
    import numpy as np

    machine = Machine(job)
    send(status="waiting for the device" if machine.tracker else "loading the library")
    session, weights = machine.session(), _arrays(job["weights"])
    send(stage="run", status="running the library")
    device = machine.device(session)
    runners = [
        runner.Runner(runner.load(path, session), job["executor"], device, session is not None)
        for path in job["libraries"]
    ]
    for number, feeds in reversed(list(enumerate(job["feeds"]))):
        for i, each in enumerate(runners):
            outputs = each.run(job["inputs"], _arrays(feeds) + weights)
            np.savez(f"{job['libraries'][i]}.{number}.npz", *outputs)
    send(status="timing the library")
    rounds: list[list[float]] = []
    deadline, least = time.monotonic() + _TIMING_SECONDS, 3 if len(runners) > 1 else 1
    while len(rounds) < least or (len(rounds) < _TIMINGS and time.monotonic() < deadline):
        rounds.append([each.seconds() for each in runners])
    return {"seconds": [statistics.median(r[i] for r in rounds) for i in range(len(runners))]}


def profile(job: dict[str, Any]) -> dict[str, Any]:
    """The kernel calls of one run on the first set of inputs."""
    machine, path = Machine(job), job["library"]
    send(stage="run", status="profiling the library")
    module, device = runner.load(path, None), machine.device()
    arrays = _arrays(job["feeds"][0]) + _arrays(job["weights"])
    if job["executor"] == "relax_vm":
        return {"calls": profiling.relax_calls(module, device, arrays)}
    feeds = {name: arrays[i] for i, name in enumerate(job["inputs"])}
    return {"calls": profiling.relay_calls(path, module, job["executor"], device, feeds)}


def _arrays(path: str | None) -> list[Any]:
    import numpy as np

    if path is None:
        return []
    with np.load(path) as data:
        return [data[f"arr_{i}"] for i in range(len(data.files))]


BY_NAME = {
    job.__name__: job for job in (attempt, describe, survey, build, run, profile, tuning.tune)
}
