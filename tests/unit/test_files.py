"""Models as people have them: read right, or refused in one line that names the cause."""

import gzip
import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from files_support import (
    answer,
    info,
    layers,
    model_of,
    move_out,
    point,
    refusal,
    run,
    same_answer,
    snapshot,
    write,
)
from onnx import TensorProto, helper, numpy_helper
from support import assert_right_in_tvm, assert_same_answers, command, parse, rules_fired

from onnx_rewrite import ModelError, SaveError, UsageError, rewrite
from onnx_rewrite.graph.reader import read_model
from onnx_rewrite.graph.runtime import session
from onnx_rewrite.pipeline.options import parse_shape

LFS_POINTER = (
    b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"ab" * 32 + b"\nsize 9\n"
)


@pytest.mark.parametrize(
    "location", [None, "model.onnx.data", "weights/data.bin", "{name}", "poids é 模型.bin"]
)
def test_weights_are_found_and_the_output_stands_alone(tmp_path, location):
    model = layers(70)  # more files than are held open
    source, out = write(model, tmp_path / "in/model.onnx", location), tmp_path / "out.onnx"
    assert run(source, out).code == 0
    source.parent.rename(tmp_path / "gone")
    assert (tmp_path / "out.onnx.data").exists() == bool(location)
    onnx.checker.check_model(out)
    assert same_answer(out, model)


@pytest.mark.parametrize(("mode", "files"), [("always", 2), ("never", 1)])
@pytest.mark.parametrize("location", [None, "data"])
def test_external_data_goes_where_it_is_told(tmp_path, mode, files, location):
    source = write(layers(), tmp_path / "in/model.onnx", location)
    written = rewrite(source, external_data=mode).save(tmp_path / "out.onnx")
    assert len(written) == files
    assert same_answer(written[0], layers())


def test_a_location_written_on_windows_is_found(tmp_path):
    source = write(layers(1), tmp_path / "model.onnx", "weights/data")
    source.write_bytes(source.read_bytes().replace(b"weights/data", b"weights\\data"))
    assert same_answer(rewrite(source).model, layers(1))


def test_data_dir_finds_weights_elsewhere(tmp_path):
    source = write(layers(), tmp_path / "a/model.onnx", "data").rename(tmp_path / "model.onnx")
    assert "--data-dir" in refusal(source, tmp_path / "out.onnx")
    unloaded = onnx.load(source, load_external_data=False)
    with pytest.raises(ModelError, match="data_dir"):
        rewrite(unloaded)
    for model in (source, unloaded):
        assert same_answer(rewrite(model, data_dir=tmp_path / "a").model, layers())


