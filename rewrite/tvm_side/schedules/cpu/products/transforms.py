"""Winograd's F(2, r): two results of a filter of r taps from r + 1 products.

A tile of four results would take fewer. But in one of two, each result is made only of the inputs
under its own window, so a large input cannot blur results that it has no part in.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..constants import Array

# By the count of taps. The last point is infinity.
_POINTS = {3: (0, 1, -1), 5: (0, 1, -1, 2, -2)}
SIZES = (1, *_POINTS)


@dataclass(frozen=True)
class Transform:
    """The results are `outputs @ ((filters @ taps) * (inputs @ numbers))`."""

    inputs: Array
    filters: Array
    outputs: Array
    taps: Array  # gives the taps back from `filters @ taps`

    @staticmethod
    def of(size: int) -> Transform:
        if size == 1:
            return Transform(*[np.ones([1, 1])] * 4)
        points = np.array(_POINTS[size], "float64")

        def values(terms: int) -> Array:
            """Of a polynomial at each point."""
            return np.vstack([points[:, None] ** np.arange(terms), np.eye(terms)[-1]])

        others = [np.delete(points, i) for i in range(size)]
        roots = [np.append(np.poly(each)[::-1], 0) for each in others]
        spans = [np.prod(point - each) for point, each in zip(points, others, strict=True)]
        filters = values(size) / np.array([*spans, 1])[:, None]
        taps, enough = np.zeros([size, size + 1]), [*range(size - 1), size]
        taps[:, enough] = np.linalg.inv(filters[enough]).round(12)
        return Transform(np.vstack([*roots, np.poly(points)[::-1]]), filters, values(2).T, taps)

    @property
    def results(self) -> int:
        return len(self.outputs)

    @property
    def products(self) -> int:
        return len(self.inputs)
