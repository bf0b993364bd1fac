"""Fourier transforms, windows and mel weights."""

from __future__ import annotations

from onnx_rewrite.probe.sketch import Sketch, generates


@generates("DFT", cases=20)
def dft(s: Sketch) -> None:
    inverse, halves, dtype = s.maybe(0, 1, 1), s.maybe(0, 1, 1), s.dtype(usual=0.8)
    shape = [s.dim(2, 6) for _ in range(s.between(2, 3))]
    parts = (2 if inverse else 1) if halves else s.between(1, 2)
    axis = s.maybe(s.between(0, len(shape) - 1), -2)
    x = s.input([*shape, parts], dtype, -1, 1)
    s.node(x, dft_length=s.maybe(3, 4, 8, 72), axis=axis, inverse=inverse, onesided=halves)


@generates("STFT", cases=8)
def stft(s: Sketch) -> None:
    length, halves = s.pick(4, 5, 8, 66), s.maybe(0, 1)
    parts = s.between(1, 2) if halves == 0 else 1
    x = s.input([s.dim(1, 2), length + s.dim(1, 9), parts], low=-0.3, high=0.3)
    window = s.weight([length]) if s.chance() else None
    given = length if window is None or s.chance() else None
    s.node(x, frame_step=s.between(1, 3), window=window, frame_length=given, onesided=halves)


@generates("HannWindow HammingWindow BlackmanWindow", cases=4)
def window(s: Sketch) -> None:
    x = s.input([s.dim(3, 9)])
    size = s.node(s.node(x, op="Shape"), s.const(0), op="Gather")
    s.node(x, s.node(size, periodic=s.maybe(0, 1)), op="Mul")


@generates("MelWeightMatrix", cases=4)
def mel_weights(s: Sketch) -> None:
    length, edges = s.pick(16, 400, 512), (s.pick(0.0, 20.0), s.pick(4000.0, 7600.0))
    weights = s.node(*map(s.const, (s.pick(4, 40, 80), length, 16000, *edges)))
    s.node(s.input([s.dim(), length // 2 + 1], low=0), weights, op="MatMul")
