"""Which ONNX nodes each kernel of a Relax library computes.

The importer names each variable after its node. TVM's passes keep those names, up to FuseOps.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import tvm
from tvm import relax

from .. import compat

_LABEL = re.compile(r"node\d+_")
_CONSTANT = getattr(tvm.ir, "GenericConst", None) or relax.Constant
_RESULTS = "onnx_rewrite.results"  # an attribute of the module


def label(number: int) -> str:
    return f"node{number}_"


def label_of(var: relax.Var) -> str:
    """Empty for a variable that a pass has added."""
    found = _LABEL.match(compat.name_of(var))
    return found[0] if found else ""


def labels_in(block: relax.BindingBlock) -> dict[relax.Var, str]:
    """Of a block as it was imported, in which the last variable of each node has its label."""
    labels, last = {}, ""
    for binding in reversed(block.bindings):
        last = labels[binding.var] = label_of(binding.var) or last
    return labels


def with_results(
    mod: tvm.IRModule, held: Iterable[tuple[relax.Var, str, Sequence[int]]]
) -> tvm.IRModule:
    """Notes the variables that hold the result of a node, with its axes in some order."""
    by_name: dict[str, list[tuple[int, list[int]]]] = {}
    for var, node, order in held:
        if label_of(var) not in ("", compat.name_of(var)):  # the importer's names repeat
            by_name.setdefault(compat.name_of(var), []).append((int(node[4:-1]), list(order)))
    return mod.with_attr(_RESULTS, json.dumps(by_name))


class Recorder:
    """Keeps the module as it is before and after fusion."""

    def __init__(self) -> None:
        self._before: tvm.IRModule | None = None
        self._after: tvm.IRModule | None = None

    def context(self) -> tvm.transform.PassContext:
        recorder = self

        class Instrument:
            def run_before_pass(self, mod: tvm.IRModule, info: Any) -> None:
                is_unfused = info.name == "CallTIRRewrite" and recorder._before is None
                if info.name == "FuseOps" or is_unfused:
                    recorder._before = recorder._after = mod.clone()

            def run_after_pass(self, mod: tvm.IRModule, info: Any) -> None:
                if info.name == "FuseOps":
                    recorder._after = mod.clone()

        return tvm.transform.PassContext(instruments=[tvm.instrument.pass_instrument(Instrument)()])

    def by_kernel(self, names: Sequence[str]) -> dict[str, list[str]]:
        """`names` are those of the nodes, by their numbers."""
        if self._before is None or self._after is None:
            return {}
        numbering = _Numbering()
        labels: dict[int, set[str]] = {}
        for _, var, number in numbering.calls(self._before):
            labels.setdefault(number, set()).update(filter(None, [label_of(var)]))
        # What a pass has added serves the nodes that read it, or else those that it reads.
        for number in sorted(labels, reverse=True):
            for operand in numbering.operands[number]:
                labels[operand] = labels.get(operand) or labels[number]
        for number in sorted(labels):
            operands = numbering.operands[number]
            labels[number] = labels[number] or {x for i in operands for x in labels.get(i, ())}
        found: dict[str, set[str]] = {}
        for kernel, _, number in numbering.calls(self._after):
            found.setdefault(kernel, set()).update(labels.get(number, ()))
        found.pop("", None)
        return {
            kernel: [names[i] for i in sorted(int(each[4:-1]) for each in own)]
            for kernel, own in found.items()
        }

    def results(self, names: Sequence[str]) -> dict[str, list[list[tuple[str, list[int]]]]]:
        """For each call of each kernel, the nodes whose results it writes, and their orders."""
        if self._before is None or self._after is None or _RESULTS not in self._before.attrs:
            return {}
        noted, numbering = json.loads(str(self._before.attrs[_RESULTS])), _Numbering()
        held: dict[Any, list[tuple[str, list[int]]]] = {}
        for _, var, number in numbering.calls(self._before):
            nodes = noted.get(compat.name_of(var), ())
            held.setdefault(number, []).extend((names[i], order) for i, order in nodes)
        numbering.launches.clear()
        numbering.calls(self._after)
        found: dict[str, list[list[tuple[str, list[int]]]]] = {}
        for kernel, result in numbering.launches:
            found.setdefault(kernel, []).append(held.get(result, []))
        return {kernel: calls for kernel, calls in found.items() if any(calls)}


class _Numbering:
    """Value numbering: a call has one number, whether it stands in `main` or in a fused group."""

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = {}
        self.operands: list[list[int]] = []
        self.launches: list[tuple[str, Any]] = []  # each call of a kernel, and what it gives

    def calls(self, mod: tvm.IRModule) -> list[tuple[str, relax.Var, int]]:
        """Each with the kernel that does it."""
        found: list[tuple[str, relax.Var, int]] = []
        entered: list[str] = []

        def value(expr: Any, known: dict[Any, Any], group: str, var: Any = None) -> Any:
            def of(other: Any) -> Any:
                return value(other, known, group)

            if isinstance(expr, relax.SeqExpr):
                for binding in (each for block in expr.blocks for each in block.bindings):
                    known[binding.var] = value(binding.value, known, group, binding.var)
                return of(expr.body)
            if isinstance(expr, relax.Tuple):
                return tuple(map(of, expr.fields))
            if isinstance(expr, relax.TupleGetItem):
                whole = of(expr.tuple_value)
                return whole[expr.index] if isinstance(whole, tuple) else whole
            if isinstance(expr, relax.If):
                return self._number("if", map(of, (expr.true_branch, expr.false_branch)))
            if isinstance(expr, _CONSTANT):
                return self._number(expr, [])
            if not isinstance(expr, relax.Call) or var is None:
                return known.get(expr)
            if isinstance(expr.op, tvm.ir.GlobalVar) and isinstance(mod[expr.op], relax.Function):
                function, name = mod[expr.op], expr.op.name_hint
                if name in entered:  # a loop
                    return of(expr.args[-1])
                inner = dict(zip(function.params, map(of, expr.args), strict=True))
                entered.append(name)
                result = value(function.body, inner, name if "Primitive" in function.attrs else "")
                entered.pop()
                self.launches.append((name, result))
                return result
            kernel = next((a.name_hint for a in expr.args if isinstance(a, tvm.ir.GlobalVar)), "")
            number = self._number(kernel or str(expr.op), map(of, expr.args))
            found.append((group or kernel, var, number))
            self.launches += [(kernel, number)] if kernel and not group else []
            return number

        main = mod["main"]
        value(main.body, {p: self._number(f"input {i}", []) for i, p in enumerate(main.params)}, "")
        return found

    def _number(self, what: Any, operands: Any) -> int:
        flat = _flattened(operands)
        number = self._numbers.setdefault((what, *flat), len(self._numbers))
        if number == len(self.operands):
            self.operands.append(flat)
        return number


def _flattened(values: Any) -> list[int]:
    """Without the shapes, which have no number."""
    parts = (_flattened(v) if isinstance(v, tuple) else [v] for v in values if v is not None)
    return [number for part in parts for number in part]
