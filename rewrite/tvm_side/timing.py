"""One way to time a run, for a library and for onnxruntime."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

_LEAST_SECONDS = 0.03
_MOST_RUNS = 50


def seconds(run: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < _LEAST_SECONDS and len(times) < _MOST_RUNS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
