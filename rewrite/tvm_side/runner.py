"""Run a built model on one of TVM's three executors."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from . import compat


def load(path: str, session: Any) -> Any:
    """A library, as its user will load it, here or on an RPC server."""
    import tvm

    if session is None:
        return tvm.runtime.load_module(path)
    session.upload(path)
    return session.load_module(os.path.basename(path))


class Runner:
    def __init__(self, module: Any, executor: str, device: Any, is_remote: bool = False) -> None:
        self.executor, self.device, self.is_remote = executor, device, is_remote
        if executor == "graph":
            from tvm.contrib.graph_executor import GraphModule

            self.machine = GraphModule(module["default"](device))
        else:
            from tvm.runtime.vm import VirtualMachine

            self.machine = VirtualMachine(module, device)

    def run(self, names: Sequence[str], arrays: Sequence[Any]) -> list[Any]:
        machine = self.machine
        if self.executor == "graph":
            machine.set_input(**{name: arrays[i] for i, name in enumerate(names)})
            machine.run()
            return compat.flatten(map(machine.get_output, range(machine.get_num_outputs())))
        self._inputs = [compat.tensor(a, self.device) for a in arrays]  # TVM does not copy them
        is_relax = self.executor == "relax_vm"
        if not self.is_remote:
            return compat.flatten((machine["main"] if is_relax else machine.run)(*self._inputs))
        machine.set_input("main", *self._inputs)  # RPC cannot return a tuple
        machine.invoke_stateful("main")
        return compat.flatten(machine.get_outputs("main") if is_relax else machine.get_outputs())

    def seconds(self) -> float:
        """The time of one run on the last inputs, taken on the device."""
        name, args = ("run", ()) if self.executor == "graph" else ("invoke_stateful", ("main",))
        if self.executor != "graph":
            self.machine.set_input("main", *self._inputs)
        timer = self.machine.module.time_evaluator(name, self.device, number=1, min_repeat_ms=50)
        return float(timer(*args).mean)
