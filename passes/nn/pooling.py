"""Pools with the padding, ceil_mode, rank or outputs that an importer gets wrong."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.infer.windows import Window, windows
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.nn.convolution import fits_attribute, pads_of, widths_of
from onnx_rewrite.passes.parts.indices import taps
from onnx_rewrite.passes.parts.precision import real_dtype
from onnx_rewrite.passes.parts.shaping import pad

_NO_INDEX = 1 << 62  # of the padding: it loses every tie


def floored_windows(node: Node) -> list[Window]:
    """The windows, with the padding at the end that gives as many of them without ceil_mode."""
    axes = windows(node)
    if not node.arg("ceil_mode") or node.arg("auto_pad").startswith("SAME"):
        return axes
    floored = []
    for w in axes:
        if isinstance(w.size, int):
            after = dims.maximum((w.out - 1) * w.stride + w.reach - w.size - w.before, 0)
        else:
            after = dims.minimum(w.after + w.stride - 1, w.reach - 1)
        floored.append(w._replace(after=after))
    return floored


def pool(b: Site, op: str, x: Value, axes: Sequence[Window], **more: Any) -> Value:
    dilations = [w.dilation for w in axes]
    return b.op(
        op,
        x,
        kernel_shape=[w.kernel for w in axes],
        strides=[w.stride for w in axes],
        dilations=dilations if max(dilations) > 1 else None,
        **more,
    )


def _can_pad_itself(axes: Sequence[Window]) -> bool:
    """onnxruntime refuses pads as large as the kernel."""
    room = [w.kernel - 1 - width for w in axes for width in (w.before, w.after)]
    return fits_attribute(pads_of(axes) + room)


def _has_implied_pads(node: Node) -> bool:
    return bool(node.arg("ceil_mode") or node.arg("auto_pad").startswith("SAME"))


@node_pass(
    "MaxPool",
    "legalise",
    fires=["(float[1,2,3,4] x) => (y, i) { y, i = MaxPool<kernel_shape = [2, 2]>(x) }"],
)
def find_max_pool_indices(b: Site, node: Node) -> list[Value] | None:
    """Neither importer gives the indices of a MaxPool. Axis by axis, keep the least position of
    those that hold the maximum."""
    if not node.wants(1):
        return None
    x, axes = node.x, floored_windows(node)
    best = pad(b, b.cast(x, real_dtype(x)), widths_of(axes), -math.inf)
    places = b.reshape(b.ramp(dims.product(x.dims)), x.dims)
    places = pad(b, places, widths_of(axes), _NO_INDEX)
    for axis, w in enumerate(axes, 2):
        index = taps(b, w.out, w.stride, w.kernel, w.dilation)
        under, places = (b.Gather(each, index, axis=axis) for each in (best, places))
        best = b.ReduceMax(under, axes=[axis + 1], keepdims=0)
        places = b.Where(under < b.Unsqueeze(best, [axis + 1]), _NO_INDEX, places)
        places = b.ReduceMin(places, axes=[axis + 1], keepdims=0)
    if node.arg("storage_order"):
        places = _column_major(places, x)
    return [b.cast(best, x.dtype), places]


def _column_major(places: Value, x: Value) -> Value:
    terms = []
    for axis in reversed(range(2, x.rank)):
        outer = places / x.dims[axis]
        terms.append((places - outer * x.dims[axis]) * dims.product(x.dims[2:axis]))
        places = outer
    return sum(terms, places * dims.product(x.dims[2:]))


@node_pass(
    "MaxPool",
    "legalise",
    fires=[
        '(float[1,1,5,4] x) => (y) { y = MaxPool<kernel_shape = [3, 3], auto_pad = "SAME_LOWER", '
        "strides = [2, 2]>(x) }",
        "(float[1,1,n,4] x) => (y) "
        "{ y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(x) }",
    ],
)
def spell_out_max_pool_padding(b: Site, node: Node) -> Value | None:
    """The importers miscount the windows of SAME padding and of ceil_mode, and Relay misreads
    storage_order. State the pads that give the same windows."""
    if not (_has_implied_pads(node) or node.arg("storage_order")):
        return None
    x, axes = node.x, floored_windows(node)
    if _can_pad_itself(axes):
        return pool(b, "MaxPool", x, axes, pads=pads_of(axes))
    lowest = -math.inf if dtypes.is_float(x.dtype) else dtypes.int_range(x.dtype)[0]
    return pool(b, "MaxPool", pad(b, x, widths_of(axes), lowest), axes)


@node_pass(
    "AveragePool",
    "legalise",
    "close",
    fires=[
        "(float[1,1,4,5] x) => (y) "
        '{ y = AveragePool<kernel_shape = [2, 3], auto_pad = "SAME_UPPER">(x) }',
        "(float[1,1,4,4] x) => (y) { y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], "
        "pads = [1, 1, 1, 1], ceil_mode = 1, count_include_pad = 1>(x) }",
    ],
)
def spell_out_average_pool_padding(b: Site, node: Node) -> Value | None:
    """Likewise for AveragePool. Where no pads say it, pool a padded copy, and divide by the share
    of each window that counts."""
    if not _has_implied_pads(node):
        return None
    x, stated, axes = node.x, windows(node), floored_windows(node)
    counts_pads = node.arg("count_include_pad", 0)
    beyond = [dims.maximum(w.after - s.after, 0) for w, s in zip(axes, stated, strict=True)]
    counts_all = counts_pads and all(width == 0 for width in beyond)
    if _can_pad_itself(axes) and (counts_all or not counts_pads):
        return pool(b, "AveragePool", x, axes, pads=pads_of(axes), count_include_pad=counts_pads)
    mean = pool(b, "AveragePool", pad(b, x, widths_of(axes)), axes)
    if counts_all:
        return mean
    counted = axes
    if counts_pads:
        counted = [
            w._replace(size=w.size + w.before + w.after - width, before=0, after=width)
            for w, width in zip(axes, beyond, strict=True)
        ]
    ones = b.full([1, 1, *(w.size for w in counted)], 1, x.dtype)
    return mean / pool(b, "AveragePool", pad(b, ones, widths_of(counted)), axes)


@node_pass(
    "LpPool GlobalLpPool",
    "legalise",
    "close",
    fires=[
        "(float[1,1,3,4] x) => (y) { y = LpPool<kernel_shape = [2, 2], p = 3>(x) }",
        "(float[1,2,3] x) => (y) { y = GlobalLpPool(x) }",
    ],
)
def lp_pool_by_sum(b: Site, node: Node) -> Value:
    """Relay takes the powers before the absolute values, and float16 overflows in them."""
    p, x = node.arg("p"), b.cast(node.x, real_dtype(node.x))
    powers = x * x if p == 2 else b.Abs(x) if p == 1 else b.Pow(b.Abs(x), p)
    if node.op == "GlobalLpPool":
        total = b.ReduceSum(powers, axes=list(range(2, x.rank))) if x.rank > 2 else powers
    else:
        axes = floored_windows(node)
        mean = pool(b, "AveragePool", pad(b, powers, widths_of(axes)), axes)
        total = mean * math.prod(w.kernel for w in axes)
    norm = b.Sqrt(total) if p == 2 else total if p == 1 else b.Pow(total, 1 / p)
    return b.cast(norm, node.x.dtype)


@node_pass(
    "MaxPool AveragePool Conv",
    "legalise",
    "close",
    fires=["(float[1,2,5] x) => (y) { y = MaxPool<kernel_shape = [2], pads = [1, 0]>(x) }"],
)
def slide_in_two_dims(b: Site, node: Node) -> Value | None:
    """Some Relay importers fail on a 1-D pool, and a 1-D convolution takes no dynamic batch, nor
    a long input. Give it a height of one."""
    if node.x.rank != 3:
        return None
    (w,) = windows(node)
    x = node.x
    if node.op == "Conv" and w.before != w.after:  # see pad-unevenly-first
        x, w = pad(b, x, widths_of([w])), w._replace(before=0, after=0)
    lifted = [b.Unsqueeze(each, [2]) for each in (x, *node.operands[1:2])]
    changes = {"kernel_shape": [1, w.kernel], "strides": [1, w.stride]}
    changes |= {"dilations": [1, w.dilation]} if "dilations" in node.attrs else {}
    y, *_ = b.remake(node, *lifted, auto_pad=None, pads=[0, w.before, 0, w.after], **changes)
    return b.Squeeze(y, [2])
