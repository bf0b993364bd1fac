"""Loops for a build target that runs them as such."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.rule import Rule, Site, model_pass, node_pass
from onnx_rewrite.graph import flow
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.graph.protos import ValueInfoProto
from onnx_rewrite.graph.writer import write_info
from onnx_rewrite.passes.control.loops import unrolled
from onnx_rewrite.passes.parts.padded import Padder
from onnx_rewrite.passes.parts.subgraphs import inlined, loop_body

_FEW_STEPS = 8
_CHANGING = "CHANGING"  # as `tvm_side/importing/control.py` reads it
_SUM = """body = step (int64 i, bool more, float[2] sum) => (bool again, float[2] next) {
  again = Identity(more) next = Add(sum, x) }"""


@node_pass(
    "Loop",
    fires=[
        f"""target relax-fast (float[2] x) => (y) <int64 trips = {{3}}> {{
          y = Loop(trips, "", x) <{_SUM}> }}"""
    ],
    stays=[
        f'target relax-fast (float[2] x, int64 trips) => (y) {{ y = Loop(trips, "", x) <{_SUM}> }}'
    ],
)
def unroll_short_loop(b: Site, node: Node) -> list[Value] | None:
    """A few steps that always run are faster in a row, where their shapes are known."""
    count = flow.trip_count(node)
    if not b.targets.is_build_target or not isinstance(count, int) or count > _FEW_STEPS:
        return None
    p = Padder(b)
    return [p.trimmed(result) for result in unrolled(p, node)]


@node_pass(
    "Scan",
    fires=[
        """target relax-fast (float[2] start, float[2,n] x) => (y, all) {
          y, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
            body = step (float[2] sum, float[2] item)
            => (float[2] next, float[2] seen) { next = Add(sum, item) seen = Neg(next) }> }"""
    ],
)
def scan_by_loop(b: Site, node: Node) -> list[Value] | None:
    """A Scan is a Loop whose steps take their slices themselves."""
    if not b.targets.is_build_target or node.version < 9:
        return None
    count = len(node.operands) - node.attrs["num_scan_inputs"]

    def each(name: str) -> itertools.chain[int]:
        return itertools.chain(node.attrs.get(name, ()), itertools.repeat(0))

    ways = each("scan_input_axes"), each("scan_input_directions")
    scanned = list(zip(node.operands[count:], *ways, strict=False))
    length = scanned[0][0].dims[scanned[0][1]]
    last = b.value(length - 1)

    def step(inner: Builder, time: Value, state: Sequence[Value]) -> list[Value]:
        slices = [
            inner.Gather(x, last - time if is_backwards else time, axis=x.axis(axis))
            for x, axis, is_backwards in scanned
        ]
        return inlined(inner, node.attrs["body"], [*state, *slices])

    body = loop_body(b, node.operands[:count], step)
    results = list(
        b.multi("Loop", len(body.outputs) - 1, length, True, *node.operands[:count], body=body)
    )
    ways = each("scan_output_axes"), each("scan_output_directions")
    for place, axis, is_backwards in zip(range(count, len(results)), *ways, strict=False):
        rows = b.Gather(results[place], last - b.ramp(length)) if is_backwards else results[place]
        order = list(range(1, rows.rank))
        order.insert(rows.axis(axis), 0)
        results[place] = b.transpose(rows, order)
    return results[: len(node.outputs)]


@model_pass(
    "finish",
    fires=[
        """target relax-fast (float[2] x, int64 trips) => (y) {
          y = Loop(trips, "", x) <body = step (int64 i, bool more, float[a] all)
            => (bool again, float[b] longer) {
            again = Identity(more) longer = Concat<axis = 0>(all, x) }> }"""
    ],
)
def mark_changing_dims(editor: Editor, rule: Rule, targets: Legality) -> None:
    """Our importer keeps a carried value's dims from step to step, but for those marked here."""
    loops = (node for node in editor.model.graph.walk() if node.kind == "Loop")
    for loop in loops if targets.is_build_target else ():
        for first, value in zip(loop.inputs[2:], loop.attrs["body"].inputs[2:], strict=False):
            if first is None or first.shape is None or value.shape is None:
                continue
            write_info(value, info := ValueInfoProto())
            pairs = zip(info.type.tensor_type.shape.dim, first.dims, value.dims, strict=True)
            slots = [slot for slot, a, b in pairs if a != b and slot.denotation != _CHANGING]
            for slot in slots:
                slot.denotation = _CHANGING
            if slots:
                value.info = info
                editor.log(rule, f"{value.name!r} changes its shape from step to step")
