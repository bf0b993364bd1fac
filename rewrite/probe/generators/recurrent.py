"""LSTM, GRU and RNN."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.probe.sketch import Sketch, generates

# With the number of parameters of each.
_ACTIVATIONS = {
    "Sigmoid": 0, "Tanh": 0, "Relu": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1, "Elu": 1,
    "ThresholdedRelu": 1, "HardSigmoid": 2, "Affine": 2, "ScaledTanh": 2,
}  # fmt: skip


def _activations(s: Sketch, count: int) -> dict[str, Any]:
    names = [s.pick(*_ACTIVATIONS) for _ in range(count)]
    found: dict[str, Any] = {"activations": names}
    for index, name in enumerate(("alpha", "beta")):
        takers = [each for each in names if _ACTIVATIONS[each] > index or s.op == "RNN"]
        found[f"activation_{name}"] = [s.pick(0.25, 0.5, 0.75) for _ in takers] or None
    return found


@generates("LSTM GRU RNN", cases=20)
def layer(s: Sketch) -> None:
    gates, activations = {"LSTM": (4, 3), "GRU": (3, 2), "RNN": (1, 1)}[s.op]
    steps, batch = (s.dim(1, 3), 2) if s.chance(0.3) else (s.between(1, 3), s.dim(1, 3))
    features, hidden = s.between(1, 3), s.between(1, 3)
    direction = s.pick(None, "forward", "reverse", "bidirectional")
    ways = 2 if direction == "bidirectional" else 1
    operands: dict[str, Any] = {"direction": direction, "hidden_size": hidden}
    if s.chance(0.7):
        operands["B"] = s.weight([ways, 2 * gates * hidden])
    for name in ("initial_h", "initial_c")[: 1 + (s.op == "LSTM")]:
        operands[name] = s.input([ways, batch, hidden], high=1) if s.chance(0.6) else None
    if s.chance(0.25):
        operands["sequence_lens"] = s.input([batch], "int32", 0, steps)
    if s.op == "LSTM" and s.chance(0.3):
        operands["P"] = s.weight([ways, 3 * hidden])
    if s.chance(0.3):
        operands |= _activations(s, ways * activations)
    s.node(
        s.input([steps, batch, features]),
        s.weight([ways, gates * hidden, features]),
        s.weight([ways, gates * hidden, hidden]),
        outputs=s.between(1, 2 + (s.op == "LSTM")),
        clip=0.5 if s.chance(0.2) else None,
        input_forget=1 if s.chance(0.2) else None,
        linear_before_reset=s.maybe(0, 1, 1),
        **operands,
    )
