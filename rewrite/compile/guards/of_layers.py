"""The demands of products, windows, normalisations and the other layers of networks."""

from __future__ import annotations

from onnx_rewrite.compile.guards.demands import (
    Demand,
    Demands,
    Site,
    broadcasting,
    demanded_by,
    described,
    indexing,
    making,
    matching,
    shown,
    stretching,
    within,
)
from onnx_rewrite.compile.guards.terms import all_of, any_of, at_most, equal, multiple
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.infer import linear, windows
from onnx_rewrite.graph.infer.common import ints
from onnx_rewrite.graph.model import Node, Value


def _weight(node: Node) -> Value:
    return node.input(3 if node.op.startswith("QLinear") else 1)


def _sized(value: Value, axis: int, size: Dim) -> Demand:
    complaint = [f"dim {value.axis(axis)} of ", *described(value), " must be ", size]
    return Demand(equal(value.dims[axis], size), complaint)


@demanded_by("MatMul MatMulInteger QLinearMatMul")
def _mat_mul(site: Site) -> Demands:
    a, b = site.node.x, _weight(site.node)
    yield from matching(a, [-1], b, [max(b.rank - 2, 0)])
    complaint = [*described(a), " and ", *described(b), " do not broadcast"]
    yield from broadcasting([a.dims[:-2], b.dims[:-2]], complaint)


@demanded_by("com.microsoft.MatMulNBits")
def _mat_mul_n_bits(site: Site) -> Demands:
    yield _sized(site.node.x, -1, site.node.attrs["K"])


@demanded_by("Gemm")
def _gemm(site: Site) -> Demands:
    node, a, b = site.node, site.node.x, site.node.input(1)
    rows, inner = -1 if node.arg("transA") else -2, -2 if node.arg("transA") else -1
    other, columns = (1, 0) if node.arg("transB") else (0, 1)
    yield from matching(a, [inner], b, [other])
    if bias := node.optional(2):
        yield from stretching(bias, [a.dims[rows], b.dims[columns]])


@demanded_by("Einsum")
def _einsum(site: Site) -> Demands:
    sizes: dict[str, list[Dim]] = {}
    for term, value in zip(linear.einsum_labels(site.node)[0], site.node.operands, strict=True):
        for axis, label in enumerate(term):
            yield from matching(value, [axis], value, [term.index(label)])
            sizes.setdefault(label, []).append(value.dims[axis])
    for label, found in sizes.items():
        complaint = [f"the dims labelled {label!r} differ: ", *shown(found)]
        yield from broadcasting([[dim] for dim in found], complaint)


@demanded_by("Det")
def _det(site: Site) -> Demands:
    return matching(site.node.x, [-2], site.node.x, [-1])


@demanded_by("Conv ConvInteger QLinearConv ConvTranspose DeformConv")
def _channels(site: Site) -> Demands:
    node, weight = site.node, _weight(site.node)
    first, second = weight.dims[0], weight.dims[1] * node.arg("group")
    taken, made = (first, second) if node.op == "ConvTranspose" else (second, first)
    yield _sized(node.x, 1, taken)
    if bias := node.operand("B"):
        yield _sized(bias, 0, made)


@demanded_by("Conv ConvInteger QLinearConv ConvTranspose DeformConv AveragePool LpPool MaxPool")
def _windows(site: Site) -> Demands:
    node, least = site.node, 0 if "Pool" in site.node.op else 1
    complaint = [*described(node.x), " is too small for its window"]
    for window in windows.windows(node):
        yield Demand(at_most(least, window.out), complaint)


@demanded_by("AveragePool LpPool MaxPool GlobalAveragePool GlobalLpPool GlobalMaxPool")
def _pooled(site: Site) -> Demands:
    batch, *others = site.node.x.dims
    for dim in others:
        yield Demand(
            any_of(at_most(1, dim), equal(batch, 0)), [*described(site.node.x), " is empty"]
        )


