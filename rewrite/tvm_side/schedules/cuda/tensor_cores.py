"""Products of float16 on tensor cores, summed in float32."""

from __future__ import annotations

from typing import Any

from tvm import tirx
from tvm.script.ir_builder import tirx as T  # noqa: N812
from tvm.target import Target

from . import emit
from .products import Product, Tiling

_EDGE = 16  # of a fragment
_SHAPE = (_EDGE,) * 3
_SIDE, _DEPTH, _THREADS = 64, 32, 4 * emit.WARP  # each warp has 2 by 2 fragments of the tile
_PITCH, _SUMS_PITCH = _DEPTH + 8, _SIDE + 4  # WMMA needs a multiple of 16 bytes
_OPERANDS = (("wmma.matrix_a", "row_major"), ("wmma.matrix_b", "col_major"))


def suit(product: Product, target: Target) -> bool:
    capability = int(str(target.attrs["arch"]).removeprefix("sm_").rstrip("af"))
    return product.nest.dtype == "float16" and capability >= 70


def on_tensor_cores(product: Product) -> None:
    with Tiling(product, _SIDE, _SIDE, _DEPTH, _THREADS).block() as tile:
        shared = [emit.Shared(_SIDE, _PITCH, "float16") for _ in _OPERANDS]
        sums = emit.Shared(_SIDE, _SUMS_PITCH, "float32")
        a, b = (emit.array([2 * _EDGE**2], "float16", scope).data for scope, _ in _OPERANDS)
        totals = emit.array([4 * _EDGE**2], "float32", "wmma.accumulator").data
        warp = tile.thread // emit.WARP

        def start(which: int, i: Any) -> Any:
            return ((warp // 2, warp % 2)[which] * 2 + i) * _EDGE

        def put(which: int, at: Any, depth: Any, value: Any) -> None:
            shared[which].store(at, depth, value)

        def multiply() -> None:
            with emit.unrolled(_DEPTH // _EDGE) as (depth,):
                for which, (_, layout) in enumerate(_OPERANDS):
                    with emit.unrolled(2) as (i,):
                        source = _fragment_at(shared[which], "r", start(which, i), depth * _EDGE)
                        into = (a, b)[which]
                        emit.run(T.tvm_load_matrix_sync(into, *_SHAPE, i, source, _PITCH, layout))
                with emit.unrolled(2, 2) as (i, j):
                    emit.run(T.tvm_mma_sync(totals, 2 * i + j, a, i, b, j, totals, 2 * i + j))

        with emit.unrolled(4) as (i,):
            emit.run(T.tvm_fill_fragment(totals, *_SHAPE, i, tirx.const(0, "float32")))
        tile.sweep(put, multiply)
        with emit.unrolled(2, 2) as (i, j):
            to = _fragment_at(sums, "w", start(0, i), start(1, j))
            emit.run(
                T.tvm_store_matrix_sync(totals, *_SHAPE, 2 * i + j, to, _SUMS_PITCH, "row_major")
            )
        emit.barrier()
        with emit.loops([_SIDE * _SIDE // _THREADS]) as (i,):
            flat = i * _THREADS + tile.thread
            tile.write(flat // _SIDE, flat % _SIDE, sums[flat // _SIDE, flat % _SIDE])


def _fragment_at(matrix: emit.Shared, access: str, row: Any, column: Any) -> Any:
    buffer, offset = matrix.buffer, row * matrix.pitch + column
    extent = (_EDGE - 1) * matrix.pitch + _EDGE
    return buffer.access_ptr(access, ptr_type=buffer.dtype, offset=offset, extent=extent)
