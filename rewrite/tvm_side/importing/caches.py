"""GroupQueryAttention: rotate the heads, add the keys and values to their caches, and attend."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tvm import relax, tirx

from .. import compat
from ..dims import Dim, dims_of, dtype_of, is_static
from ..linked import growing
from .importer import Node
from .kernel_ops import Attend, KernelOp

_APPEND, _WITH_ROOM = "onnx_rewrite_append", "onnx_rewrite_with_room"


@dataclass(frozen=True)
class TakeHeads(KernelOp):
    """[batch, heads, positions, size] from some columns of [batch, positions, columns].

    With `is_cache` they stand behind each sample's own entries of `past`, and zeros follow.
    """

    x: relax.Expr
    last_keys: relax.Expr  # of each sample, with these counted
    past: relax.Expr | None
    cos: relax.Expr | None
    sin: relax.Expr | None
    first_column: int
    is_interleaved: int
    is_cache: int


def _as_dim(node: Node, number: Any) -> Dim:
    """All layers have one such number, and it is read once."""
    builder, known = node.builder, node.builder.dims_read
    if number not in known:
        vector = builder.emit(relax.op.reshape(builder.emit(relax.op.astype(number, "int64")), [1]))
        known[number] = tirx.Var("total", "int64")
        builder.match_cast(relax.op.tensor_to_shape(vector), relax.ShapeType([known[number]]))
    return known[number]


def with_room(node: Node, cache: Any) -> Any:
    """Attention stops at each sample's last key, and never reads the room."""
    (batch, heads, _, size), dtype = dims_of(cache), dtype_of(cache)
    whole = compat.pure_call(_WITH_ROOM, [cache], relax.TensorType(dtype=dtype, ndim=4))
    dims = [batch, heads, tirx.Var("capacity", "int64"), size]
    return node.builder.match_cast(node.builder.emit(whole), relax.TensorType(dims, dtype))


def joined(past: Any, rows: Any) -> Any:
    """As a Concat along their lengths."""
    batch, heads, had, size = dims_of(past)
    dims = [batch, heads, had + dims_of(rows)[2], size]
    operands = past, rows, 0, relax.ShapeExpr([dims[2]])
    return compat.pure_call(_APPEND, operands, relax.TensorType(dims, dtype_of(past)))


def last_keys_of(node: Node, cache: Any) -> Any:
    """Where each sample has all of its keys."""
    emit, (batch, _, length, _) = node.builder.emit, dims_of(cache)
    count = emit(
        relax.op.astype(emit(relax.op.shape_to_tensor(relax.ShapeExpr([length]))), "int32")
    )
    return emit(relax.op.broadcast_to(emit(count - relax.const(1, "int32")), [batch]))


def group_query_attention(node: Node) -> Any:
    emit, attrs, queries = node.builder.emit, node.attrs, node.inputs[0]
    heads, shared = attrs["num_heads"], attrs["kv_num_heads"]
    batch, count, columns = dims_of(queries)
    grows = growing.ATTRIBUTE in attrs
    is_packed = node.optional(1) is None
    size = columns // (heads + 2 * shared * is_packed)
    last_keys = node.checked(emit(relax.op.reshape(node.inputs[5], [-1])), [batch])
    tables = [node.optional(i) if attrs.get("do_rotary") else None for i in (7, 8)]
    room, pasts = _as_dim(node, node.inputs[6]), [node.optional(3), node.optional(4)]
    if pasts[0] is not None:
        cached = dims_of(pasts[0])[2]
        if not grows:  # an empty one may have any other dims, as a new stream knows none
            pasts = [emit(relax.op.reshape(past, [batch, shared, cached, size])) for past in pasts]
        room = tirx.max(room, tirx.const(cached, "int64") if is_static(cached) else cached)

    def taken(place: int, first_head: int, past: Any, dims: list[Dim], dtype: str) -> Any:
        x = queries if is_packed or not place else node.inputs[place]
        x = x if x is queries else node.checked(x, [batch, count, shared * size])
        cos, sin = tables if place < 2 else (None, None)
        is_cache = place > 0 and not grows
        how = first_head * size * is_packed, attrs.get("rotary_interleaved", 0), int(is_cache)
        return emit(TakeHeads(x, last_keys, past, cos, sin, *how).call(dims, dtype))

    rotated = taken(0, 0, None, [batch, heads, count, size], "float32")

    def extended(i: int) -> Any:
        whole, dtype = [batch, shared, room, size], dtype_of(queries)
        if not grows:
            return taken(1 + i, heads + i * shared, pasts[i], whole, dtype)
        rows = taken(1 + i, heads + i * shared, None, [batch, shared, count, size], dtype)
        operands = pasts[i], rows, last_keys, relax.ShapeExpr([room])
        return emit(compat.pure_call(_APPEND, operands, relax.TensorType(whole, dtype)))

    presents = [extended(0), extended(1)]
    keys, values = (with_room(node, cache) for cache in presents) if grows else presents
    scale, window = attrs.get("scale") or size**-0.5, max(attrs.get("local_window_size", 0), 0)
    cap = attrs.get("softcap", 0)
    op = Attend(
        rotated, keys, values, None, relax.const(scale, "float32"), attrs.get("causal", 1),
        last_keys, window, relax.const(cap, "float32") if cap > 0 else None,
    )  # fmt: skip
    y = emit(relax.op.permute_dims(emit(op.call(dims_of(rotated), "float32")), [0, 2, 1, 3]))
    y = emit(relax.op.reshape(y, [batch, count, heads * size]))
    y = y if dtype_of(queries) == "float32" else emit(relax.op.astype(y, dtype_of(queries)))
    return relax.Tuple([y, *presents])
