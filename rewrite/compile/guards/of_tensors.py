"""The demands of the ops that work element by element, index, or move data."""

from __future__ import annotations

from onnx_rewrite.compile.guards import extents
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
    within,
)
from onnx_rewrite.compile.guards.terms import (
    Read,
    all_of,
    any_of,
    at_most,
    equal,
    multiple,
    negated,
)
from onnx_rewrite.graph import checks, dims, dtypes
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.infer import tensors
from onnx_rewrite.graph.infer.common import ints


@demanded_by(tensors.BROADCASTING)
def _broadcast(site: Site) -> Demands:
    operands = site.node.operands
    if "broadcast" not in site.node.attrs:  # as before opset 7
        listed = [part for value in operands for part in (" and ", *described(value))][1:]
        yield from broadcasting([v.dims for v in operands], [*listed, " do not broadcast"])


@demanded_by("Div Mod")
def _divide(site: Site) -> Demands:
    (x, divisor), terms = site.node.operands, site.terms
    if divisor.dtype not in dtypes.INTS or divisor.const is not None:
        return
    least, most = dtypes.int_range(divisor.dtype)
    if (extent := extents.of(divisor)).is_within(1, most):
        return
    by_zero = f"integer division by zero, as {divisor.name!r} has a 0 at element "
    if extents.exact(divisor):
        for place, item in enumerate(terms.elements(divisor)):
            yield Demand(negated(equal(item, 0)), [by_zero, place])
    else:
        zero = terms.computed(Read(divisor), 0, "f")
        yield Demand(equal(zero, -1), [by_zero, zero])
    if least and not (extent.is_within(0, most) or extents.of(x).is_within(least + 1, most)):
        overflow = terms.computed(Read(x), Read(divisor), least, "v")  # the CPU traps on it
        yield Demand(equal(overflow, -1), [f"{least} divided by -1 does not fit {x.dtype}"])


@demanded_by("Gather")
def _gather(site: Site) -> Demands:
    return indexing(site, site.node.input(1), site.node.x, site.node.arg("axis"))


@demanded_by("com.microsoft.GatherBlockQuantized")
def _gather_blocks(site: Site) -> Demands:
    return indexing(site, site.node.input(1), site.node.x, site.node.attrs.get("gather_axis", 0))


@demanded_by("GatherElements Scatter ScatterElements")
def _by_elements(site: Site) -> Demands:
    node, x, indices = site.node, site.node.x, site.node.input(1)
    axis, every = x.axis(node.arg("axis")), range(x.rank)
    complaint = [*described(indices), " is larger than ", *described(x)]
    yield from (Demand(at_most(indices.dims[i], x.dims[i]), complaint) for i in every if i != axis)
    if updates := node.optional(2):
        yield from matching(updates, every, indices, every)
    yield from indexing(site, indices, x, axis)


@demanded_by("GatherND ScatterND com.microsoft.GatherND")
def _by_coordinates(site: Site) -> Demands:
    x, indices, updates = site.node.x, site.node.input(1), site.node.optional(2)
    first, lead = site.node.attrs.get("batch_dims", 0), range(indices.rank - 1)
    count = x.rank + len(lead) - updates.rank if updates else indices.size(-1)
    yield Demand(equal(indices.dims[-1], count), [*described(indices), f" must end in {count}"])
    yield from matching(indices, range(first), x, range(first))
    if updates:
        yield from matching(updates, lead, indices, lead)
        yield from matching(updates, range(len(lead), updates.rank), x, range(count, x.rank))
    for column in range(count):
        yield from indexing(site, indices, x, first + column, column, count)


@demanded_by("TensorScatter")
def _tensor_scatter(site: Site) -> Demands:
    cache, update, starts = site.node.x, site.node.input(1), site.node.optional(2)
    axis = cache.axis(site.node.arg("axis"))
    others, room = [i for i in range(cache.rank) if i != axis], cache.dims[axis] - update.dims[axis]
    yield from matching(update, others, cache, others)
    yield Demand(at_most(0, room), [*described(update), " is longer than ", *described(cache)])
    if starts:
        last = room if site.node.arg("mode") == "linear" else dtypes.int_range("int64")[1]
        yield from within(site, starts, 0, last, f"{starts.name!r} has the position {{}}")


