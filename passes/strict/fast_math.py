"""`fast-math`: the user keeps the native ops, with their corners."""

from __future__ import annotations

from onnx_rewrite.base import text
from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.rule import Rule, model_pass
from onnx_rewrite.graph.editor import Editor


@model_pass(
    "finish",
    "requested",
    waives=("nonfinite", "rounding"),
    fires=["(float[2] x) => (y) { y = Relu(x) }"],
    stays=["(float[2] x) => (y) { y = Neg(x) }"],
)
def allow_fast_math(editor: Editor, rule: Rule, targets: Legality) -> None:
    """Leave the ops in which TVM drops NaN or infinity, adds float16 up in float16, or rounds a tie
    the other way. The step says which they are."""
    ops: dict[str, dict[str, None]] = {}
    for node in editor.model.graph.walk():
        for defect in targets.corners(node, with_waived=True):
            if defect.kind in rule.waives:
                ops.setdefault(defect.reason, {})[node.kind] = None
    for reason, kinds in ops.items():
        editor.log(rule, f"in {text.listing(kinds)}, {reason}")
