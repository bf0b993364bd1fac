"""The targets against the real TVMs, on a seeded sample of the probe."""

import pytest
from support import command, optimises

from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.probe import grading, neighbours, sketch, sweep
from onnx_rewrite.targets import targetfile

SAMPLE = sweep.plan(sample=120)


@pytest.mark.parametrize(("kind", "seed"), SAMPLE, ids=[f"{kind}#{seed}" for kind, seed in SAMPLE])
@pytest.mark.sampled(one_in=12)
def test_a_case_is_right_or_blocked(tvm, kind, seed):
    case = sweep.draw(kind, seed)
    grade = grading.Grader(tvm, optimise=optimises()).grade(
        neighbours.surround(case) if seed % 2 else case
    )
    assert grade.mark not in grading.FAILING, grade.cause


@pytest.mark.parametrize(
    ("kind", "seed"),
    [("Cosh", 700), ("PRelu", 706), ("Pow", 501), ("DeformConv", 501), ("OneHot", 2)],
)
@pytest.mark.slow
def test_what_the_other_importers_lowering_would_hide_is_right_too(tvm, kind, seed):
    grade = grading.Grader(tvm, Options(target=tvm.importer)).grade(sketch.draw(kind, seed))
    assert grade.mark not in grading.FAILING, grade.cause


@pytest.mark.slow
def test_neighbours_show_a_defect_that_the_op_alone_does_not(relay, tmp_path):
    flags = ["ArgMax#6", "--tvm-python", relay.python, "--target", tmp_path / "trusting.yaml"]
    flags[-1].write_text("extends: relay\nwithout: ArgMax\nops: {ArgMax: {dynamic: true}}")
    assert command("probe", *flags).returncode == 0
    assert "silent: wrong" in command("probe", *flags, "--neighbours").stdout


@pytest.mark.parametrize("importer", targetfile.IMPORTERS)
def test_every_op_that_a_target_supports_has_a_generator(importer):
    assert set(targetfile.built_in(importer).ops) <= set(sketch.GENERATORS)


@pytest.mark.slow
def test_the_probe_catches_a_wrong_target_and_writes_a_right_one(relax, tmp_path):
    wrong, right = tmp_path / "wrong.yaml", tmp_path / "right.yaml"
    wrong.write_text(
        "extends: relax\nwithout: Tanh\nops: {IsInf: {attrs: detect_negative detect_positive}}"
    )
    flags = ["--tvm-python", relax.python, "--target", wrong, "--cases", "8", "--quick"]
    caught = command("probe", "IsInf", *flags)
    assert caught.returncode == 1
    assert "silent: wrong" in caught.stdout
    assert command("probe", "IsInf", "Tanh", *flags, "--write-target", right).returncode == 0
    assert "Tanh" in targetfile.read(right).ops
