"""Seeded inputs, the user's files, and the comparison of outputs."""

import numpy as np
import pytest
from support import parse

from onnx_rewrite import UsageError
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.storage.load import load
from onnx_rewrite.verify import inputs
from onnx_rewrite.verify.compare import Tolerance, compare
from onnx_rewrite.verify.run import as_requested


def typed(source):
    return as_requested(load(parse(source)), Options())


def test_indices_stay_in_their_table_and_masks_are_0_and_1():
    model = typed("""(int64[b,n] ids, int64[b,n] attention_mask, float[50,2] table) => (y, z) {
        narrow = Cast<to = 6>(ids) y = Gather(table, narrow) z = Neg(attention_mask) }""")
    for feeds in inputs.seeded(model):
        assert feeds["ids"].min() >= 0 and 4 < feeds["ids"].max() < 50
        assert set(feeds["attention_mask"].flat) == {0, 1}
        assert feeds["attention_mask"][:, 0].all()


def test_each_dynamic_dim_takes_two_sizes_and_the_seed_is_fixed():
    model = typed("(float[b,3,?,w] x) => (y) { y = Relu(x) }")
    first, second = (feeds["x"] for feeds in inputs.seeded(model))
    assert [a == b for a, b in zip(first.shape, second.shape, strict=True)] == [0, 1, 0, 0]
    assert np.array_equal(inputs.seeded(model)[1]["x"], second)


@pytest.mark.parametrize("total", ["past_seq + seq", "total_seq"])
def test_a_dim_that_is_named_as_a_sum_is_one(total):
    proto = parse("(float[b,seq] x, float[b,past_seq] p, float[b,all] t) => (y) { y = Neg(x) }")
    proto.graph.input[2].type.tensor_type.shape.dim[1].dim_param = total
    for feeds in inputs.seeded(as_requested(load(proto), Options())):
        assert feeds["t"].shape[1] == feeds["x"].shape[1] + feeds["p"].shape[1]


def test_flags_lengths_and_special_numbers():
    model = typed("""(float[b,n] x, int64[b] lengths, bool flag, int64 rate) => (y)
        <int64 usual = {16000}> { y = Equal(rate, usual) }""")
    first, second = inputs.seeded(model)
    assert (first["flag"], second["flag"], first["rate"]) == (True, False, 16000)
    assert set(second["lengths"]) == {second["x"].shape[1]}


@pytest.mark.parametrize("key", ["x", "in:x", "arr_0"])
def test_inputs_from_a_file_take_the_dtype_of_the_model(tmp_path, key):
    np.savez(tmp_path / "in.npz", **{key: np.ones((4, 2))})
    feeds = inputs.from_file(tmp_path / "in.npz", typed("(float[n,2] x) => (y) { y = Neg(x) }"))
    assert (feeds["x"].dtype, feeds["x"].shape) == (np.float32, (4, 2))


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"z": np.ones(2)}, "no array for the input 'x'; it has 'z'"),
        ({"x": np.ones(3)}, r"is \[3\]; the model takes \[2\]"),
        ({"x": np.array([0.5, 1])}, "is float64; the model takes int64"),
        ({"x": np.array([{}, {}])}, "pickled"),
        (b"text", "not an .npz"),
        (None, "cannot read"),
    ],
)
def test_a_bad_file_of_inputs_is_named(tmp_path, arrays, words):
    path = tmp_path / "in.npz"
    if isinstance(arrays, dict):
        np.savez(path, **arrays)
    elif arrays:
        path.write_bytes(arrays)
    with pytest.raises(UsageError, match=words):
        inputs.from_file(path, typed("(int64[2] x) => (y) { y = Neg(x) }"))


def floats(*numbers, dtype="float32"):
    return np.array(numbers, dtype)


@pytest.mark.parametrize(
    ("got", "want", "agree"),
    [
        (floats(1.0001, 2), floats(1, 2), True),
        (floats(1.005, 2), floats(1, 2), False),
        (floats(1.005, 2, dtype="f2"), floats(1, 2, dtype="f2"), True),
        (floats(1.0001, 2, dtype="f8"), floats(1, 2, dtype="f8"), False),
        (floats(1e-3, 900, 1000), floats(0, 900, 1000), True),  # a sum that cancelled
        (floats(2, -1e9), floats(1, -1e9), False),  # a mask must not widen the tolerance
        (floats(np.nan, np.inf), floats(np.nan, np.inf), True),
        (floats(np.nan, 1), floats(1, 1), False),
        (floats(1, 1), floats(np.nan, 1), False),
        (floats(-np.inf, 1), floats(np.inf, 1), False),
        (np.array([2**62 + 1]), np.array([2**62]), False),
        (np.array([0], np.uint8), np.array([255], np.uint8), False),
        (np.array(True), np.array(False), False),
        (floats(1), floats(1, 1), False),
        (floats(1), floats(1, dtype="f8"), False),
        ([floats(1), floats(2, 3)], [floats(1), floats(2, 3)], True),
        ([floats(1), floats(2, 3)], [floats(1, 2), floats(3)], False),
    ],
)
def test_tolerance_suits_the_dtype(got, want, agree):
    assert (not compare("y", got, want).problem) == agree


def test_the_user_and_a_half_precision_model_widen_the_tolerance():
    for tolerance in (Tolerance(rtol=0.01), Tolerance(atol=0.01), Tolerance(precision="float16")):
        assert not compare("y", floats(1.005, 2), floats(1, 2), tolerance).problem
