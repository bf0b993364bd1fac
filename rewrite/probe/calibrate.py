"""Make a target file for the TVM at hand, from what the probe finds in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from onnx_rewrite.engine.yamlfile import FORMAT_VERSION
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.probe.grading import Grader
from onnx_rewrite.probe.sketch import Case
from onnx_rewrite.targets.target import NAMED_TARGETS, Targets

_LEAST_CASES = 4  # that must pass before we list an op that the base target lacks


@dataclass
class Trial:
    node: Node
    supported: bool  # by the base target
    right: bool


def calibrate(grader: Grader, cases: Iterable[Case], status: Callable[[str], None]) -> str:
    """The text of a target file. Only cases of one node, run as they are, can blame an op."""
    base = grader.options.target
    base = grader.tvm.importer if base in NAMED_TARGETS else str(Path(base).absolute())
    options = replace(grader.options, rules=["place-constants"], target=base)
    stock = replace(grader, options=options, run_blocked=True)
    trials: dict[str, list[Trial]] = defaultdict(list)
    for case in cases:
        status(f"trying {case.name} as it is")
        nodes = [node for node in case.model.graph.node if node.op_type != "Constant"]
        mark = stock.grade(case).mark if len(nodes) == 1 else "skipped"
        if mark in ("pass", "missed", "silent", "false-alarm", "flagged"):
            graph = rewrite_model(case.model, stock.options_for(case)).model.graph
            node = next(node for node in graph if node.kind != "Constant")
            supported, right = mark in ("pass", "missed", "silent"), mark in ("pass", "false-alarm")
            trials[node.kind].append(Trial(node, supported, right))
    known = Targets.named(base)[0].data.ops
    entries: dict[str, Any] = {}
    for kind, tried in sorted(trials.items()):
        if kind in known and any(trial.supported and not trial.right for trial in tried):
            entries[kind] = _narrowed([trial for trial in tried if trial.supported])
        elif kind not in known and len(tried) >= _LEAST_CASES and all(t.right for t in tried):
            entries[kind] = _as_seen([trial.node for trial in tried])
    document = {
        "version": FORMAT_VERSION,
        "doc": f"Probed from {grader.tvm.importer} {grader.tvm.version}.",
        "extends": base,
        "without": [kind for kind, entry in entries.items() if entry is None],
        "ops": {kind: entry for kind, entry in entries.items() if entry is not None},
    }
    return yaml.safe_dump(document, sort_keys=False, width=100)


def _traits(node: Node) -> list[str]:
    """Conditions that hold for the node, the broadest first."""
    traits = [] if all(v.static for v in node.operands) else ["not all(static(v) for v in inputs)"]
    traits += [f"version == {node.version}", f"dtype(x) == {node.x.dtype!r}"] * bool(node.operands)
    plain = {k: v for k, v in node.attrs.items() if isinstance(v, int | float | str | list)}
    traits += [f"given(y, {name!r})" for name in node.attrs]
    traits += [f"{name} == {content!r}" for name, content in plain.items() if name != "lambda"]
    return [
        *traits,
        f"len(inputs) == {len(node.operands)}",
        f"rank(y) == {len(node.y.shape or ())}",
    ]


def _narrowed(trials: list[Trial]) -> dict[str, Any] | None:
    """Rule out the traits that only failures have. None where that cannot tell them apart."""
    harmless = {trait for trial in trials if trial.right for trait in _traits(trial.node)}
    failures = [_traits(trial.node) for trial in trials if not trial.right]
    needs = {}
    while failures and harmless:
        suspects = [trait for traits in failures for trait in traits if trait not in harmless]
        if not suspects:
            return None
        worst = max(suspects, key=suspects.count)
        needs[f"this TVM gets the op wrong where {worst}"] = f"not ({worst})"
        failures = [traits for traits in failures if worst not in traits]
    return {"needs": needs} if needs else None


def _as_seen(nodes: list[Node]) -> dict[str, Any]:
    """An entry that supports no more kinds of node than were seen to be right."""
    formals = nodes[0].schema.inputs[1:] if nodes[0].schema else []
    operands = {name: [node.operand(name) for node in nodes] for name in formals}
    fed = {
        name
        for name, seen in operands.items()
        if any(isinstance(v, Value) and not v.const for v in seen)
    }
    entry = {
        "since": min(node.version for node in nodes) or 1,
        "through": max(node.version for node in nodes) or 1,
        "dtypes": " ".join(sorted({node.x.dtype for node in nodes if node.operands})),
        "attrs": " ".join(sorted({name for node in nodes for name in node.attrs})),
        "const": " ".join(name for name in formals if name not in fed),
        "outputs": max(len(node.outputs) for node in nodes),
        "dynamic": any(not value.static for node in nodes for value in node.operands),
    }
    return {key: content for key, content in entry.items() if content}
