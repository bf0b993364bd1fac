"""What a build in Relax and one in Relay have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .. import weights_file
from ..linked import source as c_source
from ..linked.dispatch import Dispatch
from ..machine import Machine
from ..records import Library, Source


class Imported(ABC):
    """A model in TVM. Where its weights are apart, building writes them beside `path`."""

    mod: Any
    onnx_names: list[str]  # of its inputs
    input_names: list[str]  # TVM's for the same

    def __init__(self, source: Source, machine: Machine, path: str) -> None:
        self.source, self.machine, self.target, self.path = source, machine, machine.target, path
        self.is_fast = source.pipeline == "fast"
        self.weights_path = weights_file.beside(path)
        self.weight_names: list[str] = []
        self.stamp: list[int] = []
        self.unscheduled: dict[str, str] = {}
        self.is_linked, self.guards = source.guards is not None, source.guards or []
        self.first_guard = next((guard for guard in self.guards if not guard.node), None)
        self.c_parts: list[str] = []
        self._dispatch = Dispatch(machine.cpus, machine.architecture)

    def generating(self, place: int = 0) -> AbstractContextManager[None]:
        """Around each build for one of the machine's CPUs; see `Dispatch`."""
        return self._dispatch.generating(place) if self.is_linked else nullcontext()

    @staticmethod
    @abstractmethod
    def has_schedules(machine: Machine) -> bool:
        """Whether the fast pipeline serves this machine."""

    @abstractmethod
    def build(self) -> Any:
        """What an executor runs."""

    @abstractmethod
    def origins(self) -> dict[str, list[str]]:
        """For each kernel that was built, the first outputs of its nodes."""

    def results(self) -> dict[str, Any]:
        """As `Library` has them, where the pipeline knows."""
        return {}

    def export(self, built: Any) -> Library:
        linker = None if self.path.endswith(".tar") else self.machine.linker()
        guards = [c_source.part("guards.c")] if self.guards else []
        if parts := [*guards, *self.c_parts, *self._dispatch.code()]:
            c_source.write(f"{self.path}.c", parts)
        how: dict[str, Any] = {"addons": [f"{self.path}.c"] if parts else []}
        if not self.path.endswith(".tar") and self.machine.system != "win32":
            how["options"] = ["-Wl,-S"]  # TVM's debugging data can outweigh a small model
        built.export_library(self.path, fcompile=linker, **how)
        return self.library()

    def library(self) -> Library:
        results = self.results()
        origins = self.origins() if self.source.profiled or self.unscheduled or results else {}
        names = self.input_names, self.weight_names
        cpus = self.machine.cpus if len(self.machine.cpus) > 1 else []
        usable = [cpu.name for cpu in cpus if not self.machine.lacking(cpu.target)]
        return Library(
            self.path, self.source.executor, *names, self.stamp, origins, self.unscheduled,
            [cpu.name for cpu in cpus], usable, results,
        )  # fmt: skip
