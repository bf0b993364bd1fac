"""Run, time and profile a library on one of TVM's three executors."""

from __future__ import annotations

import json
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ..runtime import tvm_files
from ..runtime.session import InferenceSession
from . import compat, timing, weights_file
from .records import Library

_PROFILED_RUNS = 5


class Executor(ABC):
    machine: Any

    def __init__(self, library: Library, module: Any, device: Any, is_remote: bool) -> None:
        self.library, self.module, self.device, self.is_remote = library, module, device, is_remote
        self.names = [*library.inputs, *library.weights]
        arrays = weights_file.mapped(weights_file.beside(library.path)) if library.weights else []
        is_shared = not is_remote and device == compat.cpu()
        self.weights = [
            compat.view(array) if is_shared and array.size else compat.tensor(array, device)
            for array in arrays
        ]
        self.machine = self._start()

    def outputs(self, arrays: Sequence[Any]) -> list[Any]:
        # They are kept, as TVM does not copy them.
        self.tensors = [*(compat.tensor(array, self.device) for array in arrays), *self.weights]
        return compat.flatten(self._run())

    def _timed(self, name: str, *args: Any) -> float:
        timer = self.machine.module.time_evaluator(name, self.device, number=1, min_repeat_ms=50)
        return float(timer(*args).mean)

    @abstractmethod
    def _start(self) -> Any: ...

    @abstractmethod
    def _run(self) -> Any: ...

    def seconds(self) -> float:
        """The time of one run on the last inputs, taken on the device."""
        self.machine.set_input("main", *self.tensors)
        return self._timed("invoke_stateful", "main")

    def profile(self) -> list[tuple[str, float]]:
        """The kernel and the seconds of each call, on the last inputs."""
        runs = [self._calls() for _ in range(_PROFILED_RUNS)]
        return [(name, min(run[i][1] for run in runs)) for i, (name, _) in enumerate(runs[0])]

    @abstractmethod
    def _calls(self) -> list[tuple[str, float]]: ...

    def _reported(self, profiler: Any) -> list[tuple[str, float]]:
        """By one of Relay's profilers."""
        report = profiler.profile(**{name: self.tensors[i] for i, name in enumerate(self.names)})
        return [
            (name, call["Duration (us)"]["microseconds"] / 1e6)
            for call in json.loads(report.json())["calls"]
            if not (name := call["Name"]["string"]).startswith("VM::")
        ]


class RelaxVM(Executor):
    def _start(self) -> Any:
        from tvm.runtime.vm import VirtualMachine

        return VirtualMachine(self.module, self.device)

    def _run(self) -> Any:
        if not self.is_remote:
            return self.machine["main"](*self.tensors)
        self.machine.set_input("main", *self.tensors)  # RPC cannot return a tuple
        self.machine.invoke_stateful("main")
        return self.machine.get_outputs("main")

    def _calls(self) -> list[tuple[str, float]]:
        stamps: list[tuple[str, float]] = []

        def instrument(_: Any, name: str, __: bool, ___: Any, *args: Any) -> int:
            if not name.startswith(("vm.", "onnx_rewrite_")) and any(
                hasattr(arg, "numpy") for arg in args
            ):
                self.device.sync()
                stamps.append((name, time.perf_counter()))
            return 0

        self.machine.set_instrument(instrument)
        self._run()
        return [(stamps[i][0], stamps[i + 1][1] - stamps[i][1]) for i in range(0, len(stamps), 2)]


class RelayVM(Executor):
    def _start(self) -> Any:
        from tvm.runtime.vm import VirtualMachine

        return VirtualMachine(self.module, self.device)

    def _run(self) -> Any:
        if not self.is_remote:
            return self.machine.run(*self.tensors)
        self.machine.set_input("main", *self.tensors)
        self.machine.invoke_stateful("main")
        return self.machine.get_outputs()

    def _calls(self) -> list[tuple[str, float]]:
        from tvm.runtime.profiler_vm import VirtualMachineProfiler
        from tvm.runtime.vm import Executable

        return self._reported(VirtualMachineProfiler(Executable(self.module), self.device))


class GraphExecutor(Executor):
    def _start(self) -> Any:
        from tvm.contrib.graph_executor import GraphModule

        return GraphModule(self.module["default"](self.device))

    def _run(self) -> Any:
        self.machine.run(**{name: self.tensors[i] for i, name in enumerate(self.names)})
        return map(self.machine.get_output, range(self.machine.get_num_outputs()))

    def seconds(self) -> float:
        return self._timed("run")

    def _calls(self) -> list[tuple[str, float]]:
        from tvm.contrib.debugger.debug_executor import GraphModuleDebug

        debugged = self.module["debug_create"]("default", self.device)
        graph = self.module["get_graph_json"]()
        return self._reported(GraphModuleDebug(debugged, [self.device], graph, None))


class Served(InferenceSession):
    """A library on this CPU, as a user's program runs it. It needs its manifest."""

    def __init__(self, library: Library, runtime: str) -> None:
        self.library = library
        self._open_library(runtime, library.path, tvm_files.for_cpu(), 0)

    def outputs(self, arrays: Sequence[Any]) -> list[Any]:
        self.feeds = {port.name: arrays[i] for i, port in enumerate(self.get_inputs())}
        return self.run(None, self.feeds)

    def seconds(self) -> float:
        return timing.seconds(lambda: self.run(None, self.feeds))


_BY_NAME: dict[str, type[Executor]] = {
    "relax_vm": RelaxVM,
    "relay_vm": RelayVM,
    "graph": GraphExecutor,
}


def in_memory(library: Library, built: Any, device: Any) -> Executor:
    return _BY_NAME[library.executor](library, built, device, False)


def loaded(library: Library, device: Any, session: Any = None) -> Executor:
    """As its user will load it, here or on an RPC server."""
    import tvm

    if session is None:
        module = tvm.runtime.load_module(library.path)
    else:
        session.upload(library.path)
        module = session.load_module(os.path.basename(library.path))
    return _BY_NAME[library.executor](library, module, device, session is not None)