@pytest.mark.parametrize(
    "location", ["../data", "a/../../data", "..\\data", "C:\\data", "ABSOLUTE"]
)
def test_a_location_outside_the_folder_is_refused(tmp_path, location):
    model = layers(1)
    (tmp_path / "data").write_bytes(model.graph.initializer[0].raw_data)
    point(model.graph.initializer[0], location.replace("ABSOLUTE", str(tmp_path / "data")), 0, 4096)
    source = write(model, tmp_path / "in/model.onnx")
    assert "outside the model's folder" in refusal(source, tmp_path / "out.onnx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(bytes(100), "cut short"), (LFS_POINTER, "git lfs pull"), (None, "No such")],
)
def test_a_bad_data_file_is_named(tmp_path, content, cause):
    source, data = write(layers(), tmp_path / "model.onnx", "my.data"), tmp_path / "my.data"
    data.unlink() if content is None else data.write_bytes(content)
    message = refusal(source, tmp_path / "out.onnx")
    assert "my.data" in message
    assert cause in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (layers().SerializeToString()[:5000], "cut short"),
        (layers().SerializeToString().replace(b"dead", b"d\xe9ad"), "not UTF-8"),
        (LFS_POINTER, "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n<html>", "web page"),
        (b"PK\x03\x04" + bytes(40), "zip"),
        (pickle.dumps({"weight": [1.0]}), "pickle"),
        (gzip.compress(layers().SerializeToString(), mtime=0), "gzip"),
        (b"\x1c\0\0\0TFL3" + bytes(40), "TFLite"),
        (b"\x14\0\0\0ORTM" + bytes(40), ".ort"),
        (b"GGUF\x03\0\0\0" + bytes(40), "GGUF"),
        (
            b'\x38\0\0\0\0\0\0\0{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}  \0\0\0\0',
            "safetensors",
        ),
        (b"\x0a\x14\x0a\x05input\x12\x0bPlaceholder", "TensorFlow GraphDef"),
        (b"\x08\x01\x12\x09\x0a\x07\x22\x05serve", "TensorFlow SavedModel"),
        (b'<ir_version: 8, opset_import: ["" : 18]> g () => () {}', "name it .onnxtxt"),
        (b'{"irVersion": "8"}', "JSON"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_what_is_no_model_is_named_for_what_it_is(tmp_path, content, cause):
    (tmp_path / "m.onnx").write_bytes(content)
    message = refusal(tmp_path / "m.onnx", tmp_path / "out.onnx")
    assert cause in message.replace(str(tmp_path), "")
    assert list(snapshot(tmp_path)) == ["m.onnx"]


def test_a_folder_or_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (link := tmp_path / "link").symlink_to(pipe)
    source = write(layers(), tmp_path / "model.onnx")
    assert "folder" in refusal(tmp_path, tmp_path / "out.onnx")
    assert "folder" in refusal(source, tmp_path)
    assert "does not exist" in refusal(source, tmp_path / "nowhere/out.onnx")
    assert "too long" in refusal(source, tmp_path / ("n" * 300))
    for pair in ((pipe, tmp_path / "out.onnx"), (source, pipe), (source, link)):
        assert "not a regular file" in refusal(*pair)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("a = Neg(y) y = Relu(a)", "cycle"),
        ("y = Add(x, nowhere)", "'nowhere', which nothing defines"),
        ("y = Neg(x) y = Relu(x)", "'y' is defined twice"),
        ("a = Neg(x)", "nothing defines the output 'y'"),
        ("y = Add(x)", "cannot take 1 inputs"),
        ("y = Where(x, , x)", "lacks the input 'X'"),
        ("y = Cast(x)", "lacks the attribute 'to'"),
        ('y = Softmax<axis = "last">(x)', "'axis' with the wrong type"),
    ],
)
def test_an_invalid_graph_is_refused(body, cause):
    with pytest.raises(ModelError, match=cause):
        rewrite(parse(f"(float[2] x) => (y) {{ {body} }}"))


def test_unsorted_nodes_come_out_sorted():
    model = parse("""(float[2] x, bool c) => (float[2] y) { a = Neg(x) b = Tanh(a)
        y = If(c) <then_branch = t () => (float[2] q) { p = Relu(b) q = Exp(p) },
                   else_branch = e () => (float[2] r) { r = Abs(a) }> }""")
    shuffled = onnx.ModelProto.FromString(model.SerializeToString())
    shuffled.graph.node[2].attribute[0].g.node.reverse()
    shuffled.graph.node.reverse()
    result = rewrite(shuffled, target="onnx").model
    onnx.checker.check_model(result)
    assert_same_answers(model, result)


def test_a_name_in_a_branch_never_clashes_with_one_around_it():
    model = parse("""(float[2] x, bool c) => (float[2] y) {
        h = If(c) <then_branch = t () => (float[2] k) { k = Relu(x) },
                   else_branch = e () => (float[2] r) { r = Abs(x) }>
        k = Constant<value = float[2] {1, 2}>() k_1 = Neg(h) y = Add(k_1, k) }""")
    result = rewrite(model, target="onnx").model
    onnx.checker.check_model(result)
    feeds = {"x": np.float32([-3, 4]), "c": np.array(True)}
    assert session(result.SerializeToString()).run(None, feeds)[0].tolist() == [1, -2]


