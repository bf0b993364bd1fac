"""Convolutions, pools, resizes and boxes, where one node on random inputs shows too little."""

import numpy as np
import pytest
from support import assert_right_in_tvm, assert_same_answers, ops, parse

from onnx_rewrite import rewrite
from onnx_rewrite.verify import oracle


def test_feature_pyramid_stays_dynamic(relax):
    model = parse("""opset 11 (float[n,2,h,w] x, float[2,2,3,3] k, float[2,2,2,2] t) => (y)
        <float[0] roi = {}, float[4] twice = {1, 1, 2, 2}> {
        coarse = Conv<strides = [2, 2], auto_pad = "SAME_UPPER">(x, k)
        pooled = MaxPool<kernel_shape = [2, 2], auto_pad = "SAME_UPPER">(coarse)
        mean = GlobalAveragePool(pooled)
        gated = Mul(pooled, mean)
        repeated = Resize<mode = "nearest">(gated, roi, twice)
        learnt = ConvTranspose<strides = [2, 2]>(coarse, t)
        sum = Add(repeated, learnt)
        y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(sum)
    }""")
    rng = np.random.default_rng(0)
    feeds = [
        {
            name: rng.uniform(0, 1, shape).astype(np.float32)
            for name, shape in (("x", image), ("k", (2, 2, 3, 3)), ("t", (2, 2, 2, 2)))
        }
        for image in ((1, 2, 6, 9), (2, 2, 7, 4))
    ]
    result = rewrite(model)
    assert {"Conv", "ConvTranspose", "MaxPool", "AveragePool"} <= set(ops(result.model))
    assert_right_in_tvm(relax, result, model, feeds)


def test_suppression_keeps_ties_and_suppresses_negative_scores(tvm):
    model = parse("""(float[1,4,4] boxes, float[1,1,4] scores) => (y)
        <int64 most = {9}, float overlap = {0.5}> {
        y = NonMaxSuppression(boxes, scores, most, overlap)
    }""")
    # The second overlaps the first by exactly a half, and the fourth covers the third.
    boxes = np.float32([[[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6], [5, 5, 6, 6]]])
    feeds = [{"boxes": boxes, "scores": np.float32([[[0.9, 0.8, -2, -3]]])}]
    assert_right_in_tvm(tvm, rewrite(model), model, feeds)


@pytest.mark.parametrize("side", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("width", ["10", "n"])
def test_same_padding_with_a_stride_beyond_the_kernel(side, width):
    model = parse(f"""(float[1,1,1,{width}] x) => (y) <float[1,1,1,1] w = {{1}}> {{
        y = Conv<strides = [1, 5], auto_pad = "{side}">(x, w)
    }}""")
    result = rewrite(model, target="relax")
    assert result.trace
    assert_same_answers(model, result.model)


def test_max_pool_indices_prefer_the_first_pixel_to_the_padding():
    model = parse("""(uint8[1,1,3,3] x) => (y, i) {
        y, i = MaxPool<kernel_shape = [2, 2], pads = [1, 1, 1, 1]>(x)
    }""")
    result = rewrite(model)
    assert "MaxPool" not in ops(result.model)
    assert_same_answers(model, result.model, [{"x": np.ones((1, 1, 3, 3), np.uint8)}])


@pytest.mark.parametrize("length", [257, 400, 16384])
def test_long_dft_is_accurate_and_small(length):
    model = parse(f"(float[1,{length},1] x) => (y) {{ y = DFT(x) }}")
    result = rewrite(model)
    assert not result.blockers
    assert result.model.ByteSize() < 1 << 19
    signal = np.random.default_rng(0).normal(size=(1, length, 1)).astype(np.float32)
    ((got,),) = oracle.in_onnxruntime(result.model, [{"x": signal}])
    want = np.fft.fft(signal[0, :, 0].astype(np.float64))
    assert np.abs(got[0] @ [1, 1j] - want).max() < 1e-5 * np.abs(want).max()


def test_infinite_factor_stays_out_of_the_weights():
    model = parse("""(float[1,2,1,1] x) => (y) <float[1,2,1,1] w = {1, -1}, float k = {inf}> {
        c = Conv(x, w) y = Mul(c, k)
    }""")
    assert ops(rewrite(model).model) == ["Conv", "Mul"]


def test_whole_scale_keeps_its_rounding(relay):
    model = parse("""(float[1,1,2,3] x) => (y) <float[4] s = {1, 1, 2, 3}> {
        y = Resize<mode = "nearest", coordinate_transformation_mode = "asymmetric">(x, , s)
    }""")
    assert_right_in_tvm(relay, rewrite(model, target="relay"), model)


@pytest.mark.parametrize(
    "op", ["Conv<pads = [1, 0, 0, 1]>", "ConvTranspose<group = 2, strides = [2, 2]>"]
)
def test_dynamic_batch_gives_the_right_shape(relay, op):
    model = parse(f"(float[n,2,3,3] x, float[2,2,2,2] w) => (y) {{ y = {op}(x, w) }}")
    assert_right_in_tvm(relay, rewrite(model), model)


@pytest.mark.parametrize(("length", "stride"), [(3000, 2), (16000, 1)])
def test_a_long_1d_convolution_compiles(tvm, length, stride):
    model = parse(f"""(float[1,4,{length}] x, float[4,4,3] w) => (y) {{
      y = Conv<pads = [1, 1], strides = [{stride}]>(x, w) }}""")
    assert_right_in_tvm(tvm, rewrite(model), model)
    assert ops(rewrite(model, target="relax").model) == ["Conv"]
