"""A weight that several ops read is packed once, whether or not the model stores it once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import relax

from ..constants import Array
from ..microkernels import Microkernel
from ..views import Graph
from .formats import Format

_SAMPLES_ALONG_AXIS = 8


@dataclass(frozen=True)
class Packed:
    weight: Format
    width: int
    tensors: list[relax.Expr]


def _fingerprint(array: Array) -> tuple[Any, ...]:
    sample = array[tuple(slice(None, None, -(-n // _SAMPLES_ALONG_AXIS)) for n in array.shape)]
    return array.shape, array.dtype.name, sample.tobytes()


def _are_same(a: Array, b: Array) -> bool:
    bits = f"u{a.itemsize}"  # as NaN and -0 count too
    return np.array_equal(a.view(bits), b.view(bits))


def packed(
    graph: Graph, weight: Format, kernel: Microkernel, width: Callable[[], int], groups: int = 1
) -> Packed:
    """In panels of that width, unless it has been packed in others."""
    contents = weight.contents(graph)
    key = type(weight), groups, *map(_fingerprint, contents)
    alike: list[Packed] = graph.constants.packed.setdefault(key, []) if contents else []
    for earlier in alike:
        if all(map(_are_same, contents, earlier.weight.contents(graph))):
            return earlier
    del contents
    alike.append(Packed(weight, columns := width(), weight.pack(graph, kernel, columns)))
    return alike[-1]
