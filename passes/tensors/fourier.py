"""Fourier transforms as matrix products, and the constants of signal processing."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.infer.signal import frames_of, transform_of
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.indices import along, taps
from onnx_rewrite.passes.parts.precision import real_dtype
from onnx_rewrite.passes.parts.shaping import pad

_LONGEST_WHOLE = 64  # a longer transform is split into two of about the square root of its length
_LONGEST_STORED = 256  # the matrix of a longer one is computed in the model
_LONGEST = 1 << 13  # of a transform that cannot be split: its matrix has the square of that
_LARGEST_CONSTANT = 1 << 24  # elements


class _Complex(NamedTuple):
    real: Value
    imaginary: Value | None


def _roots(b: Site, rows: Dim, columns: Dim, length: Dim, sign: int, dtype: str) -> list[Value]:
    """The real and imaginary parts of exp(sign * 2 pi i * row * column / length)."""
    if isinstance(length, int) and isinstance(rows, int) and isinstance(columns, int):
        if rows * columns > _LONGEST**2:
            raise Unknown(f"a transform of length {length} needs too large a matrix")
        if rows * columns <= _LONGEST_STORED**2:
            angles = np.outer(np.arange(rows), np.arange(columns)) % length * (2 * np.pi / length)
            parts = np.cos(angles), sign * np.sin(angles)
            return [b.const(part.round(15), dtype) for part in parts]
    turns = along(b, b.ramp(rows), 0, 2) * b.ramp(columns)
    angle = b.cast(turns - turns / length * length, "float64") * (2 * math.pi) / length
    # onnxruntime has no Cos of float64.
    return [b.cast(b.Sin(each), dtype) for each in (angle + math.pi / 2, angle * sign)]


def _times(b: Site, op: str, x: _Complex, cos: Value, sin: Value) -> _Complex:
    real, imaginary = b.op(op, x.real, cos), b.op(op, x.real, sin)
    if x.imaginary is None:
        return _Complex(real, imaginary)
    return _Complex(real - b.op(op, x.imaginary, sin), imaginary + b.op(op, x.imaginary, cos))


def _regrouped(b: Site, x: _Complex, outer: int, inner: int) -> _Complex:
    """Each run of [outer, inner] elements transposed, as [runs, inner, outer]."""
    runs = dims.product(x.real.dims) // (outer * inner)
    real, imaginary = (p and b.transpose(b.reshape(p, [runs, outer, inner]), [0, 2, 1]) for p in x)
    assert real
    return _Complex(real, imaginary)


def _reshaped(b: Site, x: _Complex, shape: list[Dim]) -> _Complex:
    return _Complex(b.reshape(x.real, shape), x.imaginary and b.reshape(x.imaginary, shape))


def _transform(b: Site, x: _Complex, sign: int, count: Dim) -> _Complex:
    """The first `count` frequencies along the last axis."""
    *others, length = x.real.dims
    dtype, factor = x.real.dtype, 1
    if isinstance(length, int) and length > _LONGEST_WHOLE:
        factor = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    if factor == 1 or not isinstance(length, int):
        x = _reshaped(b, x, [dims.product(others), length])
        x = _times(b, "MatMul", x, *_roots(b, length, count, length, sign, dtype))
        return _reshaped(b, x, [*others, count])
    rest = length // factor  # Cooley and Tukey's split
    x = _transform(b, _regrouped(b, x, factor, rest), sign, factor)
    x = _times(b, "Mul", x, *_roots(b, rest, factor, length, sign, dtype))
    x = _transform(b, _regrouped(b, x, rest, factor), sign, rest)
    x = _reshaped(b, _regrouped(b, x, factor, rest), [*others, length])
    return _fitted(b, x, count)


def _fitted(b: Site, x: _Complex, length: Dim) -> _Complex:
    """Cut, or padded with zeros, along the last axis."""
    widths = {x.real.rank - 1: (0, length - x.real.dims[-1])}
    return _Complex(pad(b, x.real, widths), x.imaginary and pad(b, x.imaginary, widths))


def _parts(b: Site, x: Value) -> _Complex:
    x = b.cast(x, real_dtype(x))
    real, *imaginary = (b.Gather(x, part, axis=x.rank - 1) for part in range(x.size(-1)))
    return _Complex(real, imaginary[0] if imaginary else None)


def _joined(b: Site, x: _Complex) -> Value:
    parts = [b.Unsqueeze(part, [part.rank]) for part in x if part]
    return b.Concat(*parts, axis=x.real.rank) if len(parts) > 1 else parts[0]


@node_pass(
    "DFT",
    "legalise",
    "close",
    fires=[
        "(float[1,5,2] x) => (y) { y = DFT<inverse = 1>(x) }",
        "(float[1,128,1] x) => (y) { y = DFT<onesided = 1>(x) }",
    ],
)
def dft_by_matmul(b: Site, node: Node) -> Value:
    """Relax has no DFT, and Relay's is wrong but for powers of two. Multiply by the matrix of the
    transform, or by several small ones for a long transform."""
    (axis, length), rank = transform_of(node), node.x.rank
    inverse, halves = node.arg("inverse"), node.arg("onesided")
    order = [*(i for i in range(rank - 1) if i != axis), axis, rank - 1]
    x = _parts(b, b.transpose(node.x, order))
    if inverse and halves:
        # The missing half mirrors the given one, and doubles its real part but at the two ends.
        x, places = _fitted(b, x, length // 2 + 1), b.ramp(length // 2 + 1)
        twice = b.cast((places > 0) & (places * 2 < length), x.real.dtype) + 1
        x = _Complex(x.real * twice, x.imaginary and x.imaginary * twice)
    count = length // 2 + 1 if halves and not inverse else length
    x = _transform(b, _fitted(b, x, length), 1 if inverse else -1, count)
    y = _joined(b, _Complex(x.real, None) if inverse and halves else x)
    y = b.transpose(y / length if inverse else y, np.argsort(order).tolist())
    return b.cast(y, node.x.dtype)


@node_pass(
    "STFT",
    "legalise",
    "close",
    fires=["(float[1,9,1] x, float[4] w) => (y) <int64 step = {2}> { y = STFT(x, step, w) }"],
)
def stft_by_matmul(b: Site, node: Node) -> Value:
    """Neither importer has STFT. Gather the frames, and transform them as for DFT."""
    count, step, length = frames_of(node)
    if not isinstance(step, int) or not isinstance(length, int):
        raise Unknown("the frames have a dynamic step or length")
    signal = node.x if node.x.rank == 3 else b.Unsqueeze(node.x, [2])
    x = _parts(b, b.Gather(signal, taps(b, count, step, length), axis=1))
    if window := node.optional(2):
        window = b.cast(window, x.real.dtype)
        x = _Complex(x.real * window, x.imaginary and x.imaginary * window)
    x = _transform(b, x, -1, length // 2 + 1 if node.arg("onesided") else length)
    return b.cast(_joined(b, x), node.x.dtype)


@node_pass(
    "MelWeightMatrix",
    "legalise",
    "close",
    fires=[
        "(float[1,257] x) => (y) <int64 m = {40}, int64 n = {512}, int64 rate = {16000}, "
        "float low = {0}, float high = {8000}> "
        "{ w = MelWeightMatrix(m, n, rate, low, high) y = MatMul(x, w) }",
    ],
)
def compute_mel_weights(b: Site, node: Node) -> Value:
    """Neither importer has MelWeightMatrix, so store its result, though that is the larger."""
    bands, length, rate, low, high = (each.numpy().item() for each in node.operands)
    if min(bands, length, rate) <= 0 or bands * length > _LARGEST_CONSTANT:
        raise Unknown("the matrix is empty or too large to store")
    low, high = (2595 * np.log10(1 + hertz / 700) for hertz in (low, high))
    mels = low + np.arange(bands + 2) * ((high - low) / (bands + 2))
    edges = np.floor((length + 1) * 700 * (10 ** (mels / 2595) - 1) / rate)
    start, peak, end = edges[:-2], edges[1:-1], edges[2:]
    rows = np.arange(length // 2 + 1)[:, None]
    rising = (rows - start) / np.maximum(peak - start, 1)
    falling = (end - rows) / np.maximum(end - peak, 1)
    weights = np.where(rows == peak, 1, np.where(rows < peak, rising, falling).clip(0))
    return b.const(weights, dtypes.NAMES[node.arg("output_datatype")])
