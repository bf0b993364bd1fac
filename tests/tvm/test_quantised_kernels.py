"""The kernels for quantised models give the very integers that the model defines."""

import numpy as np
import onnxruntime
import pytest
from quantised_models import Layers, integer_convolutions, qdq_layers
from support import ops

from onnx_rewrite import rewrite

tvm = pytest.importorskip("tvm")
pytest.importorskip("tvm.s_tir")

from test_fast_kernels import NATIVE, answers, assert_close, built, rules_of  # noqa: E402

from onnx_rewrite.tvm_side import pipelines  # noqa: E402
from onnx_rewrite.tvm_side.machine import parse_target  # noqa: E402

PLAIN = parse_target("llvm")
N_BITS = "com.microsoft.MatMulNBits"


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


def block_weight(layers, columns, depth, bits, block_size):
    """The operands of a MatMulNBits, with scales that are powers of two."""
    blocks = -(-depth // block_size)
    codes = layers.rng.integers(0, 256, [columns, blocks, block_size * bits // 8], "uint8")
    scales = 2.0 ** layers.rng.integers(-3, 1, [columns, blocks])
    zeros = layers.rng.integers(0, 256, [columns, -(-blocks * bits // 8)], "uint8")
    return codes, scales.astype("float32"), layers.choice(None, zeros)


@pytest.mark.parametrize(
    ("packed_for", "target"),
    [(NATIVE, NATIVE), (PLAIN, PLAIN), (NATIVE, PLAIN)],
    ids=["native", "plain", "packed for another"],
)
def test_four_bits_multiply_in_int8_where_the_model_allows(packed_for, target):
    """Each run of these rows is whole numbers up to 127, which rounding to bytes leaves alone."""
    layers, exact = Layers(0), Layers(0)
    sizes = [(1, 70, 64, 4, 32), (13, 33, 70, 4, 16), (7, 50, 256, 4, 128), (7, 5, 96, 2, 32)]
    for each, level in ((layers, 4), (exact, 0)):
        for number, (rows, columns, depth, bits, size) in enumerate(sizes):
            x = each.rng.integers(-127, 128, [rows, depth]).astype("float32")
            x[:, ::16] = 127
            weight = block_weight(each, columns, depth, bits, size)
            how = {"K": depth, "N": columns, "bits": bits, "block_size": size}
            given = each.input(x, [0] if number > 1 else [])
            each.output(each.op(N_BITS, given, *weight, accuracy_level=level, **how))
    mod = pipelines.kernels(selected(layers).to_relax(), packed_for)
    assert sum("bit_int8" in name for name in rules_of(mod)) == len(sizes)
    assert not any(
        "int8" in k for k in rules_of(pipelines.kernels(selected(exact).to_relax(), PLAIN))
    )
    wanted = as_written(exact.model(), exact.feeds)
    assert_equal(run(selected(layers), layers.feeds, packed_for, target), wanted)


def test_rounding_to_bytes_keeps_nan_and_costs_half_a_step():
    layers = Layers(1)
    x = layers.rng.standard_normal([5, 64], "float32")
    x[1, 40], x[2, 3], x[3] = np.nan, np.inf, 0
    identity = np.eye(64, dtype="uint8") + 8
    codes = (identity[:, ::2] | identity[:, 1::2] << 4).reshape(64, 2, 16)
    how = {"K": 64, "N": 64, "block_size": 32, "accuracy_level": 4}
    layers.output(layers.op(N_BITS, layers.input(x), codes, np.ones([64, 2], "float32"), **how))
    (y,) = run(selected(layers), layers.feeds)
    assert not np.isfinite(y[1:3]).any()
    steps = np.abs(x).reshape(5, 2, 32).max(-1).repeat(32, -1) / 127
    assert (np.abs(y - x) <= 0.501 * steps)[[0, 3, 4]].all()


def stored_bytes(result):
    constants = set()

    def note(expr):
        if isinstance(expr, tvm.ir.GenericConst):
            constants.add(expr)

    main = pipelines.kernels(result.to_relax(), NATIVE)["main"]
    tvm.relax.analysis.post_order_visit(main, note)
    return sum(each.value.numpy().nbytes for each in constants)


@pytest.mark.parametrize("form", ["float32", "float16", "bfloat16", "int8", "4 bits"])
def test_a_table_that_is_also_the_last_layer_is_stored_once_and_small(form):
    layers, (rows, depth) = Layers(2), (640, 128)
    ids = layers.input(np.array([[0, 639, -1], [-640, 77, 300]]), [1])
    table = layers.rng.standard_normal([rows, depth], "float32")
    if form == "4 bits":
        codes, *others = block_weight(layers, rows, depth, 4, 32)
        flat = layers.op("Reshape", codes, np.array([rows, -1]))
        x = layers.op("com.microsoft.GatherBlockQuantized", flat, ids, *others, block_size=32)
        y = layers.op(N_BITS, x, codes, *others, K=depth, N=rows, block_size=32)
    else:
        if form == "int8":
            scales = np.abs(table[:, 0])
            w = layers.op("DequantizeLinear", layers.bytes(form, rows, depth), scales, axis=0)
        elif form == "bfloat16":
            w = (table.view("uint32") >> 16 << 16).view("float32")
        else:
            w = table.astype(form)
        x = layers.op("Cast", layers.op("Gather", w, ids), to=1)
        y = layers.op("MatMul", x, layers.op("Transpose", layers.op("Cast", w, to=1)))
    layers.output(x)
    layers.output(y)
    result, bits = selected(layers), {"float32": 32, "int8": 8, "4 bits": 4}.get(form, 16)
    assert 1 <= stored_bytes(result) / (rows * depth * bits / 8) < 1.35
    assert_close(run(result, layers.feeds), as_written(layers.model(), layers.feeds))


@pytest.mark.parametrize("target", [NATIVE, PLAIN], ids=["native", "plain"])
def test_every_float16_weight_is_widened_exactly(target):
    layers, every = Layers(0), np.arange(1 << 16, dtype="uint16").view("float16")
    every = every[~np.isnan(every)].reshape(1, -1)
    wide = layers.op("Cast", every, to=1)
    layers.output(layers.op("MatMul", layers.input(np.ones([1, 1], "float32")), wide))
    result = selected(layers)
    assert stored_bytes(result) < 1.1 * every.nbytes
    assert_equal(run(result, layers.feeds, NATIVE, target), [every.astype("float32")])


def test_onnxruntimes_own_quantised_ops_stay_in_bytes():
    layers = Layers(4)
    grid, fine = (np.float32(0.25), np.int8(-3)), (np.float32(2**-8), np.int8(-128))
    filters = layers.bytes("int8", 20, 8, 3, 3), np.float32(2**-9), np.int8(0)
    x = layers.input(layers.bytes("int8", 2, 8, 6, 5))
    x = layers.op("QLinearConv", x, *grid, *filters, *grid, np.arange(20, dtype="int32"))
    gate = layers.op("com.microsoft.QLinearSigmoid", x, *grid, *fine)
    y = layers.op("com.microsoft.QLinearMul", x, *grid, gate, *fine, *grid)
    y = layers.op("com.microsoft.QLinearAdd", x, *grid, y, *grid, np.float32(0.125), np.int8(2))
    matrix = layers.bytes("int8", 3, 7), np.float32(2**-7), np.int8(0)
    layers.output(layers.op("QLinearMatMul", y, *grid, *matrix, *grid))
    result = selected(layers)
    kinds = ops(result.model)
    assert [kinds.count(op) for op in ("ConvInteger", "Gather", "MatMulInteger", "Round")] == [
        1,
        1,
        1,
        0,
    ]
    (got,), (want,) = run(result, layers.feeds), as_written(layers.model(), layers.feeds)
    assert np.abs(got.astype("int32") - want).max() <= 1  # its ties depend on the CPU
