"""Our converters. A build target in `rules/targets/` says which cases of each op come here."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tvm
from tvm import relax

from ..dims import dims_of, dtype_of, has_known_dims, is_one, is_static, product
from ..linked import growing
from . import caches, recurrent
from .importer import Converter, Node
from .kernel_ops import (
    AlignRegions,
    Attend,
    BlockMatMul,
    BlockTake,
    ByteTable,
    Extreme,
    IntegerConv,
    IntegerMatMul,
)

_ACCURACY_OF_INT8 = 4


def _as(node: Node, x: Any, dtype: str) -> Any:
    return x if dtype_of(x) == dtype else node.builder.emit(relax.op.astype(x, dtype))


def _with_dims(node: Node, x: Any) -> Any:
    """Where Relax has lost track of them, they get new symbols."""
    if isinstance(x.ty.shape, relax.ShapeExpr):
        return x
    dims = [tvm.tirx.Var(f"dim{axis}", "int64") for axis in range(x.ty.ndim)]
    return node.builder.match_cast(x, relax.TensorType(dims, dtype_of(x)))


def _matmul_n_bits(node: Node) -> Any:
    x, codes, scales = _with_dims(node, node.inputs[0]), *node.inputs[1:3]
    sizes = node.attrs.get("bits", 4), node.attrs["block_size"], node.attrs["K"]
    may_round = int(node.attrs.get("accuracy_level") == _ACCURACY_OF_INT8)
    op = BlockMatMul(_as(node, x, "float32"), codes, scales, node.optional(3), *sizes, may_round)
    y = node.builder.emit(op.call([*dims_of(x)[:-1], node.attrs["N"]], "float32"))
    if (bias := node.optional(5)) is not None:
        y = node.builder.emit(y + _as(node, bias, "float32"))
    return _as(node, y, dtype_of(x))


def _gather_block_quantized(node: Node) -> Any:
    codes, indices, scales = node.inputs[0], _with_dims(node, node.inputs[1]), node.inputs[2]
    bits, block_size = node.attrs.get("bits", 4), node.attrs.get("block_size", 128)
    wide = _as(node, scales, "float32")  # as a product that shares the weight has them
    op = BlockTake(indices, codes, wide, node.optional(3), bits, block_size)
    rows = op.call([*dims_of(indices), dims_of(codes)[1] * 8 // bits], "float32")
    return _as(node, node.builder.emit(rows), dtype_of(scales))


def _matmul_integer(node: Node) -> Any:
    x, weight, zero, weight_zero = (node.optional(index) for index in range(4))
    if not all(has_known_dims(each.ty) for each in node.inputs if each is not None):
        return None
    if not node.is_weight(weight) or weight.ty.ndim != 2:
        return None
    if zero is not None and not is_one(product(dims_of(zero))):
        return None
    if weight_zero is not None and not (node.is_weight(weight_zero) and weight_zero.ty.ndim <= 1):
        return None
    dims = [*dims_of(x)[:-1], dims_of(weight)[1]]
    return IntegerMatMul(x, weight, zero, weight_zero).call(dims, "int32")


def _conv_integer(node: Node) -> Any:
    x, weight = _with_dims(node, node.inputs[0]), node.inputs[1]
    count, groups = x.ty.ndim - 2, node.attrs.get("group", 1)
    strides, dilations = (tuple(node.attrs.get(n, [1] * count)) for n in ("strides", "dilations"))
    is_padded = "pads" in node.attrs and node.attrs.get("auto_pad") not in (b"VALID", "VALID")
    pads = tuple(node.attrs["pads"] if is_padded else [0] * 2 * count)
    # Relax has to spell the dims as it does those of its own convolutions.
    convolve = getattr(relax.op.nn, f"conv{count}d")
    like = convolve(x, weight, strides, pads, dilations, groups, out_dtype="int32")
    op = IntegerConv(
        x, weight, node.optional(2), node.optional(3), strides, dilations, pads, groups
    )
    return op.call(dims_of(node.builder.normalize(like)), "int32")


def _gather(node: Node) -> Any:
    made = _look_up_bytes(node)
    return _take_from_dynamic(node) if made is None else made


def _take_from_dynamic(node: Node) -> Any:
    """To count an index from the end, TVM's makes a tensor of the dims, in three more kernels."""
    x, indices = node.inputs
    if not all(has_known_dims(each.ty) for each in node.inputs) or is_static(*dims_of(x)):
        return None
    axis = node.attrs.get("axis", 0) % x.ty.ndim
    if isinstance(indices, tvm.ir.GenericConst) and (indices.value.numpy() >= 0).all():
        return relax.op.take(x, indices, axis)
    if axis == x.ty.ndim - 1:  # wrapping divides, which is cheap only once for each row
        return None
    return relax.op.take(x, _as(node, indices, "int64"), axis, "wrap")


