"""One step of an LSTM, a GRU or an RNN, as onnxruntime computes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.shaping import split, unstack


class _Activation(NamedTuple):
    build: Callable[..., Value]
    # Of alpha and beta, as far as it takes them; None where runtimes disagree.
    defaults: tuple[float | None, ...] = ()


_ACTIVATIONS = {
    "sigmoid": _Activation(lambda b, x: b.Sigmoid(x)),
    "tanh": _Activation(lambda b, x: b.Tanh(x)),
    "relu": _Activation(lambda b, x: b.Relu(x)),
    "softsign": _Activation(lambda b, x: b.Softsign(x)),
    "softplus": _Activation(lambda b, x: b.Softplus(x)),
    "leakyrelu": _Activation(lambda b, x, alpha: b.LeakyRelu(x, alpha=alpha), (0.01,)),
    "elu": _Activation(lambda b, x, alpha: b.Elu(x, alpha=alpha), (1.0,)),
    "thresholdedrelu": _Activation(lambda b, x, alpha: b.Where(x > alpha, x, 0), (None,)),
    "hardsigmoid": _Activation(lambda b, x, p, q: b.HardSigmoid(x, alpha=p, beta=q), (0.2, 0.5)),
    "affine": _Activation(lambda b, x, p, q: x * p + q, (None, None)),
    "scaledtanh": _Activation(lambda b, x, p, q: b.Tanh(x * q) * p, (None, None)),
}
_USUAL = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
_GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
Bound = tuple[_Activation, list[Any]]
Rounding = Callable[[Builder, Value], Value]  # of h, before it is multiplied


def _activations(node: Node, directions: int) -> list[Bound]:
    """Those of all directions, each with its alpha and beta."""
    usual = _USUAL[node.op] * directions
    names = [name.lower() for name in node.attrs.get("activations") or usual][: len(usual)]
    if len(names) != len(usual) or not set(names) <= _ACTIVATIONS.keys():
        raise Unknown("its activations are too few, or not ONNX's")
    given = [list(node.attrs.get(f"activation_{name}", ())) for name in ("alpha", "beta")]
    found = []
    for name in names:
        activation = _ACTIVATIONS[name]
        pairs = zip(given, activation.defaults, strict=False)
        numbers = [listed.pop(0) if listed else default for listed, default in pairs]
        if None in numbers:
            raise Unknown(f"runtimes disagree on the alpha and beta of its {name}")
        found.append((activation, numbers))
    return found


class Cell:
    """One direction of a layer. A state is [h], or [h, c]; all tensors are [batch, features]."""

    def __init__(
        self, b: Builder, node: Node, direction: int, rounding: Rounding | None = None
    ) -> None:
        def own(name: str) -> Value | None:
            whole = node.operand(name)
            return whole and unstack(b, whole, 0)[direction]

        self._rounding = rounding
        self.node, count = node, len(_USUAL[node.op])
        self.hidden = hidden = node.input(2).size(2)
        self.width = _GATES[node.op] * hidden
        self.activations = _activations(node, node.input(1).size(0))[direction * count :]
        self.weights, self.recurrence = (unstack(b, node.input(i), 0)[direction] for i in (1, 2))
        bias, peepholes = own("B"), own("P")
        self.peepholes = split(b, peepholes, 0, [hidden] * 3) if peepholes else [None] * 3
        self.bias: Value | None = None
        self.late_bias: Value | None = None  # added to the state's share, ahead of the reset
        if bias:
            self.bias, self.late_bias = split(b, bias, 0, [self.width] * 2)
        self.resets_late = bool(node.arg("linear_before_reset", 0))
        if self.bias and self.late_bias and not self.resets_late:
            self.bias, self.late_bias = self.bias + self.late_bias, None
        if node.op == "GRU" and not self.resets_late:
            self.recurrence, self.candidate = split(b, self.recurrence, 0, [2 * hidden, hidden])

    def project(self, b: Builder, x: Value) -> Value:
        """What the input adds to the gates. It does not depend on the state."""
        return _linear(b, x, self.weights, self.bias)

    def step(self, b: Builder, projected: Value, state: Sequence[Value]) -> list[Value]:
        h = self._rounding(b, state[0]) if self._rounding else state[0]
        recurrent = _linear(b, h, self.recurrence, self.late_bias)
        if self.node.op == "LSTM":
            return self._lstm(b, projected + recurrent, state[1])
        if self.node.op == "GRU":
            return [self._gru(b, projected, recurrent, state[0])]
        return [self._gate(b, 0, projected + recurrent)]

    def _activate(self, b: Builder, index: int, x: Value) -> Value:
        activation, numbers = self.activations[index]
        return activation.build(b, x, *numbers)

    def _gate(self, b: Builder, index: int, x: Value) -> Value:
        clip = self.node.attrs.get("clip")
        return self._activate(b, index, x if clip is None else b.Clip(x, -clip, clip))

    def _lstm(self, b: Builder, gates: Value, cell: Value) -> list[Value]:
        *sums, candidate = split(b, gates, 1, [self.hidden] * 4)  # input, output, forget

        def gate(index: int, seen: Value) -> Value:
            peephole = self.peepholes[index]
            return self._gate(b, 0, sums[index] + peephole * seen if peephole else sums[index])

        admit = gate(0, cell)
        keep = 1 - admit if self.node.arg("input_forget") else gate(2, cell)
        cell = keep * cell + admit * self._gate(b, 1, candidate)
        return [gate(1, cell) * self._activate(b, 2, cell), cell]

    def _gru(self, b: Builder, projected: Value, recurrent: Value, h: Value) -> Value:
        sizes = [2 * self.hidden, self.hidden]
        gates, candidate = split(b, projected, 1, sizes)
        more, late = split(b, recurrent, 1, sizes) if self.resets_late else (recurrent, None)
        keep, reset = split(b, self._gate(b, 0, gates + more), 1, [self.hidden] * 2)
        remembered = reset * late if late else _linear(b, reset * h, self.candidate, None)
        return (1 - keep) * self._gate(b, 1, candidate + remembered) + keep * h


def _linear(b: Builder, x: Value, weights: Value, bias: Value | None) -> Value:
    # Not a MatMul, for each of which Relay would keep a transposed copy of the weights.
    product = b.Gemm(x, weights, transB=1)
    return product + bias if bias else product