@demanded_by("Col2Im")
def _col_2_im(site: Site) -> Demands:
    x, block = site.node.x, dims.product(site.terms.elements(site.node.input(2)))
    yield Demand(multiple(x.dims[1], block), [*described(x), " has no whole blocks of ", block])
    yield _sized(x, 2, dims.product(window.out for window in windows.windows(site.node)))


@demanded_by("AffineGrid")
def _affine_grid(site: Site) -> Demands:
    yield _sized(site.node.x, 0, site.terms.elements(site.node.input(1))[0])


@demanded_by("BlackmanWindow HammingWindow HannWindow")
def _window_function(site: Site) -> Demands:
    return making(site, site.terms.elements(site.node.x), "float32")


@demanded_by("RotaryEmbedding")
def _rotary(site: Site) -> Demands:
    x, positions = site.node.x, site.node.optional(3)
    if positions:
        yield from matching(positions, [0, 1], x, [0, x.rank - 2])
        what = f"{positions.name!r} has the position {{}}"
        yield from within(site, positions, 0, site.node.input(1).dims[0] - 1, what)


@demanded_by("MaxUnpool")
def _max_unpool(site: Site) -> Demands:
    node, (x, indices) = site.node, site.node.operands[:2]
    shape = site.terms.elements(node.optional(2))
    shape = shape or [*x.dims[:2], *(window.out for window in windows.windows(node))]
    yield from matching(indices, range(x.rank), x, range(x.rank))
    yield from making(site, shape, x.dtype)
    last = dims.product(shape) - 1
    yield from within(site, indices, 0, last, f"the index {{}} in {indices.name!r} is outside it")


@demanded_by("BatchNormalization InstanceNormalization")
def _per_channel(site: Site) -> Demands:
    for value in site.node.operands[1:] if site.node.x.rank > 1 else ():
        yield from matching(site.node.x, [1], value, [0])


@demanded_by("GroupNormalization")
def _groups(site: Site) -> Demands:
    x, groups = site.node.x, site.node.arg("num_groups")
    yield Demand(multiple(x.dims[1], groups), [*described(x), f" has no {groups} equal groups"])


@demanded_by("LayerNormalization RMSNormalization PRelu")
def _scaled(site: Site) -> Demands:
    x = site.node.x
    for value in site.node.operands[1:] if site.node.version >= 7 else ():
        if site.node.op == "PRelu":
            complaint = [*described(x), " and ", *described(value), " do not broadcast"]
            yield from broadcasting([x.dims, value.dims], complaint)
        else:
            yield from stretching(value, x.dims)


@demanded_by("QuantizeLinear DequantizeLinear")
def _per_axis(site: Site) -> Demands:
    x, scale = site.node.operands[:2]
    if scale.rank == 1 and x.rank and not site.node.arg("block_size"):
        for condition, complaint in matching(x, [site.node.arg("axis", 1)], scale, [0]):
            yield Demand(any_of(equal(scale.dims[0], 1), condition), complaint)


@demanded_by("DepthToSpace SpaceToDepth")
def _blocks(site: Site) -> Demands:
    x, side = site.node.x, site.node.arg("blocksize")
    steps = {1: side * side} if site.node.op == "DepthToSpace" else {2: side, 3: side}
    for axis, step in steps.items():
        complaint = [f"dim {axis} of ", *described(x), f" is no multiple of {step}"]
        yield Demand(multiple(x.dims[axis], step), complaint)


@demanded_by("Resize Upsample")
def _resize(site: Site) -> Demands:
    node, x, terms = site.node, site.node.x, site.terms
    axes = ints(node, "axes") or range(x.rank)
    scales, shape = node.operand("scales"), list(x.dims)
    if sizes := terms.elements(node.operand("sizes")):
        for axis, size in zip(axes, sizes, strict=True):
            complaint = [*described(x), " cannot be resized to ", *shown(sizes)]
            yield Demand(any_of(at_most(1, shape[axis]), equal(size, 0)), complaint)
            shape[axis] = size
    elif isinstance(scales, Value) and scales.const is None:
        for axis, scale in zip(axes, terms.elements(scales), strict=True):
            yield Demand(at_most(1, scale), [f"{scales.name!r} has a scale that is not positive"])
            shape[axis] *= scale - 1  # no more than it will be
    yield from making(site, shape, x.dtype)


