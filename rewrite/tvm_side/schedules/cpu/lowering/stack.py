"""Keep small buffers on the stack, from where LLVM moves them into registers.

TVM takes a local buffer from its workspace pool, and so any of 1 KiB, as a tile of AVX-512 is. LLVM
then has to assume that a prefetch reads it, and stores every sum at every step.
"""

from __future__ import annotations

import tvm
from tvm import tirx

from ....dims import ceil_div, is_static, product

_MOST_BYTES = 4 << 10


def keep_on_stack(allocation: tirx.AllocBuffer) -> tirx.Stmt:
    buffer = allocation.buffer
    if not is_static(*buffer.shape):
        return allocation
    size = product([int(dim) for dim in buffer.shape]) * tvm.DataType(str(buffer.dtype)).itemsize
    if size > _MOST_BYTES:
        return allocation
    # StorageRewrite drops `disable_lower_builtin`, so this asks for the room of a shape: int64s.
    return tirx.DeclBuffer(buffer, data=tirx.tvm_stack_alloca("shape", ceil_div(size, 8)))