def _look_up_bytes(node: Node) -> Any:
    table, indices = node.inputs
    if not node.is_weight(table) or dims_of(table) != [256] or not isinstance(indices, relax.Var):
        return None
    cast = node.builder.lookup_binding(indices)
    if not isinstance(cast, relax.Call) or getattr(cast.op, "name", "") != "relax.astype":
        return None
    if dtype_of(x := cast.args[0]) != "uint8" or not has_known_dims(x.ty):
        return None
    return ByteTable(x, table).call(dims_of(x), dtype_of(table))


def _attention(node: Node) -> Any:
    q, k, v = (_with_dims(node, each) for each in node.inputs[:3])
    mask = None if node.optional(3) is None else _with_dims(node, node.inputs[3])
    scale = relax.const(node.attrs.get("scale", int(dims_of(q)[3]) ** -0.5), "float32")
    last_keys = None
    if growing.ATTRIBUTE in node.attrs:
        last_keys = caches.last_keys_of(node, k)
        k, v = caches.with_room(node, k), caches.with_room(node, v)
    op = Attend(q, k, v, mask, scale, node.attrs.get("is_causal", 0), last_keys)
    return op.call([*dims_of(q)[:3], dims_of(v)[3]], "float32")


def _concat(node: Node) -> Any:
    if growing.ATTRIBUTE not in node.attrs:
        return None
    return caches.joined(*(_with_dims(node, each) for each in node.inputs))


def _roi_align(node: Node) -> Any:
    x, regions, images = (_with_dims(node, each) for each in node.inputs)
    attrs, count, channels = node.attrs, dims_of(regions)[0], dims_of(x)[1]
    if dtype_of(x) != "float32" or not is_static(channels) or attrs.get("mode", b"avg") != b"avg":
        return None
    usual = b"half_pixel" if node.opset >= 16 else b""
    is_centred = attrs.get("coordinate_transformation_mode", usual) == b"half_pixel"
    op = AlignRegions(
        x, node.checked(regions, [count, 4]), node.checked(images, [count]),
        relax.const(attrs.get("spatial_scale", 1.0), "float32"), attrs.get("sampling_ratio", 0),
        int(is_centred),
    )  # fmt: skip
    bins = attrs.get("output_height", 1), attrs.get("output_width", 1)
    return op.call([count, channels, *bins], "float32")


def _extreme(node: Node, is_max: bool) -> Any:
    x, given = node.inputs[0], node.optional(1)
    if not isinstance(x.ty, relax.TensorType) or not dtype_of(x).startswith("float"):
        return None
    axes = node.attrs.get("axes", ()) if given is None else given.value.numpy().tolist()
    if not x.ty.ndim or (not axes and node.attrs.get("noop_with_empty_axes")):
        return x
    x = _with_dims(node, x)
    axes = {axis % x.ty.ndim for axis in axes or range(x.ty.ndim)}
    keeps_dims = node.attrs.get("keepdims", 1)
    dims = [
        1 if i in axes else dim for i, dim in enumerate(dims_of(x)) if keeps_dims or i not in axes
    ]
    return Extreme(x, sum(1 << axis for axis in axes), keeps_dims, int(is_max)).call(
        dims, dtype_of(x)
    )