@demanded_by("ai.onnx.ml.ArrayFeatureExtractor")
def _features(site: Site) -> Demands:
    x, indices = site.node.operands
    return within(site, indices, 0, x.dims[-1] - 1, f"{indices.name!r} has the index {{}}")


@demanded_by("ReverseSequence")
def _reverse_sequence(site: Site) -> Demands:
    (x, lengths), time = site.node.operands, site.node.arg("time_axis")
    yield from matching(lengths, [0], x, [1 - time])
    yield from within(site, lengths, 0, x.dims[time], f"{lengths.name!r} has the length {{}}")


@demanded_by("Compress")
def _compress(site: Site) -> Demands:
    (x, condition), axis = site.node.operands, site.node.arg("axis")
    if site.is_built:
        size = dims.product(x.dims) if axis is None else x.dims[axis]
        complaint = [*described(condition), " is longer than ", *described(x)]
        yield Demand(at_most(condition.dims[0], size), complaint)


@demanded_by("Concat")
def _concat(site: Site) -> Demands:
    """onnxruntime lets an empty operand have any shape, but the first gives TVM the result's."""
    first, *others = [v for v in site.node.operands if 0 not in v.dims] or site.node.operands[:1]
    axis = first.axis(site.node.arg("axis", 1))
    axes = [i for i in range(first.rank) if i != axis]
    for other in others:
        for condition, complaint in matching(other, axes, first, axes):
            yield Demand(any_of(condition, equal(other.dims[axis], 0)), complaint)


@demanded_by("Reshape")
def _reshape(site: Site) -> Demands:
    x, terms = site.node.x, site.terms
    asked = terms.elements(site.node.operand("shape"))
    copies = not site.node.attrs.get("allowzero")
    complaint = [*described(x), " cannot take the shape ", *shown(asked)]
    sizes: list[Dim] = []
    open_count: Dim = 0
    for axis, dim in enumerate(asked):
        is_open = equal(dim, -1)
        yield Demand(at_most(-1, dim), complaint)
        if copies and axis < x.rank and (dim == 0 or terms.depends_on_data(dim)):
            dim = terms.chosen(equal(dim, 0), x.dims[axis], dim)
        sizes.append(terms.chosen(is_open, 1, dim))
        open_count += terms.chosen(is_open, 1, 0)
    total, rest = dims.product(x.dims), dims.product(sizes)
    fills = all_of(equal(open_count, 1), negated(equal(rest, 0)), multiple(total, rest))
    fits = any_of(all_of(equal(open_count, 0), equal(total, rest)), fills)
    # Where a dynamic dim is 0, onnxruntime copies the operand's, and TVM does not.
    pairs = zip(sizes, x.dims, strict=False) if copies and not site.is_built else ()
    yield Demand(any_of(fits, *(equal(new, 0) for new, old in pairs if new != old)), complaint)


@demanded_by("Squeeze")
def _squeeze(site: Site) -> Demands:
    x = site.node.x
    for axis in ints(site.node, "axes") or ():
        yield Demand(
            equal(x.dims[axis], 1), [f"dim {x.axis(axis)} of ", *described(x), " is not 1"]
        )


@demanded_by("Split")
def _split(site: Site) -> Demands:
    node, size = site.node, site.node.x.dims[site.node.arg("axis", 0)]
    parts = site.terms.elements(node.operand("split")) or tensors.split_sizes(node)
    complaint = [*described(node.x), " cannot be split into ", *shown(parts)]
    yield Demand(all_of(equal(dims.total(parts), size), *(at_most(0, p) for p in parts)), complaint)


@demanded_by("Slice")
def _slice(site: Site) -> Demands:
    for step in site.terms.elements(site.node.operand("steps")):
        yield Demand(negated(equal(step, 0)), ["a step is 0"])
    yield from _axes(site, "axes", site.node.x.rank)


