"""Generate each kernel for several CPUs, behind a C function that calls the one for this CPU.

Neither importer's build can be asked for its final loops, so this stands in for the registered
function that turns those into machine code.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tvm

from .. import compat, cpu_features
from ..cpus import Cpu
from . import source

_GENERATOR = "target.build.llvm"
_NEED = (
    "typedef struct { const char *name; unsigned cpus, leaf, subleaf, word, bit, registers; } Need;"
)


class Dispatch:
    def __init__(self, cpus: Sequence[Cpu], architecture: str) -> None:
        """The best comes first."""
        self._cpus, self._architecture = cpus, architecture
        self._generated: list[set[str]] = [set() for _ in cpus]
        self._modules: list[Any] = []

    @contextmanager
    def generating(self, place: int = 0) -> Iterator[None]:
        """Around a build for the CPU at that place. The build for the first comes last: its result
        gets all the code, and its loops serve each CPU that has none of its own for a kernel."""
        stock, own = tvm.get_global_func(_GENERATOR), self._cpus[place].target

        def generate(mod: Any, target: Any) -> Any:
            if any(str(target.attrs.get(k)) != str(own.attrs.get(k)) for k in ("mcpu", "mattr")):
                return stock(mod, target)  # TVM is folding a constant
            made = stock(self._renamed(mod, place), target)
            if place:
                self._modules.append(made)
                return made
            for other, cpu in list(enumerate(self._cpus))[1:]:
                if len((left := self._renamed(mod, other)).functions):
                    self._modules.append(stock(left, cpu.target))
            for module in self._modules:
                made.import_module(module)
            return made

        if any(cpu.needs for cpu in self._cpus):
            compat.register(_GENERATOR, generate)
        try:
            yield
        finally:
            compat.register(_GENERATOR, stock)

    def _renamed(self, mod: Any, place: int) -> Any:
        """Those of its functions that this CPU does not have yet."""
        functions = {}
        for function in mod.functions.values():
            name = str(function.attrs["global_symbol"])
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise ValueError(f"the kernel {name!r} has no name in C")
            if name not in self._generated[place]:
                self._generated[place].add(name)
                own = f"{name}_on_{place}"
                functions[tvm.ir.GlobalVar(own)] = function.with_attr("global_symbol", own)
        return tvm.IRModule(functions, attrs=mod.attrs)

    def code(self) -> list[str]:
        if not self._generated[0]:
            return []
        places = range(len(self._cpus))
        needs = []
        for name, feature in cpu_features.BY_ARCHITECTURE[self._architecture].items():
            if mask := sum(1 << i for i in places if name in self._cpus[i].needs):
                needs.append(f'{{"{name}", {mask}, {", ".join(f"{n}u" for n in feature)}}}')
        names = ", ".join(f'"{source.in_quotes(cpu.name)}"' for cpu in self._cpus)
        return [
            _NEED,
            f"static const Need needs[] = {{{', '.join(needs)}}};",
            f"static const char *const cpu_names[] = {{{names}}};",
            source.part("dispatch.c"),
            *(
                f"KERNEL({name}, {', '.join(f'{name}_on_{i}' for i in places)})"
                for name in sorted(self._generated[0])
            ),
        ]
