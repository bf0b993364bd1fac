"""Gathers and scatters in the forms that the importers get right."""

from __future__ import annotations

import functools

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes, signs
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.tensors.selecting import flattened, positions, select, wrapped


def _covers_other_axes(node: Node, first: int = 0) -> bool:
    x, indices = node.x, node.input(1)
    axis = x.axis(node.arg("axis"))
    return all(i == axis or x.dims[i] == indices.dims[i] for i in range(first, x.rank))


def _flat_indices(b: Site, node: Node) -> Value:
    """Where in the flattened data each index of a GatherElements or ScatterElements points."""
    x, indices = node.x, node.input(1)
    axis, terms = x.axis(node.arg("axis")), []
    for i, count in enumerate(indices.dims):
        if i == axis or count != 1:
            place = wrapped(b, indices, x.dims[i]) if i == axis else positions(b, count, i, x.rank)
            stride = dims.product(x.dims[i + 1 :])
            terms.append(place if stride == 1 else place * stride)
    return functools.reduce(b.Add, terms)


@node_pass(
    "GatherElements",
    "legalise",
    fires=["(float[n,4] x, int64[2,3] i) => (y) { y = GatherElements<axis = 1>(x, i) }"],
    stays=["(float[n,4] x, int64[n,3] i) => (y) { y = GatherElements<axis = 1>(x, i) }"],
)
def gather_elements_from_flat(b: Site, node: Node) -> Value | None:
    """Relay needs indices that are as large as the data on the other axes. Gather from the
    flattened data instead."""
    if _covers_other_axes(node):
        return None
    return b.Gather(flattened(b, node.x), _flat_indices(b, node))


@node_pass(
    "Scatter ScatterElements",
    "legalise",
    fires=[
        """(float[3,4] x, int64[1,2] i, float[1,2] u) => (y) {
          y = ScatterElements<reduction = "add">(x, i, u) }"""
    ],
    stays=["(float[3,4] x, int64[1,4] i, float[1,4] u) => (y) { y = ScatterElements(x, i, u) }"],
)
def scatter_elements_into_flat(b: Site, node: Node) -> Value | None:
    """Both importers misplace the updates where the indices are smaller than the data on another
    axis. Scatter into the flattened data instead."""
    if _covers_other_axes(node, first=1):
        return None
    operands = (node.x, _flat_indices(b, node), node.input(2))
    flat = b.ScatterElements(*(flattened(b, v) for v in operands), reduction=node.arg("reduction"))
    return b.reshape(flat, node.x.dims)


@node_pass(
    "GatherND ScatterND",
    "legalise",
    fires=[
        "(float[n,3,4] x, int64[5,2] i) => (y) { y = GatherND(x, i) }",
        "(float[3,4] x, int64[1,1] i, float[1,4] u) => (y) { y = ScatterND(x, i, u) }",
        "opset 29 (float[3,4] x) => (y) <int32[1,2] i = {1, 2}> { y = GatherND(x, i) }",
    ],
    stays=["(float[3,4] x) => (y) <int64[1,2] i = {1, 2}> { y = GatherND(x, i) }"],
)
def wrap_coordinates(b: Site, node: Node) -> list[Value] | None:
    """Make the coordinates int64 and count them from the front. Relay reads or writes outside the
    tensor at a negative one."""
    indices, first = node.input(1), node.arg("batch_dims", 0)
    if not any(target.importer == "relay" for target in b.targets):
        places = b.cast(indices, "int64")
    elif indices.size(-1):
        places = wrapped(b, indices, list(node.x.dims[first : first + indices.size(-1)]))
    else:
        return None
    is_shown = signs.nonnegative(places) or indices.dtype != "int64"
    return b.remake(node, node.x, places) if places is not indices and is_shown else None


@node_pass(
    "GatherND ScatterND",
    "legalise",
    fires=[
        """opset 29 (float[3] x, float[2,3] u) => (y) <int64[2,0] i = {}> {
          y = ScatterND<reduction = "add">(x, i, u) }"""
    ],
)
def add_missing_coordinate(b: Site, node: Node) -> Value | None:
    """An index with no coordinate stands for the whole tensor, which no importer expects. Give
    the data an axis of size 1 to index."""
    indices, axis = node.input(1), node.arg("batch_dims", 0)
    if indices.size(-1):
        return None
    zeros = b.full([*indices.dims[:-1], 1], 0, "int64")
    (y,) = b.remake(node, b.Unsqueeze(node.x, [axis]), zeros)
    return y if node.op == "GatherND" else b.Squeeze(y, [0])


