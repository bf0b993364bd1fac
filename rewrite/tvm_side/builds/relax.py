"""A build in Relax. Only the stock pipeline has to work before TVM 0.27."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

from ...runtime import native
from .. import compat, dumps, gpu, weights_file
from ..importing import importer, onnx_file, origins
from ..linked import growing, guard_nodes, in_relax
from ..linked import source as c_source
from ..machine import Machine
from ..records import Source
from ..weights_file import STAMP
from .base import Imported


class Relax(Imported):
    def __init__(self, source: Source, machine: Machine, path: str) -> None:
        super().__init__(source, machine, path)
        self._compiles_cuda = machine.is_cuda and not gpu.find_compiler()
        self._recorder = origins.Recorder()
        self._has_kernels = False
        self._device = int(self.target.get_target_device_type())
        self._guarding = {in_relax.OP: in_relax.converter(self.guards, self._device)}
        # The assembler puts the weights where the loader maps them, which a .tar has to do without.
        is_mappable = machine.device_kind == "cpu" and machine.system in ("linux", "android")
        is_mappable &= self.is_fast and self.is_linked and not path.endswith(".tar")
        self._holds_file = is_mappable and not source.weights_apart
        if self.is_fast or source.weights_apart:
            model, self._handles = onnx_file.with_weights_as_inputs(source.path)
        else:
            model, self._handles = onnx.load(source.path), []
        guard_nodes.insert(model.graph, self.guards, in_relax.OP)
        is_posix_cpu = machine.device_kind == "cpu" and machine.system in native.SYSTEMS
        if self.is_fast and self.is_linked and is_posix_cpu and growing.mark(model.graph):
            self.c_parts.append(c_source.part("caches.c"))
        names = onnx_file.input_names(model)
        count = len(names) - len(self._handles)
        self.onnx_names = names[:count]
        mod = self._ours(model, names[count:]) if self.is_fast else self._stock(model)
        self.mod = dumps.after("imported", mod)
        self.input_names = compat.parameter_names(mod)[:count]

    @staticmethod
    def has_schedules(machine: Machine) -> bool:
        if not compat.has_shared_expressions():
            return False
        from .. import pipelines

        return pipelines.has_schedules(machine.target)

    def _ours(self, model: Any, weights: list[str]) -> Any:
        from ..importing import converters

        self._nodes = onnx_file.name_nodes_after_outputs(model.graph)
        table = {**converters.BY_DEVICE[self.target.kind.name], **self._guarding}
        is_cpu = self.target.kind.name == "llvm"
        return importer.from_onnx(model, self._nodes, table, weights, runs_control=is_cpu)

    def _stock(self, model: Any) -> Any:
        """It packs no weight, so those that are apart are written as they are."""
        shapes = {}
        if self._handles:
            shapes[STAMP] = self.stamp = weights_file.write(self.weights_path, self._handles)
            stamp = onnx.helper.make_tensor_value_info(STAMP, onnx.TensorProto.UINT8, self.stamp)
            model.graph.input.append(stamp)
        if not self.source.profiled and not any(guard.node for guard in self.guards):
            return from_onnx(model, shapes)
        self._nodes = onnx_file.name_nodes_after_outputs(model.graph)
        return importer.from_onnx(model, self._nodes, self._guarding, shapes=shapes)

    def fuse(self) -> None:
        """Make the module one of kernels, as a tuner needs it. `build` goes on from there."""
        if self._has_kernels:
            return
        self._has_kernels = True
        with self._recorder.context():
            self.mod = self._our_kernels() if self.is_fast else self._stock_kernels()
        self._untuned = self.mod

    def _our_kernels(self) -> Any:
        from .. import pipelines
        from ..importing.weights import Weights

        weights, given = (
            Weights(self.source.weights_apart or self._holds_file),
            self.mod["main"].params,
        )
        weights.handles.update(
            zip(list(given)[len(self.input_names) :], self._handles, strict=True)
        )
        mod = pipelines.kernels(self.mod, self.target, weights)
        if weights.are_apart:
            mod["main"], self.stamp = weights.written(mod["main"], self.weights_path)
        return mod

    def _stock_kernels(self) -> Any:
        """As TVM's tutorials tune them, so that their logs fit too."""
        with self.target:
            mod = relax.transform.DecomposeOpsForInference()(self.mod)
            mod = relax.backend.DispatchSortScan()(relax.backend.DispatchSampling()(mod))
            return relax.get_pipeline("zero")(mod)

    def build(self) -> Any:
        built = self._fast_build() if self.is_fast else self._stock_build()
        if not self._holds_file:
            self.weight_names = compat.parameter_names(self.mod)[len(self.input_names) :]
        if self._compiles_cuda and gpu.keeps_source():
            gpu.compile_sources(built.mod, self.target)
        return built

    def _fast_build(self) -> Any:
        from .. import pipelines

        self.fuse()
        functions = self._untuned.functions_items()
        kernels = {name: each for name, each in functions if isinstance(each, tvm.tirx.PrimFunc)}
        for place, cpu in list(enumerate(self.machine.cpus))[1:] if kernels else ():
            # A copy, as a schedule changes its function in place.
            mod = tvm.ir.load_json(tvm.ir.save_json(tvm.IRModule(kernels)))
            with cpu.target:
                mod = pipelines.lower(cpu.target)(pipelines.schedule(mod, cpu.target))
            with self.generating(place):
                tvm.tirx.build(mod, cpu.target)
        mod = pipelines.schedule(self.mod, self.target)
        self.unscheduled = pipelines.unscheduled(mod)
        return self._compiled(mod, pipelines.lower(self.target))

    def _stock_build(self) -> Any:
        is_fused = self.source.pipeline == "fused"
        passes = relax.get_default_pipeline(self.target) if is_fused else self._default_pipeline()
        mod = relax.transform.DecomposeOpsForInference()(self.mod)
        with self._recorder.context() if self.source.profiled else tvm.transform.PassContext():
            return self._compiled(mod, passes)

    def _default_pipeline(self) -> Any:
        """The one that `tvm.compile` picks."""
        if "gpu" in self.target.keys:
            with suppress(ValueError):
                return relax.get_default_pipeline(self.target)
        return relax.get_pipeline("default")

    def _compiled(self, mod: Any, lower: Any) -> Any:
        with self.target:
            mod = lower(mod)
        main = mod["main"]
        if self._holds_file and self.stamp:
            main, code = in_relax.holding_weights(main, self.weights_path)
            self.c_parts.append(code)
        if self.first_guard:
            main = in_relax.guarded(main, self.first_guard, self.onnx_names, self._device)
        mod["main"] = main
        with self.generating():
            return tvm.compile(mod, self.target, relax_pipeline=None)

    def origins(self) -> dict[str, list[str]]:
        return self._recorder.by_kernel(self._nodes)

    def results(self) -> dict[str, Any]:
        return self._recorder.results(self._nodes) if self.is_fast else {}
