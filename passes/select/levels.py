"""Reading the quantised tensors of a model: their levels, scales and zero points."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from onnx_rewrite.engine.rule import Site
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.infer.tensors import permutation
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Array, Tensor

BYTES = ("int8", "uint8")
UNSIGNED = "/unsigned"  # ends the name of bytes that stand for the model's signed ones
RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


def require_our_kernels(b: Site) -> None:
    """The rules that only prepare for a kernel would gain nothing in another target."""
    integer_convolution = Node("", "ConvInteger", [], {}, None, b.graph)
    if not b.is_only_for("relax") or not b.targets.have_op(integer_convolution):
        raise Unknown("the target is not the fast pipeline on a CPU")
    values = [*b.root.operands, *b.root.outputs] if b.root else []
    if not all(atom.name for x in values for dim in x.shape or () for atom in dims.symbols(dim)):
        raise Unknown("the data decides a size, and only plain ops are padded to its bound")


@dataclass(frozen=True)
class Grid:
    """The numbers `(level - zero) * scale`: one grid for a tensor, or one for each index of an
    axis."""

    scale: Array
    zero: Array  # of the type of the levels
    axis: int | None = None

    @staticmethod
    def of(scale: Value, zero: Value | None, dtype: str, axis: int | None = None) -> Grid:
        if dtype not in BYTES or scale.dtype != "float32" or scale.rank > 1:
            raise Unknown("it is not of bytes with float32 scales")
        scales = scale.numpy()
        zeros = np.zeros(scales.shape, dtype) if zero is None else zero.numpy()
        if zeros.dtype != dtype or not (np.isfinite(scales) & (scales > 0)).all():
            raise Unknown("its scales are not positive, or its zero points of another type")
        if scales.size == zeros.size == 1:
            return Grid(scales.reshape(()), zeros.reshape(()))
        if axis is None or 0 in (scales.size, zeros.size):
            raise Unknown("it has more than one scale")
        if scales.size != zeros.size and 1 not in (scales.size, zeros.size):
            raise Unknown("its zero points do not fit its scales")
        scales, zeros = np.broadcast_arrays(scales.ravel(), zeros.ravel())
        return Grid(scales, zeros, axis)

    @staticmethod
    def of_node(node: Node, by_axis: bool = False) -> Grid:
        """Of a QuantizeLinear or a DequantizeLinear of float32."""
        levels, real = (node.y, node.x) if node.op == "QuantizeLinear" else (node.x, node.y)
        if node.arg("block_size", 0) or node.arg("precision", 0) or real.dtype != "float32":
            raise Unknown("it has blocks, or is not of float32")
        is_single = all(dim == 1 for dim in node.input(1).dims)
        axis = node.x.axis(node.arg("axis", 1)) if by_axis and not is_single else None
        grid = Grid.of(node.input(1), node.optional(2), levels.dtype, axis)
        if axis is not None and node.x.dims[axis] != grid.scale.size:
            raise Unknown("the scales do not fit the axis")
        return grid

    @property
    def is_signed(self) -> bool:
        return bool(self.zero.dtype == "int8")

    def unsigned(self) -> Grid:
        """For levels that are 128 higher."""
        return replace(self, zero=np.asarray(self.zero.view("uint8") ^ np.uint8(128)))

    def is_like(self, other: Grid) -> bool:
        is_typed_alike = self.is_signed == other.is_signed
        return bool(is_typed_alike and self.scale == other.scale and self.zero == other.zero)

    def _spread(self, rank: int) -> list[Array]:
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return [self.scale.reshape(shape), self.zero.astype("float32").reshape(shape)]

    def numbers(self, levels: Array) -> Array:
        scale, zero = self._spread(levels.ndim)
        return np.asarray((levels.astype("float32") - zero) * scale)

    def levels(self, numbers: Array) -> Array:
        """NaN gets the lowest, as in onnxruntime."""
        (scale, zero), dtype = self._spread(numbers.ndim), self.zero.dtype.name
        low, high = dtypes.int_range(dtype)
        with np.errstate(all="ignore"):
            nearest = np.rint(numbers / scale) + zero
        return np.asarray(np.fmin(np.fmax(nearest, low), high)).astype(dtype)

    def quantise(self, b: Site, x: Value) -> Value:
        return b.QuantizeLinear(x, b.const(self.scale), b.const(self.zero))

    def dequantise(self, b: Site, levels: Value) -> Value:
        return b.DequantizeLinear(levels, b.const(self.scale), b.const(self.zero), axis=self.axis)


WHOLE_NUMBERS = Grid(np.ones((), "float32"), np.zeros((), "int8"))


def as_signed(b: Site, unsigned: Value) -> Value:
    """Less 128."""
    return WHOLE_NUMBERS.quantise(b, WHOLE_NUMBERS.unsigned().dequantise(b, unsigned))


def unsigned_source(levels: Value) -> Value | None:
    """What `as_signed` has made these levels of."""
    last = levels.made_by("QuantizeLinear")
    if last is None or (first := last.x.made_by("DequantizeLinear")) is None:
        return None
    try:
        grids = Grid.of_node(first), Grid.of_node(last)
    except Unknown:
        return None
    is_shift = grids[0].is_like(WHOLE_NUMBERS.unsigned()) and grids[1].is_like(WHOLE_NUMBERS)
    return first.x if is_shift else None


@dataclass(frozen=True)
class Quantised:
    levels: Value
    grid: Grid

    @staticmethod
    def of(levels: Value, grid: Grid) -> Quantised:
        source = unsigned_source(levels)
        return Quantised(source, grid.unsigned()) if source else Quantised(levels, grid)

    def transposed(self, b: Site, order: list[int]) -> Quantised:
        axis = None if self.grid.axis is None else order.index(self.grid.axis)
        return Quantised(b.transpose(self.levels, order), replace(self.grid, axis=axis))


def activation(b: Site, x: Value) -> Quantised:
    """The bytes, with one scale, that a tensor is dequantised from. Exporters for TensorFlow put
    transposes and reshapes in between, and these are done on the bytes."""
    if move := x.made_by("Transpose", *RESHAPES):
        inner = activation(b, move.x)
        return replace(inner, levels=b.remake(move, inner.levels)[0])
    if (node := x.made_by("DequantizeLinear")) is None:
        raise Unknown(f"{x.name!r} is not dequantised")
    return Quantised.of(node.x, Grid.of_node(node))


def weight(b: Site, w: Value) -> Quantised:
    """The same for a constant, which may have a scale for each index of an axis."""
    if move := w.made_by("Transpose"):
        return weight(b, move.x).transposed(b, list(permutation(move)))
    if move := w.made_by(*RESHAPES):
        return _reshaped(b, weight(b, move.x), w.sizes)
    if (node := w.made_by("DequantizeLinear")) is None:
        raise Unknown(f"{w.name!r} is not dequantised")
    return Quantised(_constant_levels(b, node.x), Grid.of_node(node, by_axis=True))


def _constant_levels(b: Site, levels: Value) -> Value:
    """A model that was trained for quantisation keeps its weights as floats, and quantises them."""
    if levels.const is not None:
        return levels
    if (node := levels.made_by("QuantizeLinear")) is None or (floats := node.x.const) is None:
        raise Unknown("the weight is not constant")
    grid = Grid.of_node(node, by_axis=True)
    return b.const(Tensor.lazy(levels.dtype, floats.shape, lambda: grid.levels(floats.numpy())))


def _reshaped(b: Site, old: Quantised, sizes: list[int]) -> Quantised:
    axis, before = old.grid.axis, old.levels.sizes
    if axis is not None:
        place = math.prod(before[:axis]), before[axis]
        places = [(math.prod(sizes[:i]), size) for i, size in enumerate(sizes)]
        if place not in places:
            raise Unknown("the reshape splits the axis of the scales")
        axis = places.index(place)
    return Quantised(b.reshape(old.levels, sizes), replace(old.grid, axis=axis))


def constant(b: Site, x: Value) -> Array:
    """The numbers of a small constant, such as a bias, which may be quantised."""
    if (node := x.made_by("DequantizeLinear")) is None:
        return x.numpy()
    if node.x.dtype != "int32":
        quantised = weight(b, x)
        return quantised.grid.numbers(quantised.levels.numpy())
    levels, scale, zero = node.x.numpy(), node.input(1).numpy(), node.optional(2)
    if (zero and zero.numpy().any()) or node.arg("block_size", 0) or scale.dtype != "float32":
        raise Unknown("the integers have a zero point or blocks")
    if scale.size > 1 and not scale.shape == levels.shape == (scale.size,):
        raise Unknown("the scales do not fit the integers")
    return np.asarray(levels.astype("float32") * scale.ravel()).reshape(levels.shape)
