"""The kernels for quantised models give the very integers that the model defines."""

import numpy as np
import onnxruntime
import pytest
from quantised_models import Layers, integer_convolutions, qdq_layers
from support import ops

from onnx_rewrite import rewrite

tvm = pytest.importorskip("tvm")
pytest.importorskip("tvm.s_tir")

from test_fast_kernels import NATIVE, answers, built, rules_of  # noqa: E402

from onnx_rewrite.tvm_side import pipelines  # noqa: E402
from onnx_rewrite.tvm_side.machine import parse_target  # noqa: E402

PLAIN = parse_target("llvm")


def selected(layers):
    return rewrite(layers.model(), target="relax-fast", rules="fuse,select,default")


def run(result, feeds, packed_for=NATIVE, target=None):
    target = target or packed_for
    mod = pipelines.schedule(pipelines.kernels(result.to_relax(), packed_for), target)
    assert [k for k, rules in rules_of(mod).items() if not rules or "fallback" in rules] == []
    return answers(built(mod, target), feeds)


def as_written(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_equal(results, wanted):
    for number, (got, want) in enumerate(zip(results, wanted, strict=True)):
        np.testing.assert_array_equal(got, want, f"output {number}", strict=True)


@pytest.mark.parametrize(
    ("seed", "is_dynamic", "packed_for", "target"),
    [
        (0, False, NATIVE, NATIVE),
        (1, True, NATIVE, NATIVE),
        (2, False, PLAIN, PLAIN),
        (3, False, NATIVE, PLAIN),
    ],
    ids=["native", "dynamic", "plain", "packed for another"],
)
def test_the_sums_of_a_convolution_are_exact(seed, is_dynamic, packed_for, target):
    layers, wanted = integer_convolutions(seed, is_dynamic)
    result = selected(layers)
    assert ops(result.model).count("ConvInteger") == len(wanted)
    assert_equal(run(result, layers.feeds, packed_for, target), wanted)


@pytest.mark.parametrize(("seed", "is_dynamic"), [(0, False), (1, True)])
def test_qdq_layers_are_selected_and_exact(seed, is_dynamic):
    layers = qdq_layers(seed, is_dynamic)
    result = selected(layers)
    assert not {"ConvTranspose", "Gemm", "HardSigmoid"} & set(ops(result.model))
    assert_equal(run(result, layers.feeds), as_written(layers.model(), layers.feeds))


@pytest.mark.parametrize("target", [NATIVE, PLAIN], ids=["native", "plain"])
def test_quantising_saturates_and_rounds_ties_to_even(target):
    layers = Layers(0)
    x = np.concatenate([np.arange(-600, 600) / 4, [np.nan, np.inf, -np.inf, 3e38, -3e38, 2**31]])
    given = layers.input(x.astype("float32"))
    for zero in (np.uint8(0), np.uint8(7), np.int8(-128), np.int8(-3), layers.input(np.uint8(9))):
        layers.output(layers.op("QuantizeLinear", given, np.float32(0.5), zero))
    feeds = {name: np.asarray(array) for name, array in layers.feeds.items()}
    assert_equal(run(selected(layers), feeds, target), as_written(layers.model(), feeds))


@pytest.mark.parametrize("target", [NATIVE, PLAIN], ids=["native", "plain"])
def test_a_function_of_a_byte_is_a_table(target):
    layers = Layers(0)
    every = layers.input(np.arange(256 * 3 + 5).astype("uint8"))
    x = layers.op("DequantizeLinear", every, np.float32(0.043), np.uint8(131))
    for zero in (np.uint8(11), np.int8(-100)):
        layers.output(layers.op("QuantizeLinear", layers.op("Gelu", x), np.float32(0.023), zero))
    result = selected(layers)
    assert set(ops(result.model)) == {"Cast", "Gather"}
    assert_equal(run(result, layers.feeds, target), as_written(layers.model(), layers.feeds))