def test_a_foreign_node_without_outputs_stays():
    model = layers(1)
    model.graph.node.append(helper.make_node("Print", ["x"], [], domain="local"))
    result = rewrite(model)
    assert [(n.op_type, any(n.output)) for n in result.model.graph.node][-1] == ("Print", False)
    assert [blocker.op for blocker in result.blockers] == ["local.Print"]


def sparse_model(coordinates):
    dense = np.zeros((32, 32), np.float32)
    dense.flat[::3] = np.random.default_rng(0).random(342) + 1
    places = np.argwhere(dense) if coordinates else np.flatnonzero(dense)
    values = numpy_helper.from_array(dense[dense != 0], "w0")
    model = layers(1)
    del model.graph.initializer[:]
    weight = helper.make_sparse_tensor(values, numpy_helper.from_array(places), dense.shape)
    model.graph.sparse_initializer.append(weight)
    return model, dense


@pytest.mark.parametrize("coordinates", [False, True])
def test_densify_weights_keeps_the_values(coordinates):
    model, dense = sparse_model(coordinates)
    result = rewrite(model)
    assert "densify-weights" in rules_fired(result)
    assert not result.model.graph.sparse_initializer
    assert np.array_equal(numpy_helper.to_array(result.model.graph.initializer[0]), dense)
    weight = next(iter(read_model(model).graph.initializers)).const
    assert b"".join(weight.chunks(7)) == dense.tobytes()


def test_a_densified_weight_is_right_in_tvm(tvm):
    model, _ = sparse_model(False)
    x = np.ones((1, 32), np.float32)
    assert_right_in_tvm(tvm, rewrite(model), model, [{"x": x}])


def test_a_sparse_weight_that_stays_is_a_blocker_and_takes_its_data_along(tmp_path):
    model, _ = sparse_model(False)
    assert [b.op for b in rewrite(model, skip="densify-weights").blockers] == ["weight"]
    want = answer(model)
    move_out(model.graph.sparse_initializer[0].values, tmp_path, "values")
    result = rewrite(write(model, tmp_path / "model.onnx"), target="onnx").model
    assert len(result.graph.sparse_initializer) == 1
    assert np.array_equal(answer(result), want)


def test_sparse_coordinates_are_checked_axis_by_axis():
    model, _ = sparse_model(True)
    indices = model.graph.sparse_initializer[0].indices
    indices.raw_data = np.int64([0, 40]).tobytes() + indices.raw_data[16:]
    with pytest.raises(ModelError, match="indices do not fit"):
        rewrite(model)


@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "float16", "int64", "uint32", "int8", "bool"]
)
@pytest.mark.parametrize("size", [0, 3, 3000])
def test_weights_in_typed_fields_keep_their_bytes(tmp_path, dtype, size):
    values = np.random.default_rng(0).integers(-100, 100, size).astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    node = helper.make_node("Use", ["x", "w"], ["y"], domain="local")
    weight = helper.make_tensor("w", code, [size], values)
    source = write(
        model_of([node], [info("x", [1])], [info("y", [1])], [weight]), tmp_path / "m.onnx"
    )
    assert rewrite(source).model.graph.initializer[0].raw_data == values.tobytes()


def test_packed_weights_stay_packed(tmp_path):
    packed = np.random.default_rng(0).bytes(2049)
    weight = TensorProto(name="w", data_type=TensorProto.INT4, dims=[4097], raw_data=packed)
    node = helper.make_node("Use", ["x", "w"], ["y"], domain="local")
    source = write(
        model_of([node], [info("x", [1])], [info("y", [1])], [weight]), tmp_path / "m.onnx"
    )
    rewrite(source).save(source)
    assert list(onnx.load(source).graph.initializer) == [weight]


def test_a_weight_in_a_function_is_read_from_its_data_file(tmp_path):
    weight = layers(1).graph.initializer[0]
    move_out(weight, tmp_path, "data")
    body = [
        helper.make_node("Constant", [], ["w"], value=weight),
        helper.make_node("MatMul", ["p", "w"], ["q"]),
    ]
    function = helper.make_function("local", "F", ["p"], ["q"], body, [helper.make_opsetid("", 17)])
    call = helper.make_node("F", ["x"], ["y"], domain="local")
    model = model_of([call], [info("x", [1, 32])], [info("y", [1, 32])], functions=[function])
    source = write(model, tmp_path / "model.onnx")
    for skip in ((), "inline-functions"):
        assert same_answer(rewrite(source, skip=skip).model, layers(1))


