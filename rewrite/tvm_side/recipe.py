"""The one way to import and build a model, for the probe, `verify`, `compile` and tuning."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from . import compat, gpu, profiling
from .machine import Machine
from .messages import send


def has_schedules(machine: Machine) -> bool:
    """Whether the fast pipeline serves this machine in this TVM."""
    name = ".relay_pipeline" if compat.importer() == "relay" else ".pipelines"
    try:
        return bool(import_module(name, __package__).has_schedules(machine.target))
    except (ImportError, AttributeError):  # a release whose modules we do not know
        return False


class Imported:
    """A model in TVM.

    The job's `executor` is relax_vm, graph or relay_vm. Its `pipeline` is fast, stock, or TVM's own
    fused one. With `unfrozen`, Relay's importer is not shown the weights' values.
    """

    def __init__(self, job: Mapping[str, Any], machine: Machine) -> None:
        import onnx

        self.executor, self.pipeline = job["executor"], job["pipeline"]
        self.machine, self.target = machine, machine.target
        self._compiles_cuda = machine.is_cuda and not gpu.find_compiler()
        self._has_kernels = False
        # These are the levels at which the targets were found to be right.
        self.opt_level = 3 if self.executor == "graph" else 1
        send(stage="import", status="importing into TVM")
        model = onnx.load(job["model"])
        self._origins: dict[str, list[str]] | None = None
        if job.get("profile") and self.executor != "relax_vm":
            self._origins = {}
            profiling.name_nodes_after_outputs(model.graph)
        if self.executor == "relax_vm":
            from tvm.relax.frontend.onnx import from_onnx

            self.mod = from_onnx(model)
        else:
            from tvm import relay

            self.mod, params = relay.frontend.from_onnx(
                model, freeze_params=not job.get("unfrozen")
            )
            if params:
                main = relay.build_module.bind_params_by_name(self.mod["main"], params)
                self.mod["main"] = main
        self.input_names = compat.parameter_names(self.mod)
        self.onnx_names = self.input_names  # Relay keeps them, and Relax keeps their order
        if self.executor == "relax_vm":
            weights = {weight.name for weight in model.graph.initializer}
            self.onnx_names = [each.name for each in model.graph.input if each.name not in weights]

    def build(self, config: Mapping[str, Any] | None = None) -> Any:
        import tvm

        if self.executor == "relax_vm":
            mod = tvm.relax.transform.DecomposeOpsForInference()(self.mod)
            built = tvm.compile(mod, self.target, relax_pipeline=self._relax_pipeline())
            if self._compiles_cuda and gpu.keeps_source():
                gpu.compile_sources(built.mod, self.target)
            return built
        from tvm import relay

        mod, target = self.mod, self.target
        if self.pipeline == "fast":
            from .relay_pipeline import prepare

            mod, target, config = prepare(mod, target)
        recording = {} if self._origins is None else profiling.recording(mod, self._origins)
        with tvm.transform.PassContext(self.opt_level, config=config, **recording):
            if self.executor == "graph":
                return relay.build(mod, target=target)
            return relay.vm.compile(mod, target=target)

    def fast_kernels(self) -> Any:
        """The module as Relax's fast pipeline fuses it, for a tuner. `build` goes on from there."""
        from . import pipelines

        self._has_kernels = True
        return pipelines.kernels(self.mod, self.target)

    def _relax_pipeline(self) -> Any:
        if self.pipeline == "fast":
            from . import pipelines

            return pipelines.relax_pipeline(self.target, self._has_kernels)
        from tvm import relax

        return relax.get_default_pipeline(self.target) if self.pipeline == "fused" else "default"

    def export(self, built: Any, path: str) -> None:
        module = built.mod if self.executor == "relay_vm" else built
        module.export_library(
            path, fcompile=None if path.endswith(".tar") else self.machine.linker()
        )
        if self._origins:
            profiling.origins_file(path).write_text(json.dumps(self._origins))
