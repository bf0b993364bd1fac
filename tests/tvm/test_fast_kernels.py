"""Each kind of kernel of the fast pipeline, against onnxruntime."""

import math

import numpy as np
import onnx.reference
import onnxruntime
import pytest
from fast_models import CASES, RAGGED, Case, nonfinite_activations
from support import assert_right_in_tvm, ops

from onnx_rewrite import Result, UsageError, relax_pipeline, rewrite
from onnx_rewrite.backends.recipe import Recipe
from onnx_rewrite.backends.releases import Release
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.targets import targetfile
from onnx_rewrite.verify import examples, oracle

tvm = pytest.importorskip("tvm")
pytest.importorskip("tvm.s_tir")

from onnx_rewrite.tvm_side import pipelines  # noqa: E402
from onnx_rewrite.tvm_side.machine import parse_target  # noqa: E402
from onnx_rewrite.tvm_side.schedules.cpu import marks, processor  # noqa: E402

NATIVE = parse_target("llvm -mcpu=native")


def scheduled(case, target, is_pinned=True):
    shapes = {name: x.shape for name, x in case.feeds().items() if x.ndim and is_pinned}
    options = Recipe(Release("relax", tvm.__version__), "fast").options(Options(shapes))
    mod = Result(rewrite_model(case.model(), options)).to_relax()
    return pipelines.schedule(pipelines.kernels(mod, target), target)


def built(mod, target):
    return tvm.compile(mod, target, relax_pipeline=pipelines.lower(target))


def answers(library, feeds):
    machine = tvm.relax.VirtualMachine(library, tvm.cpu())
    results = machine["main"](*map(tvm.runtime.tensor, feeds.values()))
    return [each.numpy() for each in ([results] if hasattr(results, "numpy") else results)]


def expected(case, feeds):
    if case.dtypes:  # onnxruntime's products of bytes saturate on some CPUs
        return onnx.reference.ReferenceEvaluator(case.model()).run(None, feeds)
    return onnxruntime.InferenceSession(case.model().SerializeToString()).run(None, feeds)


def assert_close(results, wanted):
    for got, want in zip(results, wanted, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        slack = 1e-5 * np.abs(want).max() if want.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, want, rtol=0, atol=slack)


def rules_of(mod):
    kernels = {n.name_hint: f for n, f in mod.functions_items() if isinstance(f, tvm.tirx.PrimFunc)}
    return {name: list(kernel.attrs.get(marks.RULES, ())) for name, kernel in kernels.items()}


