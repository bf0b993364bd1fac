"""Do one job, which comes as a line of JSON on stdin: build, tune or run."""

from __future__ import annotations

import json
import os
import signal
import statistics
import sys
import threading
import time
import traceback
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from . import budget, logs, messages
from .flows import Imported, Library
from .machine import Machine
from .messages import Refusal, send
from .metaschedule import MetaSchedule
from .relay_tuners import AutoScheduler, AutoTVM

_TUNERS: dict[str, type[AutoTVM | AutoScheduler | MetaSchedule]] = {
    logs.AUTOTVM: AutoTVM,
    logs.AUTO_SCHEDULER: AutoScheduler,
    logs.META_SCHEDULE: MetaSchedule,
}
_TUNING_NEEDS = ("xgboost", "cloudpickle", "psutil")
_TIMINGS = 7
_TIMING_SECONDS = 10  # a slow model is timed fewer times


def build(job: dict[str, Any], machine: Machine) -> dict[str, Any]:
    """The untuned library. Whatever would stop the later jobs is looked for first."""
    import tvm

    if not job["library"].endswith(".tar"):
        machine.check_linker()
    machine.check_tracker()
    if job["trials"]:
        _check_tuning(machine)
    if job["log"]:
        _log(job, machine)
    model = _imported(job, machine)
    send(stage="build", status="building")
    model.export(model.build(), job["library"])
    return {
        "version": tvm.__version__,
        "target": str(machine.target),
        "inputs": model.input_names,
        "out_of_reach": machine.out_of_reach(),
    }


def _imported(job: dict[str, Any], machine: Machine) -> Imported:
    send(stage="import", status="importing into TVM")
    return Imported(job["model"], job["executor"], machine)


def _check_tuning(machine: Machine) -> None:
    if why := machine.out_of_reach():
        raise Refusal(f"cannot tune, as {why}; reach the device with --rpc-tracker and --rpc-key")
    if missing := [name for name in _TUNING_NEEDS if find_spec(name) is None]:
        raise Refusal(f"tuning needs: {sys.executable} -m pip install {' '.join(missing)}")


def _log(job: dict[str, Any], machine: Machine) -> logs.Log:
    log, is_relax = logs.Log(job["log"], str(machine.target)), job["executor"] == "relax_vm"
    own = logs.META_SCHEDULE if is_relax else logs.AUTO_SCHEDULER
    if not log.kind and log.path.exists():  # it is empty
        log.kind = logs.META_SCHEDULE if log.path.is_dir() else logs.AUTO_SCHEDULER
    log.kind = log.kind or own
    if job["trials"] and log.kind != own:
        raise Refusal(f"{log.path} is not a log of {own}, which tunes here; name another one")
    return log


def tune(job: dict[str, Any], machine: Machine) -> dict[str, Any]:
    """Add trials to the log if any are asked for, and build with it."""
    if job["trials"] and job["executor"] == "relax_vm" and not os.path.exists(job["log"]):
        os.mkdir(job["log"])
    log = _log(job, machine)
    for note in () if job["drop"] else log.notes:  # a retry has nothing new to say
        send(note=note)
    log.drop_fastest(job["drop"])
    if job["executor"] == "relax_vm" and log.kind != logs.META_SCHEDULE:
        send(note=f"{log.path} is a log of {log.kind}, which needs Relay; this TVM has Relax")
        return {"tuner": log.kind, "tasks": 0, "covered": 0, "resumed": 0, "added": 0}
    model = _imported(job, machine)
    send(stage="tune", status=f"extracting the tasks for {log.kind}")
    tuner = _TUNERS[log.kind](model, log, Path(job["scratch"], "log"))
    resumed, added = sum(len(task.times) for task in tuner.tasks), 0
    if tuner.tasks and resumed < job["trials"]:
        assert not isinstance(tuner, AutoTVM)  # whose logs `_log` lets through only to be applied
        log.reopen()
        added = budget.spend(tuner.tasks, job["trials"], tuner.search(job["trials"], job["jobs"]))
    covered = sum(bool(task.times) for task in tuner.tasks)
    if not tuner.tasks:
        send(note=f"{log.kind} finds nothing to tune; it needs static shapes and heavy ops")
    elif log.lines and not resumed:
        send(note=f"{log.path} was made for other shapes or another model, or its trials failed")
    counts = {"tasks": len(tuner.tasks), "covered": covered, "resumed": resumed, "added": added}
    send(partial={"tuner": log.kind, **counts})
    if covered:
        send(stage="build", status="building with the log")
        model.export(tuner.build(), job["library"])
    return {"tuner": log.kind, **counts}


def run(job: dict[str, Any], machine: Machine) -> dict[str, Any]:
    """Run each library on each set of inputs, and time them by turns on the first."""
    import numpy as np

    def arrays(path: str | None) -> list[Any]:
        if path is None:
            return []
        with np.load(path) as data:
            return [data[f"arr_{i}"] for i in range(len(data.files))]

    send(status="waiting for the device" if machine.tracker else "loading the library")
    session, weights = machine.session(), arrays(job["weights"])
    send(stage="run", status="running the library")
    device = machine.device(session)
    libraries = [Library(path, job["executor"], device, session) for path in job["libraries"]]
    for number, feeds in reversed(list(enumerate(job["feeds"]))):
        for i, library in enumerate(libraries):
            outputs = library.run(job["inputs"], arrays(feeds) + weights)
            np.savez(f"{job['libraries'][i]}.{number}.npz", *outputs)
    send(status="timing the library")
    rounds: list[list[float]] = []
    deadline, least = time.monotonic() + _TIMING_SECONDS, 3 if len(libraries) > 1 else 1
    while len(rounds) < least or (len(rounds) < _TIMINGS and time.monotonic() < deadline):
        rounds.append([library.seconds() for library in libraries])
    return {"seconds": [statistics.median(r[i] for r in rounds) for i in range(len(libraries))]}


def _end_with_parent() -> None:
    """However the parent ends, our stdin closes, and the builders must not tune on."""
    while os.read(0, 1):
        pass
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    messages.take_stdout()
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.setdefault("TOPHUB_LOCATION", "NONE")  # or Relay downloads logs, and applies them
    warnings.simplefilter("ignore")
    try:
        # xgboost goes first: both bring a dmlc, and with TVM's loaded before it, it segfaults.
        is_tuning = job["do"] == "tune" and job["trials"]
        for name in ("xgboost", "onnx", "tvm") if is_tuning else ("onnx", "tvm"):
            import_module(name)

        send(stage="start")
        send(result={"build": build, "tune": tune, "run": run}[job["do"]](job, Machine(job)))
    except Refusal as refusal:
        send(refusal=str(refusal))
    except Exception as error:
        traceback.print_exc()
        send(error=messages.gist(f"{type(error).__name__}: {error}"))
    _end_with_parent()
