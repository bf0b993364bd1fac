"""A build in Relay, for the graph executor or the VM."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx
import tvm
from tvm import relay

from .. import compat, dumps, weights_file
from ..importing import onnx_file
from ..linked import guard_nodes, in_relay
from ..machine import Machine
from ..messages import send
from ..records import Library, Source
from ..weights_file import Handle
from . import relay_origins, relay_weights
from .base import Imported


class Relay(Imported):
    def __init__(self, source: Source, machine: Machine, path: str) -> None:
        super().__init__(source, machine, path)
        self.is_graph = source.executor == "graph"
        # These are the levels at which the targets were found to be right.
        self.opt_level = 3 if self.is_graph else 1
        self._origins: dict[str, list[str]] = {}
        if source.weights_apart and not self.is_fast:  # which packs constants, and then lifts them
            model, handles = onnx_file.with_weights_as_inputs(source.path)
        else:
            model, handles = onnx.load(source.path), []
        if self.guards and machine.device_kind != "cpu":
            send(note="in Relay, only a library for a CPU checks its indices and dims")
            self.guards, self.first_guard = [], None
        guard_nodes.insert(model.graph, self.guards, in_relay.OP)
        if source.profiled:
            onnx_file.name_nodes_after_outputs(model.graph)
        names = onnx_file.input_names(model)
        weights = {names[i - len(handles)]: handle for i, handle in enumerate(handles)}
        with in_relay.converting(self.guards):
            self.mod, values = relay.frontend.from_onnx(model, freeze_params=not source.unfrozen)
        if values:
            self.mod["main"] = relay.build_module.bind_params_by_name(self.mod["main"], values)
        if self.first_guard:
            self.mod["main"] = in_relay.guarded(self.mod["main"], self.first_guard)
        parameters = compat.parameter_names(self.mod)
        self.onnx_names = self.input_names = [name for name in parameters if name not in weights]
        if weights:
            self.mod = self._set_apart(self.mod, [weights[n] for n in parameters if n in weights])
        dumps.after("imported", self.mod)

    @staticmethod
    def has_schedules(machine: Machine) -> bool:
        """A vendor's own chip has the vendor's schedules."""
        target = machine.target
        is_known = str(target.attrs.get("mtriple", "")).startswith(("x86_64", "aarch64", "arm64"))
        is_served = target.kind.name == "llvm" and is_known and not target.attrs.get("libs")
        return is_served and compat.tells_cpu_features()

    def _set_apart(self, mod: Any, weights: list[Handle]) -> Any:
        """These are the last parameters of its function."""
        if not weights:
            return mod
        is_cpu = self.machine.device_kind == "cpu"  # the check is host code
        self.stamp = weights_file.write(self.weights_path, weights, stamps_values=is_cpu)
        mod = relay_weights.taking_stamp(mod, self.stamp, is_cpu)
        self.weight_names = compat.parameter_names(mod)[len(self.input_names) :]
        return mod

    def build(self, config: Mapping[str, Any] | None = None) -> Any:
        mod, target = self.mod, self.target
        if self.is_fast:
            from .relay_pipeline import prepare

            mod, target, config = prepare(mod, target)
            dumps.after("steered", mod)
        recording = relay_origins.recording(mod, self._origins) if self.source.profiled else {}
        with tvm.transform.PassContext(self.opt_level, config=config, **recording):
            if self.is_fast and self.source.weights_apart:
                packed = relay_weights.packed(mod, target, self.is_graph)
                mod = self._set_apart(*relay_weights.lifted(packed))
            with self.generating():
                return (relay.build if self.is_graph else relay.vm.compile)(mod, target=target)

    def export(self, built: Any) -> Library:
        return super().export(built if self.is_graph else built.mod)

    def origins(self) -> dict[str, list[str]]:
        return self._origins
