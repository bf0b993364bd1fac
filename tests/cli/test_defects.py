"""`onnx-rewrite defects`, and the examples of the built-in defects."""

from pathlib import Path

import pytest

NOT_A_DEFECT = """version: 1
extends: {}
defects:
  made-up: {{ops: Neg, reason: it is negative, unless: false, example: '{}'}}
"""


def test_each_built_in_defect_is_why_its_example_is_illegal(cli):
    ran = cli("defects", "--test")
    assert ran.code == 0, ran.out


def test_a_defect_is_listed_with_the_releases_and_the_device_that_have_it(cli):
    lines = {line.split()[0]: line for line in cli("defects").out.splitlines()}
    assert " 0.25 0.26 0.27 " in lines["relax/same-padding"]
    assert " 0.25 0.26  " in lines["relax/negative-indices"]
    assert " 0.25  " in lines["relax/pad-wrap"]
    assert any(" 0.27 on cuda " in line for line in lines.values())


def test_defects_are_chosen_by_id_or_by_op(cli):
    assert "relay/softmax-old-axis" in cli("defects", "Softmax").out
    assert "GatherElements<axis = 1>" in cli("defects", "negative-indices").out
    unknown = cli("defects", "negative-indexes")
    assert unknown.code == 2
    assert "negative-indices" in unknown.err


def test_an_example_that_lacks_its_defect_fails(cli):
    example = "(float[2] x) => (y) { y = Abs(x) }"
    Path("mine.yaml").write_text(NOT_A_DEFECT.format("relax", example))
    ran = cli("defects", "made-up", "--target", "mine.yaml", "--test")
    assert ran.code == 1
    assert "does not have this defect" in ran.out


@pytest.mark.slow
def test_a_real_defect_shows_in_tvm_and_a_made_up_one_does_not(cli, tvm):
    example = "(float[2] x) => (y) { y = Neg(x) }"
    Path("mine.yaml").write_text(NOT_A_DEFECT.format(tvm.importer, example))
    flags = ["--target", "mine.yaml", "--tvm-python", tvm.python]
    ran = cli("defects", "made-up", "shrink-negative-threshold", *flags)
    assert ran.code == 1
    assert "shrink-negative-threshold is wrong" in ran.out
    assert "made-up: TVM gets the example right" in ran.out
