"""Choose the cases of a sweep, describe them in a line, and save them."""

from __future__ import annotations

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.graph import dtypes, schema
from onnx_rewrite.probe import combinations, generators, sketch
from onnx_rewrite.probe.sketch import GENERATORS, Case


def plan(
    only: Sequence[str] = (), cases: int | None = None, seed: int = 0, sample: int | None = None
) -> list[tuple[str, int]]:
    """(op, seed) for each case. `only` has ops, single cases as `Op#3`, or families."""
    generators.register_all()
    families = {kind: entry[0].__module__.rpartition(".")[2] for kind, entry in GENERATORS.items()}
    families |= {combinations.KIND: "combinations", combinations.EMPTIED: "empty-parts"}
    planned = []
    for name in only or families:
        name, _, number = name.partition("#")
        kinds = [kind for kind, family in families.items() if name in (kind, family)]
        if not kinds or (number and not number.isdigit()):
            known = [*families, *families.values()]
            raise UsageError(f"there is no probe {name!r}{text.suggest(name, known)}")
        for kind in filter(_exists, kinds):
            usual = GENERATORS[kind][1] if kind in GENERATORS else combinations.CASES[kind]
            seeds = range(seed, seed + (cases or usual))
            planned += [(kind, each) for each in ([int(number)] if number else seeds)]
    if sample is not None and sample < len(planned):
        return sorted(random.Random(seed).sample(planned, sample))
    return planned


def draw(kind: str, seed: int) -> Case:
    return combinations.draw(seed, kind) if kind in combinations.CASES else sketch.draw(kind, seed)


def _exists(kind: str) -> bool:
    """In the installed onnx, if it is a standard op."""
    domain, _, op = kind.rpartition(".")
    return domain not in schema.newest_opsets() or op.islower() or bool(schema.newest(domain, op))


def save(case: Case, folder: Path) -> None:
    """The model, and each set of inputs as `--inputs` reads it."""
    stem = case.name.replace("#", "_")
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, folder / f"{stem}.onnx")
    for index, feeds in enumerate(case.feeds):
        np.savez(folder / f"{stem}_{index}.npz", **feeds)  # type: ignore[arg-type]


def describe(case: Case) -> str:
    graph = case.model.graph
    shown = {tensor.name: _constant(tensor) for tensor in graph.initializer}
    for info in graph.input:
        described = info.type.tensor_type
        shape = ",".join(dim.dim_param or str(dim.dim_value) for dim in described.shape.dim)
        shown[info.name] = f"{info.name}:{dtypes.NAMES[described.elem_type]}[{shape}]"
    calls = []
    for node in graph.node:
        operands = [shown.get(name, name or "-") for name in node.input]
        operands += [f"{a.name}={_attribute(a)}" for a in node.attribute]
        calls.append(f"{','.join(node.output)}={node.op_type}({', '.join(operands)})")
    return f"opset {case.model.opset_import[0].version}: {'; '.join(calls)}"


def _constant(tensor: onnx.TensorProto) -> str:
    array = onnx.numpy_helper.to_array(tensor)
    if array.size > 8 or array.ndim > 1:
        return f"const {array.dtype}{list(array.shape)}".replace(", ", ",")
    content = array.astype(float).round(2).tolist() if array.dtype.kind == "f" else array.tolist()
    return f"{'' if array.dtype == 'int64' else array.dtype}{{{content}}}".replace(", ", ",")


def _attribute(attribute: onnx.AttributeProto) -> str:
    content = onnx.helper.get_attribute_value(attribute)
    if isinstance(content, onnx.TensorProto):
        return _constant(content)
    if isinstance(content, float):
        return f"{content:.3g}"
    return "..." if isinstance(content, onnx.GraphProto) else str(content).replace(", ", ",")
