"""MetaSchedule: tuning in Relax, and its logs in either importer."""

from __future__ import annotations

import os
import shutil
import sys
from abc import ABC, abstractmethod
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..builds.base import Imported
from ..machine import chip
from . import budget
from .budget import Search, Task
from .logs import FAILED, RECORDS, WORKLOADS, Log

if TYPE_CHECKING:
    from ..builds.relax import Relax
    from ..builds.relay import Relay

_ALL = 1 << 30
_MARGIN = 0.95  # the best of many timings is lucky by about this much


def _package() -> Any:
    try:
        from tvm.s_tir import meta_schedule
    except ImportError:
        from tvm import meta_schedule
    return meta_schedule


class MetaSchedule(ABC):
    def __init__(self, model: Imported, log: Log, scratch: Path) -> None:
        self.model, self.log, self.folder = model, log, log.copy_to(scratch)
        self._found = self._extract_tasks()
        self.database = _package().database.JSONDatabase(work_dir=str(self.folder))
        self._records = [self._recorded(task.dispatched[0]) for task in self._found]
        self.tasks = [
            Task(str(task.task_name), int(task.weight), 0, list(map(_seconds, self._records[i])))
            for i, task in enumerate(self._found)
        ]

    @abstractmethod
    def _extract_tasks(self) -> Any: ...

    @abstractmethod
    def build(self) -> Any: ...

    def _recorded(self, kernel: Any) -> list[Any]:
        if not self.database.has_workload(kernel):
            return []
        records = self.database.get_top_k(self.database.commit_workload(kernel), _ALL)
        return [record for record in records if _seconds(record) < FAILED]

    def search(self, trials: int, jobs: int) -> Search:
        ms, size = _package(), budget.round_size(trials, len(self.tasks))
        builder, runner = self._builder(jobs), self._runner()
        cost_model = ms.cost_model.XGBModel(num_tuning_cores=jobs)
        contexts = [self._context(task, size, jobs) for task in self._found]
        for i, records in enumerate(self._records):
            self.tasks[i].flops = _flops(contexts[i].mod)
            if records:
                results = [ms.runner.RunnerResult(record.run_secs, None) for record in records]
                cost_model.update(contexts[i], [r.as_measure_candidate() for r in records], results)
        started = set()

        def search(index: int, count: int) -> list[float | str]:
            context = contexts[index]
            if index not in started:
                started.add(index)
                if self.model.is_fast:
                    self._time_ours(self._found[index].dispatched[0], builder, runner)
                context.pre_tuning(_ALL, size, database=self.database, cost_model=cost_model)
            candidates = list(context.generate_measure_candidates() or ())[:count]
            if not candidates:
                return []
            kernels = [candidate.sch.mod for candidate in candidates]
            results = self._measure(kernels, candidates[0].args_info, builder, runner)
            self._record(context.mod, candidates, results)
            context.notify_runner_results(candidates, results)
            cost_model.update(context, candidates, results)
            return [str(result.error_msg or "") or _seconds(result) for result in results]

        return search

    def _time_ours(self, kernel: Any, builder: Any, runner: Any) -> None:
        """As the trials are timed. It goes into the log, for builds that cannot run anything."""
        from .. import pipelines

        target = self.model.target
        if _hash(kernel) not in self.log.baselines(str(target)):
            ours = pipelines.lower(target)(pipelines.schedule(kernel, target))
            args = _package().arg_info.ArgInfo.from_prim_func(kernel["main"])
            (result,) = self._measure([ours], args, builder, runner)
            self.log.add_baseline(_hash(kernel), str(target), _seconds(result))

    def keep_winners(self) -> int:
        """Leave only the schedules that beat ours to build with. Gives their number."""
        baselines = self.log.baselines(str(self.model.target))
        winners = _package().database.MemoryDatabase()
        for kernel in (task.dispatched[0] for task in self._found):
            best = min(self._recorded(kernel), key=_seconds, default=None)
            ours = baselines.get(_hash(kernel), FAILED)
            if best is not None and _seconds(best) < _MARGIN * ours and ours < FAILED:
                winners.commit_workload(kernel)
                winners.commit_tuning_record(best)
        self.database = winners
        return len(winners)

    def _context(self, task: Any, size: int, jobs: int) -> Any:
        ms = _package()
        strategy = ms.search_strategy.EvolutionarySearch(
            population_size=budget.population(size, 512), init_min_unmeasured=min(50, 4 * size)
        )
        return ms.TuneContext(
            task.dispatched[0],
            target=self.model.target,
            space_generator="post-order-apply",
            search_strategy=strategy,
            task_name=task.task_name,
            num_threads=jobs,
        )

    def _builder(self, jobs: int) -> Any:
        linker = self.model.machine.linker()

        # Nested, so that they reach the builders' processes by value. TVM's own `default_build`
        # first parses every tensor intrinsic, which a scheduled kernel no longer needs, and which
        # is why its builders time out on a busy machine.
        def build(kernel: Any, target: Any, _: Any) -> Any:
            import tvm
            from tvm.s_tir.transform import RemoveWeightLayoutRewriteBlock

            kernel = RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(kernel)
            return tvm.driver.build(kernel, target=target)

        def export(module: Any) -> str:
            import tempfile

            path = f"{tempfile.mkdtemp()}/kernel.{'so' if linker else 'tar'}"
            module.export_library(path, fcompile=linker)
            return path

        return _package().builder.LocalBuilder(
            max_workers=jobs, timeout_sec=budget.BUILD_SECONDS, f_build=build, f_export=export
        )

    def _runner(self) -> Any:
        runners, tracker = _package().runner, self.model.machine.tracker
        if not tracker:
            return runners.LocalRunner(timeout_sec=budget.RUN_SECONDS)
        config = runners.RPCConfig(*tracker, session_timeout_sec=budget.RUN_SECONDS)
        return runners.RPCRunner(config, max_workers=max(1, config.count_num_servers()))

    def _measure(self, kernels: list[Any], args: Any, builder: Any, runner: Any) -> list[Any]:
        ms, target = _package(), self.model.target
        built = builder.build([ms.builder.BuilderInput(kernel, target) for kernel in kernels])
        device = self.model.machine.device_kind  # the runners do not know the target's name, llvm
        inputs = [
            ms.runner.RunnerInput(each.artifact_path, device, args)
            for each in built
            if not each.error_msg
        ]
        futures = iter(runner.run(inputs))
        results = [
            ms.runner.RunnerResult(None, each.error_msg)
            if each.error_msg
            else next(futures).result()
            for each in built
        ]
        for each in inputs:
            shutil.rmtree(os.path.dirname(each.artifact_path), ignore_errors=True)
        return results

    def _record(self, kernel: Any, candidates: list[Any], results: list[Any]) -> None:
        """The database writes to our copy of the log; what is new there goes on to the user's."""
        workload, record = self.database.commit_workload(kernel), _package().database.TuningRecord
        start = (self.folder / RECORDS).stat().st_size
        for i, candidate in enumerate(candidates):
            times = results[i].run_secs or [FAILED]
            self.database.commit_tuning_record(
                record(candidate.sch.trace, workload, times, self.model.target, candidate.args_info)
            )
        workloads = (self.folder / WORKLOADS).read_text().splitlines()
        with (self.log.path / WORKLOADS).open("a") as file:
            file.writelines(f"{line}\n" for line in workloads[len(self.log.workloads) :])
        self.log.workloads = workloads
        with (self.folder / RECORDS).open("rb") as new, self.log.records_file.open("ab") as file:
            new.seek(start)
            file.write(new.read())


