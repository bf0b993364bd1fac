"""Add trials to a log, and build with it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .. import compat, recipe
from ..machine import Machine
from ..messages import Refusal, send
from ..records import Counts, Survey, Tune, Tuned
from . import budget, logs
from .metaschedule import InRelax, InRelay, MetaSchedule
from .relay_tuners import AutoScheduler, AutoTVM

# By importer and by the kind of log.
_TUNERS: dict[
    tuple[str, str], Callable[[Any, logs.Log, Path], AutoTVM | AutoScheduler | MetaSchedule]
] = {
    ("relay", logs.AUTOTVM): AutoTVM,
    ("relay", logs.AUTO_SCHEDULER): AutoScheduler,
    ("relay", logs.META_SCHEDULE): InRelay,
    ("relax", logs.META_SCHEDULE): InRelax,
}
_UNCOVERED = "the log covers no task"
_NEEDS = ("xgboost", "cloudpickle", "psutil")


def check(job: Survey, machine: Machine) -> bool:
    """Gives whether the stock pipeline's kernels are tuned. Relay's tuners replace all of ours."""
    if job.trials:
        if why := machine.out_of_reach():
            way_round = "reach the device with --rpc-tracker and --rpc-key"
            raise Refusal(f"cannot tune, as {why}; {way_round}")
        if missing := [name for name in _NEEDS if find_spec(name) is None]:
            raise Refusal(f"tuning needs: {sys.executable} -m pip install {' '.join(missing)}")
    if not job.log:
        return False
    log = _log(job.log, job.trials, machine)
    if compat.importer() == "relax" and log.is_of_stock_kernels and job.trials:
        send(note=f"{log.path} tunes the stock pipeline; a new log would start from the fast one")
    return compat.importer() == "relay" or log.is_of_stock_kernels


def is_for_least_cpu(job: Survey, machine: Machine) -> bool:
    """Whether the log has been tuned for the target itself, and for no better CPU."""
    if not job.log:
        return False
    best, least = (logs.Log(job.log, str(target)) for target in (machine.target, machine.least))
    return bool(least.lines) and not best.lines


def _log(path: str, trials: int, machine: Machine) -> logs.Log:
    log = logs.Log(path, str(machine.target))
    own = logs.META_SCHEDULE if compat.importer() == "relax" else logs.AUTO_SCHEDULER
    if not log.kind and log.path.exists():  # it is empty
        log.kind = logs.META_SCHEDULE if log.path.is_dir() else logs.AUTO_SCHEDULER
    log.kind = log.kind or own
    if trials and log.kind != own:
        raise Refusal(f"{log.path} is not a log of {own}, which tunes here; name another one")
    return log


def tune(job: Tune) -> Tuned:
    machine, importer = Machine(job.platform), compat.importer()
    if job.trials and importer == "relax" and not os.path.exists(job.log):
        os.mkdir(job.log)
    log = _log(job.log, job.trials, machine)
    for note in () if job.drop else log.notes:  # a retry has nothing new to say
        send(note=note)
    log.drop_fastest(job.drop)
    if (importer, log.kind) not in _TUNERS:
        send(note=f"{log.path} is a log of {log.kind}, which needs Relay; this TVM has Relax")
        return Tuned(Counts(log.kind), not_built=_UNCOVERED)
    model = recipe.imported(job.source, machine, job.library)
    send(stage="tune", status=f"extracting the tasks for {log.kind}")
    tuner = _TUNERS[importer, log.kind](model, log, Path(job.scratch, "log"))
    resumed, added = sum(len(task.times) for task in tuner.tasks), 0
    if tuner.tasks and resumed < job.trials:
        assert not isinstance(tuner, AutoTVM)  # whose logs `_log` lets through only to be applied
        log.reopen()
        added = budget.spend(tuner.tasks, job.trials, tuner.search(job.trials, job.jobs))
    covered = sum(bool(task.times) for task in tuner.tasks)
    if not tuner.tasks:
        send(note=f"{log.kind} finds nothing to tune; it needs static shapes and heavy ops")
    elif log.lines and not resumed:
        send(note=f"{log.path} was made for other shapes or another model, or its trials failed")
    counts = Counts(log.kind, len(tuner.tasks), covered, resumed, added)
    send(partial=counts)
    if not covered:
        return Tuned(counts, not_built=_UNCOVERED)
    if isinstance(tuner, InRelax) and model.is_fast:
        if not (winners := tuner.keep_winners()):
            return Tuned(counts, None, "no tuned kernel is faster than ours; more trials may help")
        if not job.drop:
            send(note=f"tuning beat our schedule in {winners} of the {covered} kernels it tried")
    send(stage="compile", status="building with the log")
    return Tuned(counts, model.export(tuner.build()))
