"""Import, build, load and run, in the three ways that TVM has."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .machine import Machine
from .worker import flatten


class Imported:
    """A model in TVM. `executor` is relax_vm, graph or relay_vm."""

    def __init__(self, path: str, executor: str, machine: Machine) -> None:
        import onnx

        self.executor, self.machine, self.target = executor, machine, machine.target
        # These are the levels at which the targets were found to be right.
        self.opt_level = 3 if executor == "graph" else 1
        if executor == "relax_vm":
            from tvm import relax
            from tvm.relax.frontend.onnx import from_onnx

            self.mod = relax.transform.DecomposeOpsForInference()(from_onnx(onnx.load(path)))
        else:
            from tvm import relay

            self.mod, _ = relay.frontend.from_onnx(onnx.load(path), freeze_params=True)

    @property
    def input_names(self) -> list[str]:
        return [str(getattr(var, "name_hint", None) or var.name) for var in self.mod["main"].params]

    def build(self, config: Mapping[str, Any] | None = None) -> Any:
        import tvm

        if self.executor == "relax_vm":
            return tvm.compile(self.mod, target=self.target)
        from tvm import relay

        with tvm.transform.PassContext(opt_level=self.opt_level, config=config):
            if self.executor == "graph":
                return relay.build(self.mod, target=self.target)
            return relay.vm.compile(self.mod, target=self.target)

    def export(self, built: Any, path: str) -> None:
        module = built.mod if self.executor == "relay_vm" else built
        module.export_library(
            path, fcompile=None if path.endswith(".tar") else self.machine.linker()
        )


class Library:
    """A library, loaded as its user will load it, here or on an RPC server."""

    def __init__(self, path: str, executor: str, device: Any, session: Any) -> None:
        import tvm

        self.executor, self.device = executor, device
        if session is None:
            self.module = tvm.runtime.load_module(path)
        else:
            session.upload(path)
            self.module = session.load_module(os.path.basename(path))
        if executor == "graph":
            from tvm.contrib.graph_executor import GraphModule

            self.runner = GraphModule(self.module["default"](device))
        else:
            from tvm.runtime.vm import VirtualMachine

            self.runner = VirtualMachine(self.module, device)

    def run(self, names: Sequence[str], arrays: Sequence[Any]) -> list[Any]:
        import tvm

        if self.executor == "graph":
            self.runner.set_input(**{name: arrays[i] for i, name in enumerate(names)})
            self.runner.run()
            return flatten(map(self.runner.get_output, range(self.runner.get_num_outputs())))
        tensor = tvm.runtime.tensor if self.executor == "relax_vm" else tvm.nd.array
        self._inputs = [tensor(array, self.device) for array in arrays]  # TVM does not copy them
        self.runner.set_input("main", *self._inputs)
        self.runner.invoke_stateful("main")
        if self.executor == "relax_vm":
            return flatten(self.runner.get_outputs("main"))
        return flatten(self.runner.get_outputs())

    def seconds(self) -> float:
        """The time of one run on the last inputs, taken on the device."""
        name, args = ("run", ()) if self.executor == "graph" else ("invoke_stateful", ("main",))
        timer = self.runner.module.time_evaluator(name, self.device, number=1, min_repeat_ms=50)
        return float(timer(*args).mean)
