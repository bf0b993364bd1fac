"""Run a rule's examples: it must fire where it says, keep the values, and stay off the rest."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from onnx_rewrite.base.errors import RewriteError
from onnx_rewrite.engine import rulesets
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.graph import dtypes, schema
from onnx_rewrite.graph.model import Node, Unknown
from onnx_rewrite.graph.protos import ModelProto
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.storage.syntax import parse_text
from onnx_rewrite.verify import oracle
from onnx_rewrite.verify.noise import quantises

DEFAULT_OPSET = 18
_SHORT = re.compile(r"\s*(?:target [\w.-]+\s*)?(?:opset (\d+)\s*)?(\(.*)", re.DOTALL)


@dataclass
class Example:
    rule: Rule
    source: str
    fires: bool
    number: int

    def __str__(self) -> str:
        return f"{self.rule.name}, {'fires' if self.fires else 'stays'} example {self.number}"

    @property
    def target(self) -> str:
        named = re.match(r"\s*target ([\w.-]+)", self.source)
        return named[1] if named else "tvm"

    def model(self) -> ModelProto:
        return parse(self.source, "the example")

    def rewrite(self, model: ModelProto, reasons: list[Unknown] | None = None) -> Record:
        """With the rule ahead of the default rules, as `--rules default,FILE` has it."""

        def declined(rule: Rule, _: Node, reason: Unknown) -> None:
            if reasons is not None and rule is self.rule:
                reasons.append(reason)

        is_default = self.rule in rulesets.select("default")
        rules = "default" if is_default else [self.rule, "default"]
        return rewrite_model(model, Options(rules=rules, target=self.target), declined=declined)


def of(rule: Rule) -> list[Example]:
    kinds = ((True, rule.fires), (False, rule.stays))
    return [
        Example(rule, text, fires, i) for fires, all_ in kinds for i, text in enumerate(all_, 1)
    ]


def parse(source: str, name: str = "the text") -> ModelProto:
    """A whole model in ONNX's text syntax, or just `[opset N] (inputs) => (outputs) { ... }`."""
    short = _SHORT.fullmatch(source)
    if short is None:
        return parse_text(source.encode(), name)
    opset = int(short[1] or DEFAULT_OPSET)
    head = f'<ir_version: {schema.ir_version_for(opset)}, opset_import: ["" : {opset}]>'
    model = parse_text(f"{head} example {short[2]}".encode(), name)
    for domain in sorted({node.domain for node in model.graph.node} - {""}):
        model.opset_import.add(domain=domain, version=schema.newest_opsets().get(domain, 1))
    return model


def feeds_for(model: ModelProto, variant: int = 0) -> dict[str, Array]:
    """Seeded inputs. Integers are 0 to 2, and each variant has other sizes for the dynamic dims."""
    rng, feeds = np.random.default_rng(variant), {}
    weights = {tensor.name for tensor in model.graph.initializer}
    for info in (info for info in model.graph.input if info.name not in weights):
        described = info.type.tensor_type
        shape = [d.dim_value if d.dim_value > 0 else 3 + 2 * variant for d in described.shape.dim]
        dtype = np.dtype(dtypes.NAMES[described.elem_type])
        if dtype.kind == "f":
            feeds[info.name] = np.asarray(rng.normal(size=shape), dtype)
        else:
            feeds[info.name] = np.asarray(
                rng.integers(0, 2 if dtype.kind == "b" else 3, shape), dtype
            )
    return feeds


def check(example: Example) -> str:
    """What is wrong; empty if nothing is."""
    reasons: list[Unknown] = []
    try:
        model = example.model()
        record = example.rewrite(model, reasons)
    except RewriteError as error:
        return str(error)
    name = example.rule.name  # a rule may do no more than have the opset raised
    fired = any(step.rule == name or step.note.endswith(f"for {name}") for step in record.trace)
    if fired != example.fires:
        why = f": {reasons[-1]}" if reasons else ": no node of its op is left for it"
        return "the rule fired" if fired else f"the rule did not fire{why}"
    return _compare(example, model, record) if example.fires else ""


def steps_allowed(record: Record) -> int:
    """By how much an integer may be off: rounding can tip a quantised value to the next step."""
    is_inexact = any(step.exactness != "exact" for step in record.trace)
    return int(is_inexact and any(map(quantises, record.loaded.read().graph.walk())))


def _compare(example: Example, model: ModelProto, record: Record) -> str:
    is_requested = example.rule.exactness == "requested"  # so it may have other inputs
    feeds = [feeds_for(record.proto if is_requested else model, variant) for variant in (0, 1)]
    try:
        gots, _ = oracle.answers(record.proto, feeds)
    except oracle.NoAnswer as refusal:
        is_foreign = any(node.schema is None for node in record.model.graph.walk())
        return "" if is_foreign else f"the result does not run: {refusal}"
    if is_requested:
        return ""
    try:
        wants, _ = oracle.answers(model, feeds)
    except oracle.NoAnswer as refusal:
        # Nothing says what a custom op computes, so there is nothing to compare with.
        is_foreign = any(node.domain not in schema.newest_opsets() for node in model.graph.node)
        is_known = all(node.domain in ("", "com.microsoft") for node in model.graph.node)
        return "" if is_foreign and not is_known else f"the example does not run: {refusal}"
    exact = all(step.exactness == "exact" for step in record.trace)
    steps = steps_allowed(record)
    problems = (oracle.mismatch(*pair, exact, steps) for pair in zip(gots, wants, strict=True))
    return next(filter(None, problems), "")
