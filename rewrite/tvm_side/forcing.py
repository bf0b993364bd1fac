"""Run a Relax library, and put given values in the place of those that its kernels make."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .executors import Executor

_GO_ON = 0  # what an instrument tells the VM


def run(
    executor: Executor, inputs: Sequence[Any], given: Mapping[str, Any]
) -> tuple[dict[str, Any], list[Any]]:
    """Gives what the kernels made of each value that was replaced, and the outputs."""
    results = executor.library.results
    made: dict[str, Any] = {}

    def with_each_call(act: Callable[[str, int, Any], None]) -> tuple[Counter[str], list[Any]]:
        calls: Counter[str] = Counter()

        def instrument(_: Any, kernel: str, is_before: bool, __: Any, *args: Any) -> int:
            if not is_before and kernel in results:
                act(kernel, calls[kernel], [arg for arg in args if hasattr(arg, "numpy")][-1])
                calls[kernel] += 1
            return _GO_ON

        executor.machine.set_instrument(instrument)
        return calls, executor.outputs(inputs)

    def replace(kernel: str, call: int, tensor: Any) -> None:
        if counts[kernel] != len(results[kernel]):  # some are in a branch or a loop
            return
        for name, order in results[kernel][call]:
            want, got = given.get(name), tensor.numpy()
            if want is not None and (want.dtype, want.size, want.ndim) == (
                got.dtype,
                got.size,
                len(order),
            ):
                stored = want.transpose(order)
                made[name] = got.reshape(stored.shape).transpose(np.argsort(order))
                tensor.copyfrom(np.ascontiguousarray(stored).reshape(got.shape))
                return

    counts = with_each_call(lambda *_: None)[0]
    return made, with_each_call(replace)[1]
