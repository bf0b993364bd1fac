"""Where a tensor that is empty only for some inputs goes wrong in TVM."""

from __future__ import annotations

from onnx_rewrite.graph import dims, flow
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.emptiness import may_be_empty, may_be_negative
from onnx_rewrite.graph.infer.common import partial
from onnx_rewrite.graph.infer.tensors import reduced_axes, slice_specs
from onnx_rewrite.graph.model import Graph, Node, Value

_KEEPING = ("Cast", "Identity", "ReduceSum", "Reshape", "Squeeze", "Sub", "Unsqueeze")


def crosses_bounds(node: Node) -> bool:
    """Whether a Slice may end before it starts. TVM then takes a length below 0."""
    for axis, start, end, step in slice_specs(node):
        size = node.x.dims[axis]
        if dims.is_static((size, start, end)) or (start, end, step) == (0, None, 1):
            continue
        first, last = (_from_front(bound, size) for bound in (start, end))
        if first is None or last is None or not isinstance(step, int):
            return True
        if step > 0 and may_be_negative(dims.minimum(last, size) - first):
            return True
        if step < 0 and may_be_negative(dims.minimum(first, size - 1) - dims.maximum(last, -1)):
            return True
    return False


def _from_front(bound: Dim | None, size: Dim) -> Dim | None:
    if bound is None:
        return None
    if isinstance(bound, int) and abs(bound) >= dims.ENDLESS:
        return size if bound > 0 else -1
    if not may_be_negative(bound):
        return bound
    return None if may_be_negative(-bound - 1) else bound + size


def stretched_axes(node: Node) -> list[int]:
    """The axes of a Where, an Expand or a MatMul's batch that may be empty, from the back."""
    shape, first = node.y.dims, 2 if node.kind == "MatMul" else 0
    return [back for back in range(first, len(shape)) if _may_vanish(shape[~back])]


def _may_vanish(dim: Dim) -> bool:
    return not isinstance(dim, int) and may_be_empty(dim, (), True)


def stretched_to_nothing(node: Node) -> list[Value]:
    """The operands with a dim that may be 1 and become 0. Relay takes the larger of the two."""
    shape, places = node.y.dims, stretched_axes(node)
    operands = [node.x] if node.kind == "Expand" else node.operands
    return [v for v in operands if any(i >= v.rank or v.dims[~i] != shape[~i] for i in places)]


def misread_zeros(reshape: Node) -> list[int]:
    """The axes whose computed dim may be 0, which Relay reads as "that of the input", or beside
    which a -1 may have to be worked out from a product of 0."""
    source, target, listed = reshape.x.dims, reshape.y.dims, partial(reshape.operand("shape"))
    found = []
    for axis, (dim, said) in enumerate(zip(target, listed, strict=True)):
        if isinstance(dim, int) or said == -1 or not may_be_empty(dim):
            continue
        is_copied_wrongly = reshape.arg("allowzero") and may_be_empty(dim, source[axis : axis + 1])
        if -1 in listed or is_copied_wrongly:
            found.append(axis)
    return found


def empty_sums(node: Node) -> list[Dim]:
    """The dims that a reduction or a product folds, and that may be 0 where its result is not
    empty."""
    folded = [-1] if node.kind == "MatMul" else reduced_axes(node)
    sizes = (node.x.dims[axis] for axis in folded)
    return [
        dim for dim in sizes if not isinstance(dim, int) and may_be_empty(dim, node.y.dims, True)
    ]


def is_chosen_by_dims(y: Value) -> bool:
    """Whether it goes only to a Where that takes it or not by a test of dims. Legalising may have
    put casts, reshapes and barriers between the two."""
    while (reader := _only_reader(y)) and reader.kind != "Where":
        size = None if reader.y.shape is None else dims.product(reader.y.dims)
        if reader.kind not in _KEEPING or size != dims.product(y.dims):
            return False
        y = reader.y
    return reader is not None and reader.optional(1) is y and flow.from_dims(reader.x)


def _only_reader(y: Value) -> Node | None:
    """Of its elements."""
    readers = [node for node in y.uses if node.kind != "Shape"]
    return readers[0] if len(readers) == 1 and not y.is_output else None


def refuses_sizes(branch: Graph) -> bool:
    """Whether a node of it may fail on dims that are meant for the other branch."""
    return any(map(_refuses_sizes, branch.walk()))


def _refuses_sizes(node: Node) -> bool:
    if any(value.shape is None for value in (*node.operands, *node.outputs)):
        return False  # it is illegal itself
    if any(may_be_negative(dim) for value in node.outputs for dim in value.dims):
        return True
    if node.kind in ("Reshape", "Squeeze"):
        gained = dims.product(node.y.dims) - dims.product(node.x.dims)
        return may_be_negative(gained) or may_be_negative(-gained)
    if node.kind == "MatMul" and node.x.rank and (right := node.input(1).dims):
        return node.x.dims[-1] != right[-2:][0]
    return False


def is_in_branch(value: Value) -> bool:
    owner = value.graph.owner
    return owner is not None and owner.kind == "If"
