"""Quantised models keep their integers and their small weights."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnxruntime import quantization
from support import assert_right_in_tvm, assert_same_answers, ops, parse

from onnx_rewrite import rewrite
from onnx_rewrite.verify import oracle

RNG = np.random.default_rng(0)


def with_weights(source, **arrays):
    model = parse(source)
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in arrays.items())
    return model


def test_ties_round_to_even(tvm):
    model = parse(
        "(float[6] x) => (y) <float s = {2}, int8 z = {1}> { y = QuantizeLinear(x, s, z) }"
    )
    feeds = [{"x": np.array([-5, -3, -1, 1, 3, 5], np.float32)}]
    assert_right_in_tvm(tvm, rewrite(model, target=tvm.importer), model, feeds)


def test_with_fast_math_a_pair_stays_for_backends_to_match(tvm):
    model = parse(
        """(float[2,3] x) => (y) <float s = {0.02351937}, uint8 z = {114}> {
          q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)
        }"""
    )
    result = rewrite(model, rules="default,fast-math")
    assert ops(result.model) == ["QuantizeLinear", "DequantizeLinear"]
    assert_right_in_tvm(tvm, result, model)


def test_dynamic_quantisation_of_zeros(tvm):
    model = parse("(float[4] x) => (y, s, z) { y, s, z = DynamicQuantizeLinear(x) }")
    assert_right_in_tvm(tvm, rewrite(model), model, [{"x": np.zeros(4, np.float32)}])


@pytest.mark.parametrize("channels", [200, 900, 9000])
def test_conv_integer_is_exact_past_the_precision_of_float32(channels):
    w = RNG.integers(200, 256, (2, channels, 1), np.uint8)
    model = with_weights(f"(uint8[1,{channels},5] x) => (y) {{ y = ConvInteger(x, w) }}", w=w)
    result = rewrite(model)
    assert not result.blockers
    assert "ConvInteger" not in ops(result.model)
    x = RNG.integers(200, 256, (1, channels, 5), np.uint8)
    [[got]] = oracle.in_onnxruntime(result.model, [{"x": x}])
    assert got[0].tolist() == (w[:, :, 0].astype(np.int64) @ x[0]).tolist()


@pytest.mark.parametrize(("code", "bits"), [(TensorProto.INT4, 4), (TensorProto.FLOAT8E5M2, 8)])
def test_narrow_weight_keeps_its_size(code, bits):
    model = with_weights(
        """opset 21 (float[1,256] x) => (y) {
          d = DequantizeLinear<axis = 0, block_size = 64>(w, s) y = MatMul(x, d)
        }""",
        s=np.full((4, 256), 1e-3, np.float32),
    )
    content = (RNG.integers(0, 256, 256 * 256 * bits // 8, np.uint8) & 0xB7).tobytes()
    model.graph.initializer.add(name="w", data_type=code, dims=[256, 256], raw_data=content)
    result = rewrite(model)
    assert not result.blockers
    assert result.model.ByteSize() < model.ByteSize() + 4096
    assert_same_answers(model, result.model)


def test_narrow_output_is_a_blocker_that_says_what_to_do():
    model = parse(
        "opset 21 (float[2] x, float s) => (y) { y = QuantizeLinear<output_dtype = 22>(x, s) }"
    )
    assert ["straight into a DequantizeLinear" in b.hint for b in rewrite(model).blockers] == [True]


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def test_what_the_quantiser_writes_runs(tvm, tmp_path):
    shapes = {"w": (2, 2, 3, 3), "c": (2,), "m": (3, 2)}
    model = with_weights(
        """opset 13 (float[1,2,5,5] x) => (float[1,3] y) {
          a = Conv<pads = [1, 1, 1, 1]>(x, w, c) t = Add(a, x) p = GlobalAveragePool(t)
          f = Flatten(p) y = Gemm<transB = 1>(f, m)
        }""",
        **{name: RNG.normal(size=shape).astype(np.float32) for name, shape in shapes.items()},
    )
    feeds = [{"x": RNG.normal(size=(1, 2, 5, 5)).astype(np.float32)} for _ in range(4)]
    path, layout = tmp_path / "int8.onnx", quantization.QuantFormat.QOperator
    quantization.quantize_static(
        model, path, Samples(feeds), layout, per_channel=True, reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )  # fmt: skip
    quantised = onnx.load(path)
    assert {"QLinearConv", "QLinearAdd", "QGemm"} <= set(ops(quantised))
    assert_right_in_tvm(tvm, rewrite(quantised), quantised, feeds)
