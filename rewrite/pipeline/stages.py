"""The order of a rewrite: requests, the stages of the rules, and then the blockers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.base.records import Blocker, Step
from onnx_rewrite.engine import rulesets
from onnx_rewrite.engine.driver import Declined, Driver, Progress
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.graph import equal_dims, internal_errors, validity
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.model import Model
from onnx_rewrite.pipeline import bounds, repairs, surgery
from onnx_rewrite.pipeline.attachments import Attachments
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.targets import blockers
from onnx_rewrite.targets.target import Targets

INTERFACE_SETS = ("random-as-inputs", "tensor-outputs")
_MOST_ROUNDS = 6


@dataclass
class Outcome:
    model: Model
    steps: list[Step]
    blockers: list[Blocker]


def run(
    model: Model,
    options: Options,
    rules: Sequence[Rule],
    targets: Targets,
    progress: Progress | None = None,
    declined: Declined | None = None,
) -> Outcome:
    """Rewrite the model in place. With no rules, this judges it as it stands."""
    editor = Editor(model)
    driver = Driver(editor, rules, targets, progress, declined)

    def run_model_passes(stage: str) -> None:
        for rule in rules:
            if rule.run and rule.stage == stage:
                with internal_errors.reported(rule.name):
                    rule.run(editor, rule, targets)

    repairs.trace_reading(editor)
    attachments = Attachments(model)
    with _naming_settings(options):
        surgery.pin(editor, options)
        bounds.refuse_pins_over(model, options.bounds)
    new_outputs = surgery.cut(editor, options.outputs) if options.outputs else []
    equal_dims.join_twin_axes(model)
    run_model_passes("prepare")
    unchecked = bounds.impose(editor, options.bounds, with_checks=bool(rules) and bool(targets))
    if options.append_softmax:
        driver.run(None)
        surgery.append_softmax(editor, options.append_softmax)
    driver.run("convert")
    if options.shapes or options.dims:
        with _naming_settings(options):
            _refuse_contradiction(model)
    driver.run("simplify")
    run_model_passes("tidy")
    tidied = len(editor.steps)
    driver.run("legalise")  # apart, so that no pattern is hardened before it is fused
    driver.run("harden")
    if len(editor.steps) > tidied:
        run_model_passes("tidy")
        driver.run("harden")
    bounds.check(editor, unchecked)
    run_model_passes("guard")
    driver.run("harden")
    driver.relearn_dims()
    for _ in range(_MOST_ROUNDS):  # merged weights and far edits can give the rules more to do
        driver.run("cut")
        if len(editor.steps) == tidied:
            break
        run_model_passes("tidy")
        driver.judge_anew()
        tidied = len(editor.steps)
    attachments.settle(editor)
    run_model_passes("finish")
    repairs.trace_writing(editor)
    if any(
        not rule.run for rule in rules
    ):  # without them, no function is inlined to tell the types of its results
        surgery.refuse_untyped(model, new_outputs)
    found = blockers.find(model, targets, driver.defects, driver.refusals)
    return Outcome(model, editor.steps, found)


def as_requested(model: Model, options: Options, rewritten: Model | None = None) -> Model:
    """The original with its types inferred, and with the interface that the user asked for, so
    that it can be run beside the `rewritten` model. New inputs are declared as in that one."""
    asked = {spec for spec in rulesets.split(options.rules) if isinstance(spec, str)}
    rules = [
        rule
        for name in INTERFACE_SETS
        for rule in rulesets.select(name)
        if asked & {name, rule.name} and rule.name not in options.skip
    ]
    own = {value.name for value in model.graph.inputs}
    run(model, options, rules, Targets.named("onnx"))
    new = {v.name: v for v in rewritten.graph.inputs if v.name not in own} if rewritten else {}
    for value in (value for value in model.graph.inputs if value.name in new):
        value.info, value.shape = new[value.name].info, new[value.name].shape
    return model


@contextmanager
def _naming_settings(options: Options) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        if not options.pins_from:
            raise
        raise UsageError(f"{options.pins_from}: {error}") from None


def _refuse_contradiction(model: Model) -> None:
    for node in model.graph:
        if node.error and not validity.attribute_problem(node):
            raise UsageError(
                f"the given shapes contradict the model at {node.kind} {node.label!r}: {node.error}"
            )
