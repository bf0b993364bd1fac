"""Read the element types that the importers lack, in the graph, so that weights stay small."""

from __future__ import annotations

import math

import numpy as np

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.model import Unknown, Value
from onnx_rewrite.graph.tensor import Array, Tensor

# The bits of the mantissa, the exponent of the smallest normal number, and the largest number.
_NO_FRACTION = 1.5 * 2**23
_SMALL_FLOATS = {
    "float8e4m3fn": (3, -6, 448.0),
    "float8e4m3fnuz": (3, -7, 240.0),
    "float8e5m2": (2, -14, 57344.0),
    "float8e5m2fnuz": (2, -15, 57344.0),
    "float6e2m3": (3, 0, 7.5),
    "float6e3m2": (2, -2, 28.0),
    "float4e2m1": (1, 0, 6.0),
}


def code_table(bits: int) -> Array:
    """For each byte, the unsigned codes that it holds, the lowest first."""
    return np.asarray((np.arange(256)[:, None] >> np.arange(0, 8, bits)) & ((1 << bits) - 1))


def look_up(b: Builder, table: Array, codes: Value) -> Value:
    """The float32 rows of the table for these bytes. The Cast keeps a weight from being folded."""
    return b.Gather(table.astype(np.float32), b.cast(codes, "int32"))


def unpack(b: Builder, packed: Value, bits: int) -> Value:
    """The codes in the bytes of the last axis, as float32."""
    if bits == 8:
        return b.cast(packed, "float32")
    codes = look_up(b, code_table(bits), packed)
    return b.reshape(codes, [*packed.dims[:-1], packed.dims[-1] * (8 // bits)])


def as_float(b: Builder, x: Value) -> Value:
    """The numbers in `x` as float32. One of a type that the importers lack must be constant."""
    if x.dtype in dtypes.PLAIN:
        return b.cast(x, "float32")
    weight = x.const
    if weight is None:
        raise Unknown(f"{x.name!r} is {x.dtype or 'of an unknown type'}, and is not constant")
    bits = dtypes.BITS[x.dtype]
    if weight.size <= 1 or x.dtype == "bfloat16":
        return b.const(weight.numpy(), "float32")
    if bits == 6:
        return _six_bit_floats(b, weight)
    if not 0 < bits <= 8:
        raise Unknown(f"{x.name!r} is {x.dtype}")
    per_byte = 8 // bits
    table = Tensor(x.dtype, (256, per_byte), bytes(range(256))).numpy()
    numbers = look_up(b, table, b.const(Tensor("uint8", (weight.nbytes,), weight.source)))
    if weight.size % per_byte:
        numbers = b.slice(b.reshape(numbers, [weight.nbytes * per_byte]), 0, 0, weight.size)
    return b.reshape(numbers, weight.shape)


def _six_bit_floats(b: Builder, weight: Tensor) -> Value:
    """These straddle bytes, so each gets a byte of its own."""

    def codes() -> Array:
        stream = np.unpackbits(np.frombuffer(weight.tobytes(), np.uint8), bitorder="little")
        rows = stream[: weight.size * 6].reshape(-1, 6)
        return np.packbits(rows, axis=1, bitorder="little").reshape(weight.shape)

    every_code = np.unpackbits(np.arange(64, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    packed = np.packbits(every_code[:, :6], bitorder="little").tobytes()
    table = Tensor(weight.dtype, (64,), packed).numpy()
    return look_up(b, table, b.const(Tensor.lazy("uint8", weight.shape, codes)))


def nearest(
    b: Builder, x: Value, zero_point: Value | None, dtype: str, by_adding: bool = False
) -> Value:
    """The number of that type that is nearest to `x + zero_point`, saturated, as float32.

    `by_adding` rounds without Round: a float32 near 1.5 * 2^23 has no fraction, and what is too
    large for that to work saturates anyway.
    """
    if "int" in dtype:
        whole = (x + _NO_FRACTION) + -_NO_FRACTION if by_adding else b.Round(x)
        whole = whole if zero_point is None else whole + zero_point
        return b.Clip(whole, *map(float, dtypes.int_range(dtype)))
    if dtype not in _SMALL_FLOATS:
        raise Unknown(f"nothing is quantised to {dtype or 'an unknown type'}")
    mantissa, least, largest = _SMALL_FLOATS[dtype]
    x = b.Clip(x if zero_point is None else x + zero_point, -largest, largest)
    # Where Log errs, x is next to a power of two, to which either step rounds it.
    exponent = b.Floor(b.Log(b.Clip(b.Abs(x), 2.0**least, largest)) / math.log(2))
    step = b.Pow(b.const(2.0), b.Clip(exponent, float(least), 16.0) - mantissa)
    return b.Round(x / step) * step