@node_pass(
    "ScatterElements ScatterND",
    "legalise",
    "close",
    fires=[
        """opset 29 (float[3] x, int64[5] i, float[5] u) => (y) {
          y = ScatterElements<reduction = "mean">(x, i, u) }""",
        """opset 29 (int32[3] x, int64[5,1] i) => (y) <int32[5] u = {-9, 4, -7, 1, -2}> {
          y = ScatterND<reduction = "mean">(x, i, u) }""",
    ],
)
def scatter_mean_as_sum(b: Site, node: Node) -> Value | None:
    """No importer has the reduction `mean`. Add up the updates, count them, and divide."""
    if node.arg("reduction") != "mean":
        return None
    x, indices, updates = node.operands
    wide = "float32" if x.dtype == "float16" else x.dtype if dtypes.is_float(x.dtype) else "int64"

    def added(start: Value, more: Value) -> Value:
        return b.remake(node, start, indices, more, reduction="add")[0]

    total = added(b.cast(x, wide), b.cast(updates, wide))
    count = added(b.full(x.dims, 1, wide), b.full(updates.dims, 1, wide))
    mean = total / count
    if wide == "int64":  # Div rounds towards zero, and the mean downwards
        mean = mean - b.cast(total < mean * count, wide)
    return b.cast(mean, x.dtype)


@node_pass(
    "OneHot",
    "legalise",
    fires=[
        "(float[n,2] i, float[2] v) => (y) <float d = {3}> { y = OneHot<axis = 1>(i, d, v) }",
        "(int64[3] i, int64[2] v) => (y) <int64[1] d = {2}> { y = OneHot(i, d, v) }",
    ],
)
def one_hot_by_comparison(b: Site, node: Node) -> Value:
    """The importers take few of OneHot's types. Compare the indices with 0, 1, ... instead."""
    indices, _, values = node.operands
    axis = node.y.axis(node.arg("axis"))
    depth = node.y.dims[axis]
    places = b.Unsqueeze(wrapped(b, indices, depth), [axis])
    is_hot = b.Equal(places, positions(b, depth, axis, node.y.rank))
    return select(b, is_hot, b.Gather(values, 1), b.Gather(values, 0))


@node_pass(
    "Trilu",
    "legalise",
    fires=[
        "(float[n,m] x) => (y) { y = Trilu<upper = 0>(x) }",
        "(bool[2,3,3] x, int64[1] k) => (y) { y = Trilu(x, k) }",
    ],
    stays=["(float[3,3] x) => (y) { y = Trilu(x) }"],
)
def trilu_by_mask(b: Site, node: Node) -> Value:
    """Relay cannot work out the shape of a dynamic Trilu. Compare rows with columns instead."""
    x, k = node.x, node.optional(1)
    rows, columns = positions(b, x.dims[-2], 0, 2), positions(b, x.dims[-1], 1, 2)
    diagonal = rows if k is None else rows + k
    return select(b, columns < diagonal if node.arg("upper") else columns > diagonal, 0, x)


@node_pass(
    "TopK",
    "legalise",
    fires=[
        "(float[2,5] x) => (v, i) <int64[1] k = {2}> { v, i = TopK<largest = 0>(x, k) }",
        "(int64[n,5] x) => (v, i) <int64[1] k = {3}> { v, i = TopK<largest = 0>(x, k) }",
        "(uint64[5] x) => (v, i) <int64[1] k = {2}> { v, i = TopK(x, k) }",
        "(uint8[5] x) => (v, i) <int64[1] k = {2}> { v, i = TopK(x, k) }",
    ],
)
def top_k_of_keys(b: Site, node: Node) -> list[Value] | None:
    """The importers sort few types, and Relay only downwards. Take the largest of keys that are
    in the wanted order."""
    x, is_reversed = node.x, not node.arg("largest", 1)
    wide = x.dtype if dtypes.is_float(x.dtype) or x.dtype == "int32" else "int64"
    if wide == x.dtype and not is_reversed:
        return None

    def flip_top_bit(key: Value) -> Value:
        lowest = dtypes.int_range("int64")[0]
        return key - b.Where(key < 0, lowest, 0) + b.Where(key < 0, 0, lowest)

    # Each step is its own inverse.
    steps = [flip_top_bit] * (x.dtype == "uint64")
    if is_reversed:
        steps.append(lambda key: -key if dtypes.is_float(wide) else -1 - key)
    keys = functools.reduce(lambda key, step: step(key), steps, b.cast(x, wide))
    top, indices = b.remake(node, keys, largest=None)
    top = functools.reduce(lambda key, step: step(key), reversed(steps), top)
    return [b.cast(top, x.dtype), indices]


@node_pass(
    "ScatterElements ScatterND",
    "legalise",
    fires=[
        """(float[3,2] x, int64[1,2] i, float[1,2] u) => (y) {
          y = ScatterElements<reduction = "none">(x, i, u) }"""
    ],
)
def drop_no_reduction(b: Site, node: Node) -> list[Value] | None:
    """Relay refuses reduction="none", though that is the default."""
    return b.remake(node, reduction=None) if node.attrs.get("reduction") == "none" else None
