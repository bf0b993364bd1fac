"""Share the trials out among a model's tasks, for either tuner.

TVM's own schedulers do not count the trials in a log towards the budget, refuse or overrun a small
one, and go on for hours when every trial fails. MetaSchedule's writes nothing until each task has
had its turn. The searches themselves are TVM's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ..messages import Refusal, gist, send

BUILD_SECONDS = 300  # TVM's 15 or 30 s are not enough to start a builder on a busy machine
RUN_SECONDS = 120
_LARGEST_ROUND = 32
_MOST_FAILURES = 24  # before the first success


@dataclass(eq=False)
class Task:
    name: str
    count: int  # how often the model runs it
    flops: float
    times: list[float] = field(default_factory=list)  # of the schedules that ran
    failures: int = 0
    is_exhausted: bool = False

    def promise(self) -> tuple[bool, float]:
        """Untried tasks go first. After that, gains shrink with the trials that a task has had."""
        trials = len(self.times) + self.failures
        if not trials:
            return True, self.count * self.flops
        return False, self.count * min(self.times, default=1.0) / trials


class Search(Protocol):
    def __call__(self, index: int, count: int, /) -> list[float | str]:
        """Try up to `count` schedules for that task. Gives a time or an error for each."""


def round_size(trials: int, tasks: int) -> int:
    return max(2, min(_LARGEST_ROUND, trials // (2 * tasks)))


def population(size: int, most: int) -> int:
    """Breeding the usual hundreds of schedules to measure a few takes longer than measuring."""
    return max(16, most * size**2 // _LARGEST_ROUND**2)


def spend(tasks: Sequence[Task], trials: int, search: Search) -> int:
    """Tune until the log has that many trials of these tasks. Gives how many were added."""
    resumed = done = sum(len(task.times) for task in tasks)
    size = round_size(trials, len(tasks))
    errors: list[str] = []
    while done < trials and (left := [task for task in tasks if not task.is_exhausted]):
        task = max(left, key=Task.promise)
        send(status=f"tuning: {done} of {trials} trials, {task.name}")
        outcomes = search(tasks.index(task), min(size, trials - done))
        errors += [outcome for outcome in outcomes if isinstance(outcome, str)]
        task.times += [outcome for outcome in outcomes if not isinstance(outcome, str)]
        task.failures += sum(isinstance(outcome, str) for outcome in outcomes)
        task.is_exhausted = not outcomes or (not task.times and task.failures >= 2 * size)
        done += len(outcomes)
        if len(errors) == done - resumed >= _MOST_FAILURES:
            break
    if errors and len(errors) == done - resumed and (not resumed or done < trials):
        raise Refusal(f"every trial failed, the first of {len(errors)} with: {gist(errors[0])}")
    if errors:
        send(note=f"{len(errors)} trials failed, the first with: {gist(errors[0])}")
    return done - resumed
