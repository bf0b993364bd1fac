"""What a model holds beside its graph survives a rewrite, or goes in a traced step."""

import numpy as np
import onnx
import pytest
from files_support import layers, refusal, run, same_answer, write
from onnx import helper, numpy_helper
from support import parse, rules_fired

from onnx_rewrite import rewrite

# Fields 1000 to 1003: a number, bytes, and the two fixed widths.
UNKNOWN = b"\xc0\x3e\x07" b"\xca\x3e\x02hi" b"\xd1\x3e12345678" b"\xdd\x3e1234"  # fmt: skip
SCALED = """(float[2,2] x) => (float[2,2] y)
    <float[2,2] w = {1, 2, 3, 4}, float scale = {0.5}, float spare = {0.25}> { %s }"""
PLACES = {
    "model": lambda m: m,
    "opset": lambda m: m.opset_import[0],
    "graph": lambda m: m.graph,
    "node": lambda m: m.graph.node[-1],
    "attribute": lambda m: m.graph.node[-1].attribute[0],
    "weight": lambda m: m.graph.initializer[0],
    "input": lambda m: m.graph.input[0],
    "output": lambda m: m.graph.output[0],
}


def with_unknown_field(place):
    model = layers(1)
    model.graph.node[-1].op_type = "Gemm"
    model.graph.node[-1].attribute.append(helper.make_attribute("transB", 1))
    PLACES[place](model).MergeFromString(UNKNOWN)
    return model


@pytest.mark.parametrize("mode", ["always", "never"])
@pytest.mark.parametrize("place", PLACES)
def test_fields_that_onnx_does_not_know_are_kept(tmp_path, place, mode):
    source = write(with_unknown_field(place), tmp_path / "in.onnx")
    rewrite(source).save(out := tmp_path / "out.onnx", external_data=mode)
    assert out.read_bytes().count(UNKNOWN) == 1
    assert PLACES[place](onnx.load(out)).SerializeToString().endswith(UNKNOWN)
    assert same_answer(out, source)


def annotate(model, name, scale):
    annotation = model.graph.quantization_annotation.add(tensor_name=name)
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value=scale)


def weights(model):
    return {t.name: numpy_helper.to_array(t).tolist() for t in model.graph.initializer}


def test_an_annotation_keeps_its_scale_or_goes_with_its_value():
    model = parse(SCALED % "k = Mul(w, scale) same = Identity(x) y = MatMul(same, k)")
    annotate(model, "y", "scale")  # which folding leaves without a reader
    annotate(model, "same", "spare")
    result = rewrite(model)
    assert [a.tensor_name for a in result.model.graph.quantization_annotation] == ["y"]
    assert weights(result.model) == {"k": [[0.5, 1], [1.5, 2]], "scale": 0.5}
    assert "drop-stale-annotations" in rules_fired(result)
    assert len(model.graph.quantization_annotation) == 2
    again = rewrite(result.model)
    assert (again.trace, again.model) == ([], result.model)


def trainable(body, reads="y"):
    model = parse(SCALED % body)
    info = model.training_info.add()
    step = f"() => (float[2,2] new) {{ change = Mul({reads}, spare) new = Sub(w, change) }}"
    info.algorithm.CopyFrom(parse(step).graph)
    info.update_binding.add(key="w", value="new")
    return model


def test_training_info_stays_with_what_it_needs():
    model = trainable("same = Identity(x) y = MatMul(same, w)")
    result = rewrite(model).model
    assert result.training_info == model.training_info
    assert weights(result).keys() == {"w", "spare"}


@pytest.mark.parametrize(
    ("body", "reads", "why"),
    [
        ("k = Mul(w, scale) y = MatMul(x, k)", "y", "'w' is gone"),
        ("k = Neg(w) a = MatMul(x, w) y = Mul(a, k)", "y", "read 'w' are rewritten"),
        ("same = Identity(x) y = MatMul(same, w)", "same", "'same' is gone"),
    ],
)
def test_training_info_that_no_longer_fits_goes_and_the_user_is_told(tmp_path, body, reads, why):
    source, out = write(trainable(body, reads), tmp_path / "in.onnx"), tmp_path / "out.onnx"
    assert why in run(source, out).out.partition("Assumed")[2]
    assert not onnx.load(out).training_info
    assert rewrite(out).trace == []


@pytest.mark.parametrize("suffix", [".json", ".onnxjson", ".pbtxt", ".textproto", ".prototxt"])
def test_out_is_in_the_format_that_onnx_takes_its_name_for(tmp_path, suffix):
    source = write(layers(), tmp_path / "in.onnx", "in.data")
    out, again = tmp_path / f"out{suffix}", tmp_path / f"again{suffix}"
    assert run(source, out).code == run(out, again).code == 0
    assert same_answer(onnx.load(out), layers())
    assert again.read_bytes() == out.read_bytes()


def test_text_that_would_lose_a_field_is_not_written(tmp_path):
    source = write(with_unknown_field("node"), tmp_path / "in.onnx")
    assert "JSON would lose" in refusal(source, tmp_path / "out.json")
    assert list(tmp_path.iterdir()) == [source]


def test_a_binary_model_under_a_text_name_is_still_read(tmp_path):
    assert same_answer(rewrite(write(layers(), tmp_path / "old.json")).model, layers())


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.json", '{"colour": 1}'), ("a.json", "[" * 9999), ("a.json", "7"), ("a.pbtxt", "layer {}")],
)
def test_other_text_is_refused_in_a_line(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert "is not an ONNX model in" in refusal(tmp_path / name, tmp_path / "out.onnx")


def test_infinities_in_text(tmp_path):
    model = parse("(float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 0.1>(x) }")
    model.graph.node[0].attribute[0].f = np.inf
    rewrite(model, target="onnx").save(tmp_path / "out.json")
    assert onnx.load(tmp_path / "out.json").graph.node[0].attribute[0].f == np.inf