TEXT = """<ir_version: 8, opset_import: ["" : 17]>  # from the paper
g (float[2] x) => (float[2] y) { dead = Neg(x) y = Relu(x) }
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_models_are_read_and_written(tmp_path, encoding):
    (source := tmp_path / "m.onnxtxt").write_text(TEXT, encoding, newline="\r\n")
    assert run(source, source).code == 0
    assert "# from the paper" in source.read_text()
    assert [n.op_type for n in onnx.parser.parse_model(source.read_text()).graph.node] == ["Max"]


def test_text_that_would_lose_something_is_not_written(tmp_path):
    model = layers(1, 2)
    model.graph.node[1].doc_string = "The text syntax has no place for this."
    with pytest.raises(SaveError, match="would lose"):
        rewrite(model).save(tmp_path / "out.onnxtxt")


def test_a_mistake_in_a_text_model_has_its_line(tmp_path):
    (source := tmp_path / "m.onnxtxt").write_text(TEXT.replace("=>", "->"))
    assert "line: 2" in refusal(source, tmp_path / "out.onnx")


@pytest.mark.parametrize("name", ["x", "input:0", "a=b"])
@pytest.mark.parametrize(
    "dims",
    ["=1,3,224", "=1x3x224", "=[1, 3, 224]", "=(1, 3, 224,)", "=1 3 224", "=1 X 3 \u00d7 224"],
)
def test_shapes_as_people_type_them(name, dims):
    assert parse_shape(name + dims) == (name, (1, 3, 224))
    if "=" not in name:
        assert parse_shape(f"{name}:{dims[1:]}") == (name, (1, 3, 224))


@pytest.mark.parametrize("typed", ["x", "=1", "x=1,,3", "x=1.5", "x=batch,3", "x=-2", "x=1x"])
def test_a_malformed_shape_is_refused(typed):
    with pytest.raises(UsageError):
        parse_shape(typed)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--shape=X=1,32", "did you mean 'x'"),
        ("--shape=x=1,33", "contradicts"),
        ("--outputs=h", "did you mean 'h1'"),
        ("--skip=fuse-softmx", "did you mean 'fuse-softmax'"),
        ("--rules=defualt", "did you mean 'default'"),
    ],
)
def test_an_unknown_name_gets_the_nearest(tmp_path, flag, cause):
    assert cause in refusal(write(layers(), tmp_path / "m.onnx"), tmp_path / "out.onnx", flag)


def test_the_bytes_do_not_depend_on_the_hash_seed(tmp_path):
    model = parse("""(float[n,m,4] x, float[?,?] z) => (y, u, v) <int64[1] a = {2}> {
        e = Exp(x) s = ReduceSum(e, a) d = Div(e, s) c = one.MySoftmax(d) k = two.Other(z)
        h = Shape(x) r = Reshape(c, h) y = Expand(r, h) u = Mish(z) v = three.Last(k) }""")
    del model.opset_import[1:]
    source, results = write(model, tmp_path / "model.onnx"), []
    for seed in "012":
        (folder := tmp_path / seed).mkdir()
        words = source, "out.onnx", "--trace", "trace.json"
        done = command(*words, cwd=folder, env=os.environ | {"PYTHONHASHSEED": seed})
        results.append((done.stdout, snapshot(folder)))
    assert list(results[0][1]) == ["out.onnx", "trace.json"]
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("words", [["--help"], ["--version"], ["check", "--help"]])
def test_help_imports_neither_onnx_nor_numpy(words):
    line = [sys.executable, "-X", "importtime", "-m", "onnx_rewrite", *words]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {
        row.rpartition("|")[2].strip().partition(".")[0] for row in done.stderr.splitlines()
    }
    assert "argparse" in imported
    assert not imported & {"onnx", "numpy"}
