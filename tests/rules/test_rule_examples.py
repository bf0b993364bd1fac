"""Every built-in rule's examples, against onnxruntime and against both real importers."""

import functools
from contextlib import suppress
from typing import NamedTuple

import pytest
from conftest import ROOT
from support import optimises

from onnx_rewrite.engine import rulesets
from onnx_rewrite.graph import schema
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.probe import sharing
from onnx_rewrite.report import op_support, reference
from onnx_rewrite.targets import targetfile
from onnx_rewrite.targets.target import NAMED_TARGETS
from onnx_rewrite.verify import examples, oracle

RULES = list(rulesets.built_in_rules().values())
EXAMPLES = [example for rule in RULES for example in examples.of(rule)]
FIRING = [example for example in EXAMPLES if example.fires]
FIRING = [example for example in FIRING if example.target != "relax-cuda"]  # see test_cuda.py
FIRING = [e for e in FIRING if e.target != "relax-fast"]  # see test_fast_kernels.py
BATCH = 120


def name(example):
    return f"{example.rule.name}-{'fires' if example.fires else 'stays'}-{example.number}"


def test_every_rule_has_a_doc_and_an_example():
    no_text_syntax = {"densify-weights"}  # see test_files.py
    assert [rule.name for rule in RULES if not rule.doc] == []
    assert {rule.name for rule in RULES if not rule.fires} == no_text_syntax


@pytest.mark.parametrize("example", EXAMPLES, ids=name)
def test_in_onnxruntime(example):
    assert examples.check(example) == ""


class Trial(NamedTuple):
    record: Record
    blockers: list
    feeds: list
    wants: list


def prepare(example, importer):
    original = example.model()
    record = example.rewrite(original)
    if blockers := [blocker for blocker in record.blockers if importer in blocker.importers]:
        return Trial(record, blockers, [], [])
    # A requested rule gives another interface, and only its rule gives a custom op a meaning.
    for model in [original, record.proto][example.rule.exactness == "requested" :]:
        feeds = [examples.feeds_for(model, variant) for variant in (0, 1)]
        with suppress(oracle.NoAnswer):
            return Trial(record, [], feeds, oracle.answers(model, feeds)[0])
    raise AssertionError(f"nothing runs {example}")


def differences(trial, outputs):
    steps = examples.steps_allowed(trial.record)
    pairs = zip(outputs, trial.wants, strict=True)
    return [found for pair in pairs if (found := oracle.mismatch(*pair, steps=steps))]


@functools.cache
def right_in_shared_builds(session, tvm, batch):
    """The names of those that are, among the examples of the batch that were chosen to run."""
    trials = {}
    for item in session.items:
        given = item.callspec.params if item.originalname == "test_in_tvm" else {}
        if (given.get("importer"), given.get("batch")) == (tvm.importer, batch):
            with suppress(Exception):  # its own test says why
                if not (trial := prepare(given["example"], tvm.importer)).blockers:
                    trials[name(given["example"])] = trial
    parts = [(trial.record.proto, trial.feeds) for trial in trials.values()]
    ran = sharing.run_together(parts, functools.partial(tvm.run, optimise=optimises()))
    return {
        label
        for index, (label, trial) in enumerate(trials.items())
        if index in ran and not differences(trial, ran[index])
    }


def in_batches(importer):
    """Each goes to one worker, which builds its examples together."""
    chosen = [example for example in FIRING if importer in NAMED_TARGETS[example.target]]
    for index, example in enumerate(chosen):
        group = pytest.mark.xdist_group(f"{importer}-examples-{index // BATCH}")
        yield pytest.param(
            example, importer, index // BATCH, id=f"{name(example)}-{importer}", marks=group
        )


@pytest.mark.parametrize(
    ("example", "importer", "batch"), [*in_batches("relax"), *in_batches("relay")]
)
def test_in_tvm(example, importer, batch, request):
    tvm = request.getfixturevalue(importer)
    if name(example) in right_in_shared_builds(request.session, tvm, batch):
        return
    trial = prepare(example, importer)
    if importer == "relay" and trial.blockers and all("pin" in b.hint for b in trial.blockers):
        pytest.skip("Relay takes few dynamic models, and the blocker says to pin this one")
    assert list(map(str, trial.blockers)) == []
    run = tvm.run(trial.record.proto.SerializeToString(), trial.feeds, optimise=optimises())
    assert (run.stage, run.cause) == ("", "")
    assert differences(trial, run.outputs) == []


@pytest.mark.parametrize("module", ["reference", "op_support"])
def test_the_generated_pages_are_fresh(module):
    if schema.newest_opsets()[""] != targetfile.built_in("relax").opset:
        pytest.skip("the pages are made with the onnx that the targets were probed with")
    is_ops = module == "op_support"
    fresh = {"ops.md": op_support.page()} if is_ops else reference.pages(reference.built_in())
    stale = [name for name, page in fresh.items() if (ROOT / "docs" / name).read_text() != page]
    assert not stale, f"run python -m onnx_rewrite.report.{module}"