def _pairwise(combine: Callable[[Any, Any], Any]) -> Converter:
    """TVM's stacks the operands and reduces the copy, from a finite number."""

    def convert(node: Node) -> Any:
        if not _is_computed(node):
            return None
        return functools.reduce(lambda a, b: node.builder.emit(combine(a, b)), node.inputs)

    return convert


def _is_computed(node: Node) -> bool:
    """TVM's converters fold constants and follow shapes, and its later ones count on that."""
    given = [each for each in node.inputs if each is not None]
    are_tensors = all(isinstance(each.ty, relax.TensorType) for each in given)
    return are_tensors and not all(isinstance(each, tvm.ir.GenericConst) for each in given)


# Gives `x` within two bounds, of which the upper may be None, and keeps its NaN.
Clamp = Callable[[Node, Any, Any, Any], Any]


def _clamp_by_order(node: Node, x: Any, low: Any, high: Any) -> Any:
    """On a CPU, TVM's maximum is `a if a > b else b`, which is one instruction."""
    x = node.builder.emit(relax.op.maximum(low, x))
    return x if high is None else relax.op.minimum(high, x)


def _clamp_by_choice(node: Node, x: Any, low: Any, high: Any) -> Any:
    """CUDA's maximum drops NaN on either side."""
    x = node.builder.emit(relax.op.where(relax.op.less(x, low), low, x))
    return x if high is None else relax.op.where(relax.op.greater(x, high), high, x)


def _activations(clamp: Clamp) -> dict[str, Converter]:
    def relu(node: Node, x: Any, number: Callable[[float], Any]) -> Any:
        return clamp(node, x, number(0), None)

    def clip(node: Node, x: Any, number: Callable[[float], Any]) -> Any:
        largest = float(np.finfo(dtype_of(x)).max)
        low, high = node.optional(1), node.optional(2)
        low = number(node.attrs.get("min", -largest)) if low is None else low
        return clamp(node, x, low, number(node.attrs.get("max", largest)) if high is None else high)

    def hard_sigmoid(node: Node, x: Any, number: Callable[[float], Any]) -> Any:
        line = x * number(node.attrs.get("alpha", 0.2)) + number(node.attrs.get("beta", 0.5))
        return clamp(node, node.builder.emit(line), number(0), number(1))

    def hard_swish(node: Node, x: Any, number: Callable[[float], Any]) -> Any:
        line = node.builder.emit(x * number(1 / 6) + number(0.5))
        return x * node.builder.emit(clamp(node, line, number(0), number(1)))

    def of_floats(convert: Callable[..., Any], node: Node) -> Any:
        x = node.inputs[0]
        if not isinstance(x.ty, relax.TensorType) or not dtype_of(x).startswith("float"):
            return None
        return convert(node, x, lambda value: relax.const(value, dtype_of(x)))

    table = {"Relu": relu, "Clip": clip, "HardSigmoid": hard_sigmoid, "HardSwish": hard_swish}
    return {op: functools.partial(of_floats, convert) for op, convert in table.items()}


_ANYWHERE = {
    "Max": _pairwise(relax.op.maximum),
    "Min": _pairwise(relax.op.minimum),
    "Sum": _pairwise(relax.op.add),
}
# By the kind of TVM's target.
BY_DEVICE: dict[str, dict[str, Converter]] = {
    "llvm": {
        **_ANYWHERE,
        **recurrent.CONVERTERS,
        **_activations(_clamp_by_order),
        "ReduceMax": functools.partial(_extreme, is_max=True),
        "ReduceMin": functools.partial(_extreme, is_max=False),
        "MatMulNBits": _matmul_n_bits,
        "MatMulInteger": _matmul_integer,
        "ConvInteger": _conv_integer,
        "Gather": _gather,
        "Attention": _attention,
        "Concat": _concat,
        "RoiAlign": _roi_align,
        "GroupQueryAttention": caches.group_query_attention,
        "GatherBlockQuantized": _gather_block_quantized,
    },
    "cuda": {**_ANYWHERE, **_activations(_clamp_by_choice)},
}
