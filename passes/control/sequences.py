"""Resolve sequences and optionals whose contents are known beforehand. TVM runs tensors."""

from __future__ import annotations

from typing import cast

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes, flow
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.copying import copy_graph
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.control.budget import check_budget, spend_budget
from onnx_rewrite.passes.parts.shaping import concat, split, stack, unstack
from onnx_rewrite.passes.parts.subgraphs import inlined


def _source(value: Value) -> Value:
    while copy := value.made_by("Identity"):
        value = copy.x
    return value


def _position(node: Node, count: int, default: int) -> int:
    """Counted from the front. Only an insertion may be at the end."""
    found = node.arg("position", default)
    position = found[0] if isinstance(found, list) and len(found) == 1 else found
    end = count + (node.op == "SequenceInsert")
    if not isinstance(position, int) or not -count <= position < end:
        raise Unknown("the position is outside the sequence")
    return position + count if position < 0 else position


def _is_unbinding(split_node: Node) -> bool:
    """Whether each part is one slice. Then onnxruntime heeds keepdims, as torch relies on."""
    return bool(split_node.arg("split", 1) == 1)


def items(sequence: Value) -> list[Value]:
    edits = []
    while edit := (sequence := _source(sequence)).made_by("SequenceInsert", "SequenceErase"):
        edits.append(edit)
        sequence = edit.x
    start = sequence.made_by("SequenceConstruct", "SequenceEmpty")
    if start is None:
        raise Unknown("the contents of the sequence are only known when the model runs")
    found = start.operands
    for edit in reversed(edits):
        if edit.op == "SequenceInsert":
            found.insert(_position(edit, len(found), len(found)), edit.input(1))
        else:
            del found[_position(edit, len(found), -1)]
    return found


@node_pass(
    "SequenceAt SequenceLength ConcatFromSequence",
    fires=[
        """(float[n,2] a, float[n,3] b) => (y, count) <int64 front = {0}> {
          e = SequenceEmpty() s = SequenceInsert(e, a) t = SequenceInsert(s, b, front)
          y = ConcatFromSequence<axis = 1>(t) count = SequenceLength(t) }""",
        """(float[2] a, float[3] b) => (y) <int64 last = {-1}> {
          s = SequenceConstruct(a, b, a) t = SequenceErase(s) y = SequenceAt(t, last) }""",
    ],
)
def read_known_sequence(b: Site, node: Node) -> Value:
    """Take the tensors from where they were put into the sequence."""
    found = items(node.x)
    if node.op == "SequenceLength":
        return b.const(len(found))
    if node.op == "SequenceAt":
        return found[_position(node, len(found), 0)]
    if not found:
        raise Unknown("the sequence is empty")
    return (stack if node.arg("new_axis") else concat)(b, found, node.arg("axis"))


@node_pass(
    "SplitToSequence",
    fires=[
        """(float[n,5] x) => (y) <int64 two = {2}> {
          s = SplitToSequence<axis = 1>(x, two) y = SequenceAt(s, two) }""",
        """(float[2,3] x) => (y) { s = SplitToSequence<keepdims = 0>(x)
          y = ConcatFromSequence<axis = -1, new_axis = 1>(s) }""",
    ],
)
def split_into_known_sequence(b: Site, node: Node) -> Value:
    """Make a Split of it, where the number of parts is known."""
    x, given, axis = node.x, node.optional(1), node.x.axis(node.arg("axis"))
    if node.y.is_output and node.graph.owner is None:
        raise Unknown("the model returns the sequence")
    if given is not None and given.rank:
        sizes = given.elements()
    else:
        total, (chunk,) = x.dims[axis], [1] if given is None else given.elements()
        count = dims.ceil_div(total, chunk) if chunk != 0 else 0
        if not isinstance(count, int):
            raise Unknown("the number of parts is dynamic")
        check_budget(b, count)
        sizes = [chunk] * (count - 1) + [total - chunk * (count - 1)] * (count > 0)
    if not sizes:
        return b.SequenceEmpty(dtype=x.dtype)
    squeezes = not node.arg("keepdims") and _is_unbinding(node)
    return b.SequenceConstruct(*(unstack(b, x, axis) if squeezes else split(b, x, axis, sizes)))


@node_pass(
    "SequenceAt SequenceLength",
    "legalise",
    fires=[
        """(float[2] a, float[2] b, int64 i) => (y) {
          s = SequenceConstruct(a, b, a) y = SequenceAt(s, i) }""",
        """(float[n,2] x, int64 i) => (y, count) {
          s = SplitToSequence(x) y = SequenceAt(s, i) count = SequenceLength(s) }""",
    ],
)
def index_sequence_as_tensor(b: Site, node: Node) -> Value:
    """A sequence of tensors of one shape is a tensor, which Gather can index at run time."""
    source = _source(node.x).made_by("SplitToSequence")
    if source is not None and _is_unbinding(source):
        whole, axis, keeps = source.x, source.x.axis(source.arg("axis")), source.arg("keepdims")
    elif len({item.dims for item in items(node.x)}) == 1:
        whole, axis, keeps = stack(b, items(node.x), 0), 0, False
    else:
        raise Unknown("the tensors differ in shape")
    if node.op == "SequenceLength":
        return b.value(whole.dims[axis])
    return b.Gather(whole, b.reshape(node.input(1), [1] if keeps else []), axis=axis)