@pytest.mark.parametrize("is_pinned", [True, False], ids=["pinned", "dynamic"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.sampled(one_in=2)
def test_is_scheduled_and_right(name, is_pinned):
    case = CASES[name]
    mod = scheduled(case, NATIVE, is_pinned)
    assert [k for k, rules in rules_of(mod).items() if not rules or "fallback" in rules] == []
    library = built(mod, NATIVE)
    for grown in [0] if is_pinned else [-1, 0, 3]:
        feeds = case.feeds(grown)
        assert_close(answers(library, feeds), expected(case, feeds))


@pytest.mark.parametrize("name", ["matmul", "depthwise", "int8"])
def test_plain_llvm_is_right(name):
    case, target = CASES[name], parse_target("llvm")
    library = built(scheduled(case, target), target)
    assert_close(answers(library, case.feeds()), expected(case, case.feeds()))


@pytest.mark.parametrize("name", ["matmul", "attention", "depthwise", "rows"])
@pytest.mark.sampled(one_in=2)
def test_the_tiles_of_avx512_are_right_on_any_cpu(name, monkeypatch):
    """LLVM cuts vectors that are too wide for the CPU."""
    wide = processor.Processor(512, 32, frozenset(), is_arm=False)
    monkeypatch.setattr(processor.Processor, "of", lambda _: wide)
    case = CASES[name]
    library = built(scheduled(case, NATIVE), NATIVE)
    assert_close(answers(library, case.feeds()), expected(case, case.feeds()))


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [
        ("-mtriple=x86_64-linux-gnu -mcpu=cascadelake", "vpdpbusd"),
        ("-mtriple=x86_64-linux-gnu -mcpu=alderlake", "vpdpbusd"),
        ("-mtriple=x86_64-linux-gnu -mcpu=skylake-avx512", "vpmaddwd"),
        ("-mtriple=x86_64-linux-gnu -mattr=+avx512f", "vpmaddwd"),
        ("-mtriple=aarch64-linux-gnu -mcpu=cortex-a76", "sdot"),
    ],
)
def test_int8_uses_the_dot_product(cpu, instruction):
    target = parse_target(f"llvm {cpu}")
    library = built(scheduled(CASES["int8"], target), target)
    assert instruction in library.mod.imports[0].inspect_source("asm")


def test_a_tile_of_avx512_is_not_taken_from_the_workspace():
    target = parse_target("llvm -mtriple=x86_64-linux-gnu -mcpu=skylake-avx512")
    code = built(scheduled(CASES["matmul"], target), target).mod.imports[0].inspect_source("ll")
    assert "llvm.prefetch" in code and "load ptr, ptr @__TVMBackendAllocWorkspace" not in code


def test_four_bit_weights_stay_packed():
    mod, sizes = scheduled(CASES["four_bits"], NATIVE), []

    def measure(expr):
        if isinstance(expr, tvm.ir.GenericConst):
            sizes.append(expr.value.numpy().nbytes)

    tvm.relax.analysis.post_order_visit(mod["main"], measure)
    assert 0.5 <= max(sizes) / (256 * 300) < 0.6


def quantised_weights():
    """Each way to spell one, with the bits that it takes."""
    rng = np.random.default_rng(3)
    levels = rng.integers(-8, 8, (64, 24)).astype("int8")
    blocks = [
        np.float16(rng.random((48, 1))).view("uint8"),
        rng.integers(0, 256, (48, 32), "uint8"),
    ]
    weights = {"q": levels, "u": (levels.T + 100).astype("uint8"), "one": np.float32(0.1)}
    weights |= {"each": (24,), "block": (2, 24), "z": np.arange(90, 114, dtype="uint8")}
    weights |= {"q8": np.hstack(blocks).ravel(), "q4": np.hstack(blocks)[:, :18].ravel()}
    body = """a = DequantizeLinear(q, one)  y0 = MatMul(x, a)
        b = DequantizeLinear<axis = 0>(u, each, z)  y1 = Gemm<transB = 1, beta = 2.0>(x, b, each)
        c = DequantizeLinear<axis = 0, block_size = 32>(nibbles, block)  y2 = MatMul(x, c)
        f = Cast<to = 1>(q)  d = Mul(each, f)  y3 = MatMul(x, d)"""
    gguf = """a = DequantizePacked<format = "gguf:q4_0", shape = [24, 64]>(q4)  t = Transpose(a)
        y0 = MatMul(x, t)  b = DequantizePacked<format = "gguf:q8_0", shape = [24, 64]>(q8)
        y1 = Gemm<transB = 1>(x, b)"""
    plain, packed = (Case({"x": [5, 64]}, each, weights).model() for each in (body, gguf))
    nibbles = onnx.helper.make_tensor("nibbles", onnx.TensorProto.INT4, [64, 24], levels.ravel())
    plain.graph.initializer.append(nibbles)
    packed.opset_import[0].version = 29
    return [(plain, [8, 8, 4, 8]), (packed, [4, 8])]


@pytest.mark.parametrize(("model", "bits"), quantised_weights(), ids=["linear", "gguf"])
def test_a_quantised_weight_is_selected_and_right(model, bits):
    result = rewrite(model, target="relax-fast", rules="select,default")
    products = [node for node in result.model.graph.node if node.op_type == "MatMulNBits"]
    assert [onnx.helper.get_node_attr_value(node, "bits") for node in products] == bits
    feeds = {"x": np.random.default_rng(0).standard_normal((5, 64), "float32")}
    (wanted,), _ = oracle.answers(rewrite(model, target="relax").model, [feeds])
    library = tvm.compile(result.to_relax(), NATIVE, relax_pipeline=relax_pipeline(NATIVE))
    assert_close(answers(library, feeds), wanted)


def test_a_quantised_op_reaches_the_kernel_for_bytes():
    model = examples.parse("""(uint8[2,3] x) => (y)
      <uint8[3,2] w = {1, 200, 3, 90, 5, 6}, float s = {0.1}, uint8 z = {2}>
      { y = QLinearMatMul(x, s, z, w, s, z, s, z) }""")
    mod = pipelines.kernels(rewrite(model, target="relax-fast").to_relax(), NATIVE)
    assert any("matmul_int8" in name for name in rules_of(mod))


def test_the_build_target_drops_only_defects_that_the_fast_pipeline_lacks(relax):
    stock, ours = (targetfile.built_in(name).defects for name in ("relax", "relax-fast"))
    dropped = [defect for name, defect in stock.items() if name not in ours]
    assert dropped
    for defect in dropped:
        model = examples.parse(defect.example)
        result = rewrite(model, target="relax-fast")
        assert_right_in_tvm(relax, result, model, mode="fast")


@pytest.mark.parametrize("target", ["llvm", "llvm -mcpu=native"])
def test_native_activations_keep_nan_and_infinity(relax, target):
    model, feeds = nonfinite_activations()
    result = rewrite(model, target="relax-fast")
    assert ops(result.model) == ops(model)
    run = relax.run(result.model.SerializeToString(), [feeds], "fast", target=target)
    for got, want in zip(run.outputs[0], oracle.in_onnxruntime(model, [feeds])[0], strict=True):
        np.testing.assert_allclose(got, want, 1e-5, 1e-6)


def test_the_extreme_of_infinities_is_infinite(relax):
    model = examples.parse("""opset 18 (float[2,3,70] x) => (rows, columns, whole, turned)
      <int64[1] last = {-1}, int64[2] outer = {0, 1}> { rows = ReduceMax(x, last)
      m = Neg(x) columns = ReduceMin<keepdims = 0>(m, outer) whole = ReduceMax(x)
      t = Transpose(m) turned = ReduceMin(t, outer) }""")
    masked = np.full((2, 3, 70), -np.inf, "float32")
    partly = masked.copy()
    partly[1, 2, 5:] = np.arange(65)
    result = rewrite(model, target="relax-fast")
    assert ops(result.model) == ops(model)
    run = relax.run(result.model.SerializeToString(), [{"x": masked}, {"x": partly}], "fast")
    for x, gots in zip((masked, partly), run.outputs, strict=True):
        wants = x.max(-1, keepdims=True), -x.max((0, 1)), x.max(keepdims=True)
        for got, want in zip(gots, (*wants, -x.T.max((0, 1), keepdims=True)), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_rows_whose_length_only_the_weight_fixes():
    case = Case(
        {"x": [3, "k"], "z": [3, "k"]},
        f"""a = Concat<axis = 1>(x, x)  y0 = MatMul(a, w)  y1 = {RAGGED}>(a, four, scales)
            b = Concat<axis = 1>(z, z)  y2 = MatMulInteger(b, bytes)""",
        {"w": (70, 9), "four": np.full((21, 3, 16), 0x3C, "uint8"), "scales": (63,)}
        | {"bytes": np.ones((70, 5), "int8")},
        {"k": 35},
        {"z": "uint8"},
    )
    mod, feeds = scheduled(case, NATIVE, is_pinned=False), case.feeds()
    assert not any(pipelines.unscheduled(mod).values())
    assert any("4bit" in name for name in rules_of(mod))
    library = built(mod, NATIVE)
    assert_close(answers(library, feeds), oracle.in_onnxruntime(case.model(), [feeds])[0])
    with pytest.raises(Exception, match=r"(?i)size|shape|view"):
        answers(library, case.feeds(-1))


def test_the_public_pipeline_names_a_target_that_it_has_no_schedules_for():
    with pytest.raises(UsageError, match="no schedules for vulkan"):
        relax_pipeline("vulkan")


def test_a_tuned_kernel_is_left_alone():
    mod = rewrite(CASES["matmul"].model(), target="relax").to_relax()
    mod = pipelines.kernels(mod, NATIVE)
    name = next(name for name in rules_of(mod) if "gelu" in name)
    mod[name] = tuned = mod[name].with_attr("tirx.is_scheduled", True)
    assert pipelines.schedule(mod, NATIVE)[name].same_as(tuned)


@pytest.mark.parametrize("target", ["llvm", "llvm -mcpu=native"])
def test_vectorised_functions_are_accurate_everywhere(target):
    rng, target = np.random.default_rng(0), parse_target(target)
    edges = [0, -0.0, np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-30, 88.72, 88.73, -87.4, -103, -200]
    anywhere = rng.integers(0, 1 << 32, 20_000, "uint32").view("float32")
    x = np.concatenate([edges, np.linspace(-12, 12, 50_000), np.linspace(-110, 95, 20_000)])
    x = np.concatenate([x.astype("float32"), anywhere])
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> g (float[{len(x)}] x) => (a, b, c, d)'
        "{ a = Exp(x)  b = Erf(x)  c = Tanh(x)  d = Sigmoid(x) }"
    )
    mod = rewrite(model, target="relax").to_relax()
    library = tvm.compile(mod, target, relax_pipeline=relax_pipeline(target))
    results = answers(library, {"x": x})
    with np.errstate(all="ignore"):
        exact = x.astype("float64")
        wanted = np.exp(exact), np.vectorize(math.erf)(exact), np.tanh(exact)
        wanted = [each.astype("float32") for each in (*wanted, 1 / (1 + np.exp(-exact)))]
    for got, want in zip(results, wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=5e-7, atol=1e-38)
    for saturating in results[1:3]:
        assert (saturating[np.abs(x) > 10] == np.sign(x[np.abs(x) > 10])).all()
        assert np.nanmax(np.abs(saturating)) == 1