@demanded_by(f"CumSum CumProd Squeeze Pad {tensors.REDUCTIONS}")
def _along_axes(site: Site) -> Demands:
    return _axes(site, "axis" if "Cum" in site.node.op else "axes", site.node.x.rank)


def _axes(site: Site, name: str, rank: int) -> Demands:
    for axis in site.terms.elements(site.node.operand(name)):
        if site.terms.depends_on_data(axis):
            is_there = all_of(at_most(-rank, axis), at_most(axis, rank - 1))
            yield Demand(is_there, [*described(site.node.x), " has no axis ", axis])


@demanded_by("Expand")
def _expand(site: Site) -> Demands:
    x, shape = site.node.x, site.terms.elements(site.node.input(1))
    yield from making(site, shape, x.dtype)
    yield from broadcasting(
        [x.dims, shape], [*described(x), " does not broadcast with ", *shown(shape)]
    )


@demanded_by("ConstantOfShape")
def _constant_of_shape(site: Site) -> Demands:
    value = site.node.attrs.get("value")
    return making(site, site.terms.elements(site.node.x), value.dtype if value else "float32")


@demanded_by("Tile")
def _tile(site: Site) -> Demands:
    x, repeats = site.node.x, site.terms.elements(site.node.input(1))
    yield from (
        Demand(at_most(0, n), ["it cannot repeat ", *shown(repeats), " times"]) for n in repeats
    )
    yield from making(site, [dim * n for dim, n in zip(x.dims, repeats, strict=True)], x.dtype)


@demanded_by("Pad")
def _pad(site: Site) -> Demands:
    node, x, mode = site.node, site.node.x, site.node.arg("mode")
    pads, shape = site.terms.elements(node.operand("pads")), list(x.dims)
    axes = ints(node, "axes") or range(x.rank)
    complaint = [*described(x), f" cannot be padded in the mode {mode} by ", *shown(pads)]
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        shape[axis] += before + after
        for pad in () if mode == "constant" else (before, after):
            least = pad + 1 if mode == "reflect" and site.is_built else 1
            yield Demand(any_of(at_most(pad, 0), at_most(least, x.dims[axis])), complaint)
    yield from making(site, shape, x.dtype)


@demanded_by("Range")
def _range(site: Site) -> Demands:
    node, terms = site.node, site.terms
    if compared := checks.sizes_compared(node):
        wanted, given = (terms.element(side, 0) for side in compared)
        yield Demand(at_most(wanted, given), ["the model needs ", wanted, ", and is given ", given])
    elif not checks.is_stop(node):
        start, limit, step = (terms.elements(value)[0] for value in node.operands)
        if not any(map(terms.depends_on_data, (start, limit, step))):
            yield Demand(negated(equal(step, 0)), ["its step is 0"])
            return
        count = terms.computed(*map(Read, node.operands), "r")
        yield Demand(at_most(0, count), ["its step is 0, or an operand is not finite"])
        yield from making(site, [count], node.x.dtype)


@demanded_by("TopK")
def _top_k(site: Site) -> Demands:
    x, (count,) = site.node.x, site.terms.elements(site.node.operand("K"))
    fits = all_of(at_most(0, count), at_most(count, x.dims[site.node.arg("axis")]))
    yield Demand(fits, ["it cannot take ", count, " from ", *described(x)])


@demanded_by("ArgMax ArgMin")
def _arg_extreme(site: Site) -> Demands:
    x, axis = site.node.x, site.node.x.axis(site.node.arg("axis"))
    others = (equal(dim, 0) for i, dim in enumerate(x.dims) if i != axis)
    yield Demand(
        any_of(at_most(1, x.dims[axis]), *others), [f"dim {axis} of ", *described(x), " is empty"]
    )


@demanded_by("OneHot")
def _one_hot(site: Site) -> Demands:
    indices, depth, values = site.node.operands
    yield Demand(equal(dims.product(values.dims), 2), [*described(values), " must have 2 elements"])
    if depth.const is None:
        (count,) = site.terms.elements(depth)
        yield Demand(at_most(1, count), ["its depth is ", count])
        yield from making(site, [*indices.dims, count], values.dtype)
