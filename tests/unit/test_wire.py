"""The wire reader and writer, held against onnx's own."""

import random

import numpy as np
import onnx
import pytest
from files_support import info, model_of
from fuzz.wire_reader import holds, seed_models
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from support import parse

from onnx_rewrite import RewriteError, rewrite
from onnx_rewrite.storage import external, wire
from onnx_rewrite.storage.load import load


@st.composite
def tensors(draw):
    dtype = np.dtype(draw(st.sampled_from(["float32", "float64", "float16", "int64", "uint8"])))
    # Around the size at which a tensor is left in the file, and where lengths gain a byte.
    nbytes = draw(st.sampled_from([0, 8, 1016, 1024, 1032, 16376, 16384, 70000]))
    values = np.random.default_rng(draw(st.integers(0, 9))).integers(
        0, 99, nbytes // dtype.itemsize
    )
    if draw(st.booleans()):
        return numpy_helper.from_array(values.astype(dtype))
    code = helper.np_dtype_to_tensor_dtype(dtype)
    return helper.make_tensor("", code, values.shape, values.astype(dtype))


@st.composite
def graphs(draw, name="g"):
    weights = draw(st.lists(tensors(), max_size=2))
    for i, weight in enumerate(weights):
        weight.name = f"{name}.w{i}"
    choices = [tensors(), st.lists(tensors(), min_size=1, max_size=2), st.just([1.5] * 300)]
    if len(name) < 3:
        choices += [graphs(f"{name}a"), graphs(f"{name}b").map(lambda graph: [graph])]
    reads = [weight.name for weight in weights]
    node = helper.make_node("Use", reads, [name], domain="local", what=draw(st.one_of(choices)))
    return helper.make_graph([node], name, [], [info(name, [1])], weights)


def arrays(model):
    found = map(numpy_helper.to_array, external.tensors_in(model))
    return [(array.dtype, array.shape, array.tobytes()) for array in found]


@settings(max_examples=60)
@given(graphs(), st.sampled_from(["never", "always"]), st.booleans())
def test_every_tensor_comes_through_as_onnx_reads_it(tmp_path_factory, graph, mode, backwards):
    folder = tmp_path_factory.mktemp("wire")
    model = model_of(graph.node, [], graph.output, graph.initializer)
    data = model.SerializeToString()
    if backwards:  # fields may come in any order; only the opsets repeat at the top
        fields = wire.fields(lambda at, count: data[at : at + count], 0, len(data))
        data = b"".join(data[f.start : f.end] for f in sorted(fields, key=lambda f: -f.number))
    (source := folder / "in.onnx").write_bytes(data)
    result = rewrite(source, rules=[], target="onnx")
    result.save(folder / "out.onnx", external_data=mode)
    assert arrays(onnx.load(folder / "out.onnx")) == arrays(onnx.load(source))
    if mode == "never":
        assert (folder / "out.onnx").read_bytes() == result.model.SerializeToString()
    left = external.tensors_in(load(source).proto)
    assert all(len(t.raw_data) + 4 * len(t.float_data) <= 1024 for t in left)


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 3])):
        edge = rng.randrange(min(len(data), 120))  # the middle is only weights
        at, change = rng.choice([edge, len(data) - 1 - edge]), rng.random()
        if change < 0.8:
            data[at] = rng.choice([0, 1, 2, 127, 255, data[at] ^ (1 << rng.randrange(8))])
        elif change < 0.9:
            data = data[: at + 1]
        else:
            data[at:at] = data[at : at + rng.randrange(1, 30)]
    return bytes(data)


@pytest.mark.parametrize("seed", range(3))
def test_damaged_bytes_are_read_as_protobuf_reads_them_or_refused(tmp_path, seed):
    rng = random.Random(seed)
    for model in seed_models():
        holds(model.SerializeToString(), tmp_path)
        for _ in range(40):
            holds(damaged(model.SerializeToString(), rng), tmp_path)


def test_a_weight_in_an_attribute_of_no_known_type_is_not_passed_on_as_a_token(tmp_path):
    model = list(seed_models())[1]
    model.graph.node[0].attribute[1].type = onnx.AttributeProto.TYPE_PROTO
    onnx.save(model, tmp_path / "in.onnx")
    with pytest.raises(RewriteError, match="belies its type"):
        rewrite(tmp_path / "in.onnx")


@pytest.mark.parametrize(
    "source",
    [
        """(float[1,2,5,5] x) => (y) {
            y = MaxPool<kernel_shape = [2, 2], strides = [2, 1], auto_pad = "SAME_LOWER">(x) }""",
        """(float[2,4] x, int64[2] i) => (y) {
            g = Gather<axis = 1>(x, i) y = LpNormalization<p = 1, axis = 1>(g) }""",
        """(float[n,3] x) => (y) <int64[2] s = {0, -1}> {
            h = Shape(x) e = Expand(x, h) y = Reshape(e, s) }""",
    ],
    ids=["pool", "gather", "shapes"],
)
def test_a_damaged_model_is_rewritten_or_refused_with_our_own_error(tmp_path, source):
    rng, data, outcomes = random.Random(0), parse(source).SerializeToString(), set()
    for _ in range(400):
        (tmp_path / "in.onnx").write_bytes(damaged(data, rng))
        try:
            result = rewrite(tmp_path / "in.onnx")
            outcomes.add(bool(result.model.SerializeToString() and result.trace.to_json()))
        except RewriteError:
            outcomes.add(False)
    assert outcomes == {True, False}
