"""Shapes of the Fourier transforms."""

from __future__ import annotations

from onnx_rewrite.graph.dims import Dim, Shape
from onnx_rewrite.graph.infer.common import (
    ShapeFunction,
    axis_of,
    ints,
    registrar,
)
from onnx_rewrite.graph.model import Node

SHAPES: dict[str, ShapeFunction] = {}
shape_of = registrar(SHAPES)


def transform_of(node: Node) -> tuple[int, Dim]:
    """The axis and the length of a DFT."""
    axis = axis_of((ints(node, "axis") or [-2])[0], node.x.rank)
    if given := node.optional(1):
        return axis, given.elements()[0]
    size = node.x.dims[axis]
    return axis, 2 * (size - 1) if node.arg("inverse") and node.arg("onesided") else size


@shape_of("DFT")
def _dft(node: Node) -> Shape:
    (axis, length), shape = transform_of(node), list(node.x.dims)
    halves, inverse = node.arg("onesided"), node.arg("inverse")
    shape[axis] = length // 2 + 1 if halves and not inverse else length
    return (*shape[:-1], 1 if halves and inverse else 2)


def frames_of(node: Node) -> tuple[Dim, Dim, Dim]:
    """The number, the step and the length of the frames of an STFT."""
    size, (step,) = node.x.dims[1], node.input(1).elements()
    if window := node.optional(2):
        length = window.dims[0]
    else:
        length = given.elements()[0] if (given := node.optional(3)) else size
    return (size - length) // step + 1, step, length


@shape_of("STFT")
def _stft(node: Node) -> Shape:
    count, _, length = frames_of(node)
    return node.x.dims[0], count, length // 2 + 1 if node.arg("onesided") else length, 2
