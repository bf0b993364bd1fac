"""Add trials to a log, and build with it."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .. import compat
from ..machine import Machine
from ..messages import Refusal, send
from ..recipe import Imported
from . import budget, logs
from .metaschedule import MetaSchedule
from .relay_tuners import AutoScheduler, AutoTVM

_TUNERS: dict[str, type[AutoTVM | AutoScheduler | MetaSchedule]] = {
    logs.AUTOTVM: AutoTVM,
    logs.AUTO_SCHEDULER: AutoScheduler,
    logs.META_SCHEDULE: MetaSchedule,
}
_UNCOVERED = "the log covers no task"
_NEEDS = ("xgboost", "cloudpickle", "psutil")


def check(job: dict[str, Any], machine: Machine) -> None:
    if job["trials"]:
        if why := machine.out_of_reach():
            way_round = "reach the device with --rpc-tracker and --rpc-key"
            raise Refusal(f"cannot tune, as {why}; {way_round}")
        if missing := [name for name in _NEEDS if find_spec(name) is None]:
            raise Refusal(f"tuning needs: {sys.executable} -m pip install {' '.join(missing)}")
    if job["log"]:
        _log(job, machine)


def _log(job: dict[str, Any], machine: Machine) -> logs.Log:
    log = logs.Log(job["log"], str(machine.target))
    own = logs.META_SCHEDULE if compat.importer() == "relax" else logs.AUTO_SCHEDULER
    if not log.kind and log.path.exists():  # it is empty
        log.kind = logs.META_SCHEDULE if log.path.is_dir() else logs.AUTO_SCHEDULER
    log.kind = log.kind or own
    if job["trials"] and log.kind != own:
        raise Refusal(f"{log.path} is not a log of {own}, which tunes here; name another one")
    return log


def tune(job: dict[str, Any]) -> dict[str, Any]:
    machine = Machine(job)
    if job["trials"] and job["executor"] == "relax_vm" and not os.path.exists(job["log"]):
        os.mkdir(job["log"])
    log = _log(job, machine)
    for note in () if job["drop"] else log.notes:  # a retry has nothing new to say
        send(note=note)
    log.drop_fastest(job["drop"])
    if job["executor"] == "relax_vm" and log.kind != logs.META_SCHEDULE:
        send(note=f"{log.path} is a log of {log.kind}, which needs Relay; this TVM has Relax")
        counts = {"tuner": log.kind, "tasks": 0, "covered": 0, "resumed": 0, "added": 0}
        return {"tuning": counts, "not_built": _UNCOVERED}
    model = Imported({**job, "pipeline": _pipeline(job, log)}, machine)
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
    not_built = "" if covered else _UNCOVERED
    if covered and model.pipeline == "fast":
        assert isinstance(tuner, MetaSchedule)
        if not (winners := tuner.keep_winners()):
            not_built = "no tuned kernel is faster than ours; more trials may help"
        elif not job["drop"]:
            send(note=f"tuning beat our schedule in {winners} of the {covered} kernels it tried")
    if not not_built:
        send(stage="compile", status="building with the log")
        model.export(tuner.build(), job["library"])
    tuning = {"tuner": log.kind, **counts}
    return {"tuning": tuning, "not_built": not_built, "pipeline": model.pipeline}


def _pipeline(job: dict[str, Any], log: logs.Log) -> str:
    """The one whose kernels are tuned. Relay's tuners replace all of its schedules."""
    if job["pipeline"] != "fast" or job["executor"] != "relax_vm":
        return "stock"
    if log.is_of_stock_kernels and job["trials"]:
        send(note=f"{log.path} tunes the stock pipeline; a new log would start from the fast one")
    return "stock" if log.is_of_stock_kernels else "fast"