@demanded_by("GridSample")
def _grid_sample(site: Site) -> Demands:
    x, grid = site.node.operands
    yield from matching(grid, [0], x, [0])
    yield _sized(grid, -1, x.rank - 2)
    is_idle = equal(dims.product(grid.dims), 0)
    yield Demand(
        any_of(at_most(1, dims.product(x.dims[2:])), is_idle), [*described(x), " is empty"]
    )


@demanded_by("RoiAlign")
def _roi_align(site: Site) -> Demands:
    x, regions, images = site.node.operands
    yield from matching(images, [0], regions, [0])
    yield _sized(regions, 1, 4)
    yield from within(site, images, 0, x.dims[0] - 1, f"{images.name!r} names the image {{}}")


@demanded_by("NonMaxSuppression")
def _suppression(site: Site) -> Demands:
    boxes, scores = site.node.operands[:2]
    yield from matching(boxes, [0, 1], scores, [0, 2])
    yield _sized(boxes, 2, 4)


@demanded_by("LSTM GRU RNN")
def _recurrent(site: Site) -> Demands:
    node, x, time = site.node, site.node.x, site.node.arg("layout", 0)
    yield from matching(x, [2], node.input(1), [2])
    for state in filter(None, [node.optional(5), node.optional(6)]):
        yield from matching(state, [1 - time], x, [1 - time])
        yield from matching(state, [2], node.input(2), [2])
    if lengths := node.optional(4):
        yield from matching(lengths, [0], x, [1 - time])
        yield from within(site, lengths, 0, x.dims[time], f"{lengths.name!r} has the length {{}}")


@demanded_by("Scan")
def _scan(site: Site) -> Demands:
    node, count = site.node, site.node.arg("num_scan_inputs")
    (first, *others), axes = node.operands[-count:], node.arg("scan_input_axes") or [0] * count
    for other, axis in zip(others, axes[1:], strict=True) if node.version > 8 else ():
        yield from matching(other, [axis], first, axes[:1])


@demanded_by("Attention")
def _attention(site: Site) -> Demands:
    query, key, value = site.node.operands[:3]
    yield from matching(key, [0], query, [0])
    yield from matching(value, range(key.rank - 1), key, range(key.rank - 1))
    if query.rank == 4:
        yield from matching(key, [3], query, [3])


@demanded_by("com.microsoft.GroupQueryAttention")
def _grouped_attention(site: Site) -> Demands:
    node, last = site.node, site.node.input(5)
    (total,), past = site.terms.elements(node.input(6)), node.optional(3)
    if node.attrs.get("do_rotary"):
        rows = node.input(7).dims[0]
        complaint = ["the total length ", total, " is over the ", rows, " positions of its table"]
        yield Demand(at_most(total, rows), complaint)
    cached, size = past.dims[2] if past else 0, node.y.dims[2] // node.attrs["num_heads"]
    wanted = [node.x.dims[0], node.attrs["kv_num_heads"], cached, size]
    for cache in filter(None, [past, node.optional(4)]):
        is_unused = all_of(equal(cache.dims[2], 0), equal(cached, 0))
        fits = any_of(is_unused, all_of(*map(equal, cache.dims, wanted)))
        yield Demand(fits, [*described(cache), " must have the shape ", *shown(wanted)])
    room = dims.maximum(total, cached)
    yield _sized(last, 0, node.x.dims[0])
    yield from within(site, last, 0, room - 1, f"{last.name!r} has the position {{}}")


@demanded_by("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def _loss(site: Site) -> Demands:
    x, labels = site.node.operands[:2]
    if "ignore_index" not in site.node.attrs:
        yield from indexing(site, labels, x, 1)
