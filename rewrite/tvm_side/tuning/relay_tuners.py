"""auto_scheduler, and AutoTVM's logs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import budget
from .budget import Search, Task
from .logs import Log

if TYPE_CHECKING:
    from ..builds.relay import Relay


class AutoTVM:
    def __init__(self, model: Relay, log: Log, scratch: Path) -> None:
        from tvm import autotvm

        self.model, self.file = model, str(log.copy_to(scratch))
        found = autotvm.task.extract_from_program(model.mod, params={}, target=model.target)
        tasks = {task.workload: Task(task.name, 1, task.flop) for task in found}
        for given, result in autotvm.record.load_from_file(self.file):
            if given.task.workload in tasks and not result.error_no:
                tasks[given.task.workload].times.append(sum(result.costs) / len(result.costs))
        self.tasks = list(tasks.values())

    def build(self) -> Any:
        from tvm import autotvm

        with autotvm.apply_history_best(self.file):
            return self.model.build()


class AutoScheduler:
    def __init__(self, model: Relay, log: Log, scratch: Path) -> None:
        from tvm import auto_scheduler

        self.model, self.log, self.file = model, log, str(log.copy_to(scratch))
        self._found, counts = auto_scheduler.extract_tasks(
            model.mod, {}, model.target, opt_level=model.opt_level
        )
        tasks = {
            task.workload_key: Task(task.desc.split(",")[0], counts[i], task.compute_dag.flop_ct)
            for i, task in enumerate(self._found)
        }
        for given, result in auto_scheduler.RecordReader(self.file):
            if given.task.workload_key in tasks and not result.error_no:
                tasks[given.task.workload_key].times.append(_seconds(result))
        self.tasks = list(tasks.values())

    def search(self, trials: int, jobs: int) -> Search:
        from tvm import auto_scheduler

        machine, size = self.model.machine, budget.round_size(trials, len(self.tasks))
        builder = auto_scheduler.LocalBuilder(
            budget.BUILD_SECONDS, jobs, machine.linker() or "default"
        )
        if machine.tracker:
            host, port, key = machine.tracker
            runner = auto_scheduler.RPCRunner(
                key, host, port, n_parallel=jobs, timeout=budget.RUN_SECONDS
            )
        else:
            runner = auto_scheduler.LocalRunner(timeout=budget.RUN_SECONDS)
        writers = [auto_scheduler.RecordToFile(str(f)) for f in (self.file, self.log.records_file)]
        measurer = auto_scheduler.measure.ProgramMeasurer(builder, runner, writers, 0)
        cost_model = auto_scheduler.XGBModel(num_warmup_sample=len(self.tasks) * size)
        if any(task.times for task in self.tasks):
            cost_model.update_from_file(self.file)
        settings = {
            "evolutionary_search_population": budget.population(size, 2048),
            "sample_init_min_population": min(50, 4 * size),
        }
        policies: dict[int, Any] = {}

        def search(index: int, count: int) -> list[float | str]:
            if index not in policies:
                policies[index] = auto_scheduler.SketchPolicy(
                    self._found[index],
                    cost_model,
                    settings,
                    verbose=0,
                    init_search_callbacks=[auto_scheduler.PreloadMeasuredStates(self.file)],
                )
            _, results = policies[index].continue_search_one_round(count, measurer)
            return [
                (str(r.error_msg) or f"error {r.error_no}") if r.error_no else _seconds(r)
                for r in results
            ]

        return search

    def build(self) -> Any:
        from tvm import auto_scheduler

        with auto_scheduler.ApplyHistoryBest(self.file):
            return self.model.build({"relay.backend.use_auto_scheduler": True})


def _seconds(result: Any) -> float:
    return float(sum(cost.value for cost in result.costs) / len(result.costs))
