"""Shorthands over TVM's IR builder, for kernels whose threads are laid out by hand."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from tvm import te, tirx
from tvm.script.ir_builder import IRBuilder
from tvm.script.ir_builder import tirx as T  # noqa: N812

from ...dims import Dim, ceil_div, is_static, plain, unravel

THREADS = 256
WARP = 32


def statement(write: Callable[[], None]) -> tirx.Stmt:
    """What `write` emits."""
    with IRBuilder() as builder, T.seq_scope():
        write()
    return builder.get().body


def wide(index: Any) -> Any:
    """TVM narrows an index again where it can prove that 32 bits hold it."""
    return tirx.IntImm("int64", index) if isinstance(index, int) else index.astype("int64")


@contextmanager
def kernel(blocks: Dim, threads: int = THREADS) -> Iterator[tuple[Any, Any]]:
    """Gives the indices of the block and of the thread. Only the grid's x has room for any size."""
    block, thread = te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.x")
    count = plain(blocks) if is_static(blocks) else blocks.astype("int32")
    with T.attr(block, "thread_extent", count), T.attr(thread, "thread_extent", threads):
        yield wide(block.var), thread.var


@contextmanager
def thread_for_each(count: Dim) -> Iterator[Any]:
    threads = min(THREADS, max(1, ceil_div(count, WARP)) * WARP) if is_static(count) else THREADS
    with kernel(ceil_div(count, threads), threads) as (block, thread):
        index = block * threads + thread
        with when(index < count):
            yield index


@contextmanager
def when(condition: Any) -> Iterator[None]:
    with T.If(condition), T.Then():
        yield


@contextmanager
def loops(extents: Sequence[Dim], unrolled: bool = False) -> Iterator[list[Any]]:
    with ExitStack() as stack:
        loop = T.unroll if unrolled else T.serial
        yield [stack.enter_context(loop(0, extent)) for extent in extents]


def unrolled(*extents: int) -> Any:
    return loops(extents, unrolled=True)


def array(shape: Sequence[Dim], dtype: str, scope: str = "local") -> Any:
    return T.decl_buffer(list(shape), dtype, scope=scope)


class Shared:
    """A matrix in shared memory. It is flat, or TVM would take the padding out of its rows."""

    def __init__(self, rows: int, pitch: int, dtype: str) -> None:
        self.buffer, self.pitch = array([rows * pitch], dtype, "shared"), pitch

    def __getitem__(self, place: tuple[Any, Any]) -> Any:
        return self.buffer[place[0] * self.pitch + place[1]]

    def store(self, row: Any, column: Any, value: Any) -> None:
        store(self.buffer, [row * self.pitch + column], value)


def store(buffer: Any, indices: Sequence[Any], value: Any) -> None:
    T.buffer_store(buffer, value, list(indices))


def coordinates(index: Any, dims: Sequence[Dim]) -> list[Any]:
    """As `unravel`, but a division by a dynamic dim is done here, and not again at each use."""
    if is_static(*dims[1:]):
        return unravel(index, dims)
    held = array([len(dims)], "int64")
    for axis, coordinate in enumerate(unravel(index, dims)):
        store(held, [axis], coordinate)
    return [held[axis] for axis in range(len(dims))]


def add(statement: tirx.Stmt) -> None:
    T.add_to_parent(statement)


def run(intrinsic: Any) -> None:
    T.evaluate(intrinsic)


def barrier() -> None:
    run(T.tvm_storage_sync("shared"))


def or_zero(condition: Any, value: Any) -> Any:
    """`value` is not evaluated unless the condition holds."""
    return tirx.if_then_else(condition, value, tirx.const(0, value.ty.dtype))
