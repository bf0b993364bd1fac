"""What many tests share."""

import os
import subprocess
import sys

import onnx

from onnx_rewrite.verify import examples, oracle

parse = examples.parse


def command(*words, **options):
    """Run the real command."""
    line = [sys.executable, "-m", "onnx_rewrite", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, check=False, **options)


def saved(folder, source, name="model.onnx"):
    onnx.save(parse(source), folder / name)
    return folder / name


def ops(model):
    return [node.op_type for node in model.graph.node if node.op_type != "Constant"]


def rules_fired(result):
    """But for the step that types the outputs, which most tests leave untyped."""
    return [step.rule for step in result.trace if step.rule != "declare-types"]


def assert_same_answers(original, rewritten, feeds=None):
    feeds = feeds or [examples.feeds_for(original, variant) for variant in (0, 1)]
    wants, _ = oracle.answers(original, feeds)
    gots, _ = oracle.answers(rewritten, feeds)
    assert [oracle.mismatch(*pair) for pair in zip(gots, wants, strict=True)] == [""] * len(feeds)


def optimises():
    """LLVM's optimiser takes most of a build, so only `--all` has it on."""
    return "ONNX_REWRITE_TEST_ALL" in os.environ


def assert_right_in_tvm(tvm, result, original, feeds=None, mode="vm", steps=0):
    """No blocker for this importer, and TVM on the result agrees with the original's answers."""
    assert [str(b) for b in result.blockers if tvm.importer in b.importers] == []
    feeds = feeds or [examples.feeds_for(original, variant) for variant in (0, 1)]
    wants, _ = oracle.answers(original, feeds)
    run = tvm.run(result.model.SerializeToString(), feeds, mode, optimise=optimises())
    assert (run.stage, run.cause) == ("", "")
    pairs = zip(run.outputs, wants, strict=True)
    assert [oracle.mismatch(*pair, steps=steps) for pair in pairs] == [""] * len(feeds)