class InRelax(MetaSchedule):
    model: Relax

    def _extract_tasks(self) -> Any:
        _load_intrinsics(self.model.target)
        self.model.fuse()
        tasks = _package().relax_integration.extract_tasks(self.model.mod, self.model.target)
        if not self.model.is_fast:
            return tasks
        from ..schedules.cpu.vector_ops import is_tunable

        return [task for task in tasks if is_tunable(task.dispatched[0]["main"])]

    def build(self) -> Any:
        from tvm import relax

        with self.model.target, self.database:
            self.model.mod = relax.transform.MetaScheduleApplyDatabase()(self.model.mod)
        return self.model.build()


class InRelay(MetaSchedule):
    model: Relay

    def _extract_tasks(self) -> Any:
        model, relay = self.model, _package().relay_integration
        return relay.extract_tasks(model.mod, model.target, {}, opt_level=model.opt_level)

    def build(self) -> Any:
        model, relay = self.model, _package().relay_integration
        how = {"backend": "graph" if model.is_graph else "vm", "opt_level": model.opt_level}
        with model.generating():
            return relay.compile_relay(self.database, model.mod, model.target, {}, **how)


def _load_intrinsics(target: Any) -> None:
    """Only this CPU's. TVM would parse those of all chips, and the GPUs' take most of a minute."""
    name, (kind, arch, *_) = "tvm.s_tir.tensor_intrin", chip(str(target))
    own = {"x86_64": "x86", "aarch64": "arm_cpu"}.get(arch) if kind == "llvm" else None
    spec = find_spec(name) if own and name not in sys.modules else None
    if spec is not None:
        sys.modules[name] = module_from_spec(spec)
        import_module(f"{name}.{own}")


def _flops(kernel: Any) -> float:
    """They only order the first round. TVM cannot count those of a kernel with a Let."""
    import tvm
    from tvm.s_tir.analysis import estimate_tir_flops

    try:
        return float(estimate_tir_flops(kernel))
    except tvm.error.InternalError:
        return 0


def _hash(kernel: Any) -> str:
    import tvm_ffi

    return str(tvm_ffi.structural_hash(kernel))


def _seconds(measured: Any) -> float:
    times = [float(time) for time in measured.run_secs or [FAILED]]
    return sum(times) / len(times)
