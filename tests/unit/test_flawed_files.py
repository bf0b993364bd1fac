"""What ONNX's checker rejects is repaired in a traced step, or named."""

import onnx
import pytest
from files_support import run
from flawed_models import BASE, FLAWS
from support import assert_same_answers, parse

from onnx_rewrite import ModelError, rewrite

NAMED = {
    "axis_out_of_range": "'axis' must be in",
    "cast_to_no_dtype": "does not specify a valid type",
    "constant_with_two_values": "several values",
    "flag_that_is_neither_0_nor_1": "0 or 1",
    "input_without_a_type": "cannot be fed",
    "ir_version_of_the_future": "IR version 99 is newer",
    "list_of_the_wrong_length": "dilations",
    "nameless_input": "has no name",
    "node_without_an_op": "names no op",
    "operand_of_a_dtype_that_the_op_lacks": "does not take int32",
    "operands_of_two_dtypes": "float32 and int64",
    "output_of_another_dtype": "declared as int64",
    "repeated_attribute": "'alpha' twice",
    "repeated_input": "defined twice",
    "string_weight_that_is_an_output": "does not support string",
    "unknown_attribute": "colour",
    "variadic_operand_left_out": "lacks its input 2",
}


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def stored(name, folder):
    (path := folder / "model.onnx").write_bytes(FLAWS[name]().SerializeToString())
    return path


@pytest.mark.parametrize("name", [name for name in FLAWS if name not in NAMED])
def test_it_is_repaired_in_a_traced_step_and_stays_so(name):
    model = FLAWS[name]()
    before = model.SerializeToString()
    result = rewrite(model)
    assert (result.blockers, is_valid(result.model)) == ([], True)
    assert result.trace or is_valid(model)
    assert model.SerializeToString() == before
    again = rewrite(result.model)
    assert (again.trace, again.model) == ([], result.model)


@pytest.mark.parametrize("name", NAMED)
def test_or_its_cause_is_named(name, tmp_path):
    _, out, err = run(stored(name, tmp_path), tmp_path / "out.onnx")
    assert NAMED[name] in out + err


@pytest.mark.parametrize(
    "name",
    [
        "unsorted_nodes",
        "older_opset_imported_first",
        "whole_number_for_a_float",
        "attribute_with_two_values",
        "weight_with_its_data_twice",
        "weight_named_by_a_space",
    ],
)
def test_a_repair_keeps_the_meaning(name):
    model = FLAWS[name]()
    if name == "weight_with_its_data_twice":  # whose raw data onnxruntime reads
        assert_same_answers(model, rewrite(model).model)
    else:
        assert_same_answers(parse(BASE), rewrite(model).model)


def test_no_metadata_is_lost_to_a_repeated_key():
    entries = rewrite(FLAWS["repeated_metadata_key"]()).model.metadata_props
    assert {entry.key: entry.value for entry in entries} == {"author_": "a", "author": "b"}


def test_a_fix_chooses_a_meaning_only_when_that_is_accepted(tmp_path):
    path = stored("newer_opset_imported_first", tmp_path)
    before = path.read_bytes()
    code, out, _ = run("check", "--fix", path)
    assert (code, "--accept resolve-ambiguity" in out, path.read_bytes()) == (1, True, before)
    assert "assumed: " in run("check", "--fix", path, "--accept=resolve-ambiguity").out
    assert run("check", path).code == 0
    assert_same_answers(onnx.load_from_string(before), onnx.load(path))


def test_an_unread_custom_op_goes_only_on_request():
    model = parse("(float[2] x) => (float[2] y) { seen = acme.Print(x) y = Relu(x) }")
    (blocker,) = rewrite(model).blockers
    assert "--rules default,prune" in blocker.hint
    assert rewrite(model, rules="default,prune").blockers == []


def test_a_refusal_is_an_error_of_the_model():
    with pytest.raises(ModelError, match="twice, with different values"):
        rewrite(FLAWS["repeated_attribute"]())
