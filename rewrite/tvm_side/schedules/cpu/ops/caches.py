"""Heads that are rotated by their positions, and put behind those of a cache."""

from __future__ import annotations

from typing import Any

from tvm import relax, tirx

from ....dims import dims_of, dtype_of
from ....importing.caches import TakeHeads
from .. import handwritten
from ..handwritten import Array, Code, index, some_lanes, spread, vector_type
from ..views import Graph, View


def take_heads(graph: Graph, op: TakeHeads, call: relax.Call) -> View:
    given = {"x": op.x, "last_keys": op.last_keys, "past": op.past, "cos": op.cos, "sin": op.sin}
    given = {name: graph.tensor(graph.view(x)) for name, x in given.items() if x is not None}

    def write(code: Code, *arrays: Array) -> None:
        _write(code, op, arrays[-1], **dict(zip(given, arrays, strict=False)))

    name, operands = "extend_cache" if op.is_cache else "take_heads", list(given.values())
    return View.of(handwritten.kernel(graph, name, write, operands, dims_of(call), dtype_of(call)))


def _write(
    code: Code, op: TakeHeads, result: Array, x: Array, last_keys: Array, past: Array | None = None,
    cos: Array | None = None, sin: Array | None = None,
) -> None:  # fmt: skip
    """No length, however wrong, takes it outside a tensor."""
    (batch, heads, room, size), count = result.dims, index(x.dims[1])
    with code.loop(batch * heads, in_threads=bool(op.is_cache)) as task:
        sample, head = code.unravelled(task, [batch, heads])
        start = code.value(tirx.max(last_keys.load(sample).astype("int64") + 1 - count, 0))
        first = code.value(tirx.min(start, room)) if op.is_cache else index(0)
        kept = index(0) if past is None else code.value(tirx.min(first, past.dims[2]))
        added = code.value(tirx.min(count, room - first))
        if past is not None:
            with code.loop(kept) as slot:
                result.store(past.load(sample, head, slot, 0, lanes=size), sample, head, slot, 0)
        for begin, end in ((kept, first), (first + added, room)) if op.is_cache else ():
            with code.loop(end - begin) as slot:
                zeros = spread(tirx.const(0, result.dtype), size)
                result.store(zeros, sample, head, begin + slot, 0)
        with code.loop(added) as place:
            row = x.widened(sample, place, op.first_column + head * size, lanes=size)
            if cos is not None and sin is not None:
                position, half = tirx.min(start + place, cos.dims[0] - 1), cos.dims[1]
                turn = (code.value(table.widened(position, 0, lanes=half)) for table in (cos, sin))
                row = _rotated(code, code.value(row), *turn, is_interleaved=op.is_interleaved)
            result.store(
                row.astype(vector_type(result.dtype, size)), sample, head, first + place, 0
            )


def _rotated(code: Code, row: Any, cos: Any, sin: Any, *, is_interleaved: int) -> Any:
    """The lanes past those of the tables stay."""
    size, half = handwritten.lanes_of(row), handwritten.lanes_of(cos)
    held = code.variable(row)
    pairs = [(2 * i, 2 * i + 1) if is_interleaved else (i, half + i) for i in range(half)]
    real, imaginary = (code.value(some_lanes([row], lanes)) for lanes in zip(*pairs, strict=True))
    turned = [code.value(real * cos - imaginary * sin), code.value(imaginary * cos + real * sin)]
    source = {
        lane: part * half + i for i, pair in enumerate(pairs) for part, lane in enumerate(pair)
    }
    held.array.store(some_lanes(turned, (source[lane] for lane in range(2 * half))), 0)
    return held.array.load(0, lanes=size)