_APPENDS = """(float[2] x, int64 n) => (y) <bool go = {1}, int64 most = {3}> {
  trips = Min(n, most) start = SequenceConstruct(x)
  list = Loop(trips, go, start) <body = step (int64 i, bool more, seq(float[2]) seen)
    => (bool again, seq(float[2]) longer) { again = Identity(more) f = Cast<to = 1>(i)
    row = Add(x, f) longer = SequenceInsert(seen, row) }>"""


@node_pass("Loop", fires=[f"{_APPENDS} y = ConcatFromSequence<axis = 0>(list) }}"])
def collect_list_as_scan_output(b: Site, node: Node) -> list[Value] | None:
    """Where each step appends a tensor to a list, and the number of steps is not known beforehand,
    let the Loop give those tensors as a scan output."""
    lists = (i for i in range(2, len(node.inputs)) if _is_only_appended_to(node, i))
    if isinstance(flow.trip_count(node), int) or (index := next(lists, None)) is None:
        return None
    body = copy_graph(node.attrs["body"])
    del body.inputs[index]
    append = cast(Node, body.outputs.pop(index - 1).producer)
    body.unlink(append)
    inner = Builder(body)
    body.outputs.append(row := inner.Identity(append.input(1)))
    row.is_output = True
    body.link(inner.nodes[0])
    inputs = [*node.inputs[:index], *node.inputs[index + 1 :]]
    *results, rows = b.multi("Loop", len(node.outputs), *inputs, body=body)
    if before := items(node.input(index)):
        rows = b.Concat(stack(b, before, 0), rows, axis=0)
    results.insert(index - 2, b.SplitToSequence(rows, axis=0, keepdims=0))
    return results


def _is_only_appended_to(loop: Node, index: int) -> bool:
    """Whether that input is a list that grows by tensors of one shape, and is then joined."""
    body, whole = loop.attrs["body"], loop.outputs[index - 2]
    seen, longer = body.inputs[index], body.outputs[index - 1]
    append = longer.made_by("SequenceInsert")
    if not append or append.x is not seen or append.optional(2) or not seen.used_once:
        return False
    if longer.uses or whole.is_output or any(u.kind != "ConcatFromSequence" for u in whole.uses):
        return False
    shapes = {item.dims for item in (*items(loop.input(index)), append.input(1))}
    is_alike = len(shapes) == 1 and all(a.name for d in min(shapes) for a in dims.symbols(d))
    return bool(whole.uses) and (is_alike or all(user.arg("new_axis") for user in whole.uses))


@node_pass(
    "ConcatFromSequence",
    fires=[
        """(float[n,2,3] x) => (y) { s = SplitToSequence<keepdims = 0>(x)
          y = ConcatFromSequence<axis = 1>(s) }"""
    ],
)
def join_slices_by_transpose(b: Site, node: Node) -> Value | None:
    """Cutting a tensor into its slices and joining those moves an axis, however many there are."""
    source = _source(node.x).made_by("SplitToSequence")
    if source is None or not _is_unbinding(source) or source.arg("keepdims"):
        return None
    x, is_stacked = source.x, node.arg("new_axis")
    order = list(range(x.rank))
    cut, axis = order.pop(x.axis(source.arg("axis"))), node.arg("axis")
    axis = axis if axis >= 0 else axis + len(order) + is_stacked
    y = b.transpose(x, [*order[:axis], cut, *order[axis:]])
    merged = [*y.dims[:axis], dims.product(y.dims[axis : axis + 2]), *y.dims[axis + 2 :]]
    return y if is_stacked else b.reshape(y, merged)


@node_pass(
    "SequenceMap",
    fires=[
        """(float[2] a, float[3] b, float[1] c) => (y) { s = SequenceConstruct(a, b)
          t = SequenceMap(s, c) <body = each (float[k] p, float[1] q) => (float[k] r) {
            r = Add(p, q) }>
          y = ConcatFromSequence<axis = 0>(t) }"""
    ],
)
def map_known_sequence(b: Site, node: Node) -> list[Value]:
    """Copy the body of a SequenceMap for each tensor."""
    body, count = node.attrs["body"], len(items(node.x))
    columns = [[x] * count if x.dtype in dtypes.CODES else items(x) for x in node.operands]
    if not count or any(len(column) != count for column in columns):
        raise Unknown("the sequences are empty, or differ in length")
    check_budget(b, count * sum(1 for _ in body.walk()))
    rows = [inlined(b, body, inputs) for inputs in zip(*columns, strict=True)]
    spend_budget(b)
    return [b.SequenceConstruct(*column) for column in zip(*rows, strict=True)]


@node_pass(
    "OptionalHasElement OptionalGetElement",
    fires=[
        """(float[2] x) => (y, has) {
          o = Optional(x) y = OptionalGetElement(o) has = OptionalHasElement(o) }""",
        "(float[2] x) => (y) { y = OptionalGetElement(x) }",
    ],
)
def read_known_optional(b: Site, node: Node) -> Value | None:
    """Take the element from where it was put into the optional."""
    content = _source(node.x) if node.operands else None
    if content is not None and (maker := content.made_by("Optional")):
        content = maker.optional(0)
    elif content is not None and content.dtype != "seq" and content.dtype not in dtypes.CODES:
        raise Unknown("the contents of the optional are only known when the model runs")
    return b.const(content is not None) if node.op == "OptionalHasElement" else content
