"""Every built-in rule's examples, against onnxruntime and against both real importers."""

import pytest
from conftest import ROOT
from support import assert_right_in_tvm

from onnx_rewrite import Result
from onnx_rewrite.engine import rulesets
from onnx_rewrite.graph import schema
from onnx_rewrite.report import op_support, reference
from onnx_rewrite.targets import targetfile
from onnx_rewrite.targets.target import NAMED_TARGETS
from onnx_rewrite.verify import examples, oracle

RULES = list(rulesets.built_in_rules().values())
EXAMPLES = [example for rule in RULES for example in examples.of(rule)]
FIRING = [example for example in EXAMPLES if example.fires]
FIRING = [example for example in FIRING if example.target != "relax-cuda"]  # see test_cuda.py
FIRING = [e for e in FIRING if e.target != "relax-fast"]  # see test_fast_kernels.py


def name(example):
    return f"{example.rule.name}-{'fires' if example.fires else 'stays'}-{example.number}"


def test_every_rule_has_a_doc_and_an_example():
    no_text_syntax = {"densify-weights"}  # see test_files.py
    assert [rule.name for rule in RULES if not rule.doc] == []
    assert {rule.name for rule in RULES if not rule.fires} == no_text_syntax


@pytest.mark.parametrize("example", EXAMPLES, ids=name)
def test_in_onnxruntime(example):
    assert examples.check(example) == ""


@pytest.mark.parametrize(
    ("example", "importer"),
    [(e, importer) for e in FIRING for importer in NAMED_TARGETS[e.target]],
    ids=lambda item: item if isinstance(item, str) else name(item),
)
@pytest.mark.sampled(one_in=12)
def test_in_tvm(example, importer, request):
    tvm, original = request.getfixturevalue(importer), example.model()
    result = Result(example.rewrite(original))
    blockers = [blocker for blocker in result.blockers if tvm.importer in blocker.importers]
    if blockers and tvm.importer == "relay":  # it takes few dynamic models, and has to say so
        assert all("pin" in blocker.hint for blocker in blockers)
        return
    if example.rule.exactness == "requested":  # it has another interface; see test_interface_sets
        original = result.model
    try:
        oracle.answers(original, [examples.feeds_for(original)])
    except oracle.NoAnswer:  # a custom op, which only the rule gives a meaning
        original = result.model
    rounds = any(step.exactness != "exact" for step in result.trace)
    assert_right_in_tvm(tvm, result, original, steps=int(rounds))


@pytest.mark.parametrize("module", ["reference", "op_support"])
def test_the_generated_pages_are_fresh(module):
    if schema.newest_opsets()[""] != targetfile.built_in("relax").opset:
        pytest.skip("the pages are made with the onnx that the targets were probed with")
    is_ops = module == "op_support"
    fresh = {"ops.md": op_support.page()} if is_ops else reference.pages(reference.built_in())
    stale = [name for name, page in fresh.items() if (ROOT / "docs" / name).read_text() != page]
    assert not stale, f"run python -m onnx_rewrite.report.{module}"
