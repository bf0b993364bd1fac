"""Shapes of the layers that neither slide a window nor resize."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Shape
from onnx_rewrite.graph.infer.common import (
    ShapeFunction,
    ints,
    partial,
    registrar,
)
from onnx_rewrite.graph.model import Node, Unknown

SHAPES: dict[str, ShapeFunction] = {}
shape_of = registrar(SHAPES)


@shape_of("Col2Im")
def _col2im(node: Node) -> tuple[Any, ...]:
    batch, rows, _ = node.x.dims
    return batch, rows // dims.product(node.input(2).elements()), *partial(node.input(1))


@shape_of("GlobalAveragePool GlobalLpPool GlobalMaxPool")
def _global_pool(node: Node) -> Shape:
    return (*node.x.dims[:2], *[1] * (node.x.rank - 2))


@shape_of("BatchNormalization")
def _batch_norm(node: Node) -> list[Shape]:
    return [node.x.dims, *[node.input(1).dims] * 4]


@shape_of("LayerNormalization")
def _layer_norm(node: Node) -> Shape:
    if len(node.outputs) > 1:
        raise Unknown("the statistics have a dtype of their own")
    return node.x.dims


@shape_of("DepthToSpace SpaceToDepth")
def _blocks(node: Node) -> Shape:
    (batch, channels, height, width), side = node.x.dims, node.attrs["blocksize"]
    if node.op == "DepthToSpace":
        return batch, channels // (side * side), height * side, width * side
    return batch, channels * side * side, height // side, width // side


@shape_of("CenterCropPad")
def _center_crop_pad(node: Node) -> tuple[Any, ...]:
    shape = list(node.x.dims)
    axes = ints(node, "axes") or range(len(shape))
    for axis, size in zip(axes, partial(node.input(1)), strict=True):
        shape[axis] = size
    return tuple(shape)


@shape_of("AffineGrid")
def _affine_grid(node: Node) -> tuple[Any, ...]:
    _, _, *sizes = partial(node.input(1))
    return node.x.dims[0], *sizes, len(sizes)
