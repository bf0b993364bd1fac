"""Ops that TVM gets right alone and wrong together. Each model here once failed with no blocker."""

import numpy as np
import onnx
import pytest
from support import command, ops, optimises, parse, rules_fired

from onnx_rewrite import rewrite
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.probe import combinations, grading, shrinking
from onnx_rewrite.probe.sketch import Case
from onnx_rewrite.verify import examples

ODD = {"x": np.array([-1, 4, 0, np.inf, 2.3], "f")}
BYTES = {"x": np.array([-128, -1, 0, 100, 127], np.int8)}
BIG = "<float big = {12582912}, float back = {-12582912}>"
COUNT = "int64 zero = {0}, int64 one = {1}"

# A model, or a model and the inputs that show the defect.
SIMPLIFIER = {
    "clipped to bytes and back": """(float[9] x) => (y) <float a = {0}, float b = {255}> {
      c = Clip(x, a, b) u = Cast<to = 2>(c) y = Cast<to = 1>(u) }""",
    "signed read as unsigned": (
        "(int8[5] x) => (y) { u = Cast<to = 2>(x) y = Cast<to = 6>(u) }", BYTES),
    "wrapped and compared": ("""(int8[5] x) => (y) <int32 c = {127}> {
      u = Cast<to = 2>(x) w = Cast<to = 6>(u) y = Greater(w, c) }""", BYTES),
    "widened, then read as unsigned": ("""(int8[5] x) => (y) {
      w = Cast<to = 6>(x) u = Cast<to = 2>(w) y = Cast<to = 1>(u) }""", BYTES),
    "clipped and wrapped twice": ("""(int32[3] x) => (y) <int32 a = {-100}, int32 b = {100}> {
      c = Clip(x, a, b) u = Cast<to = 2>(c) s = Cast<to = 3>(u) y = Cast<to = 6>(s) }""",
      {"x": np.array([-120, -1, 7], np.int32)}),
    "quantised and widened": """(float[4] x) => (y) <float s = {0.037}, uint8 z = {9}> {
      q = QuantizeLinear(x, s, z) y = Cast<to = 13>(q) }""",
    "integer through float": ("(int32[1] x) => (y) { f = Cast<to = 1>(x) y = Cast<to = 6>(f) }",
      {"x": np.array([2**24 + 1], np.int32)}),
    "rounded by adding": f"(float[9] x) => (y) {BIG} {{ up = Add(x, big) y = Add(up, back) }}",
    "rounded by subtracting": f"(float[9] x) => (y) {BIG} {{ up = Add(x, big) y = Sub(up, big) }}",
    "rounded in a sum": f"(float[9] x) => (y) {BIG} {{ y = Sum(x, big, back) }}",
    "log of a centred value": ("""(float[1] x) => (y) <float a = {-100.5}, float b = {1.1}> {
      c = Add(x, a) m = Mul(c, b) y = Log(m) }""", {"x": np.array([100.5001], "f")}),
    "narrowed and compared": """(int64[4] x) => (y) <int64 far = {3000000000}, int64 least = {0},
      int32 none = {0}> {
      m = Max(x, least) a = Add(m, far) n = Cast<to = 6>(a) y = Less(n, none) }""",
    "quadratic form": """(int32[9] x, int32[9] z) => (y) <int32 c = {3}> { xx = Mul(x, x)
      xz = Mul(x, z) zz = Mul(z, z) m = Mul(xz, c) s = Add(xx, m) y = Add(s, zz) }""",
    "floor of a quotient": ("(float[1] x) => (y) <float c = {41}> { q = Div(x, c) y = Floor(q) }",
      {"x": np.array([41], "f")}),
    "scale of 0 before a product": """(float[3,2] x) => (y) <float[2] s = {0, 2},
      float[2] c = {1, 3}, float[2,2] w = {1, 2, 3, 4}> {
      m = Mul(x, s) a = Add(m, c) y = MatMul(a, w) }""",
    "doubled": "(float[1,4,4,8] x, float[4,4,1,1] w) => (y) { c = Conv(x, w) y = Add(c, c) }",
    "compared with a multiple": """(int32[2,8] x, int32[2,1] z) => (y) <int32 c = {127}> {
      m = Mul(c, z) y = Less(x, m) }""",
    "multiple plus a sign": """(int32[32] x, int32[32] z) => (y) <int32 c = {8}, int32 none = {0}> {
      m = Mul(x, c) s = Sign(z) a = Add(m, s) y = Less(a, none) }""",
}  # fmt: skip
LONG_ARITHMETIC = " ".join(
    f"a{i} = Mul(d{i}, three) b{i} = Div(a{i}, two) d{i + 1} = Mod(b{i}, seven)" for i in range(12)
)
FUSION = {
    "position rows": """(float[b,n,2] x) => (y) <int64[1,8] ids = {0, 1, 2, 3, 0, 1, 2, 3},
      int64[1] zero = {0}, int64[1] one = {1}, float[4,2] table = {1, 2, 3, 4, 5, 6, 7, 8}> {
      s = Shape(x) n = Gather(s, one) i = Slice(ids, zero, n, one) r = Gather(table, i)
      y = Add(x, r) }""",
    "centred after a product": """(float[b,n,2] x) => (y) <float[2,2] w = {1, 2, 3, 4},
      int64[1] last = {-1}, float tiny = {0.1}> { h = MatMul(x, w) m = ReduceMean(h, last)
      c = Sub(h, m) s = Mul(c, c) v = ReduceMean(s, last) a = Add(v, tiny) r = Sqrt(a)
      y = Div(c, r) }""",
    "doubled through casts": """(uint8[n,2] x) => (y) {
      f = Cast<to = 1>(x) u = Cast<to = 2>(f) y = Add(u, x) }""",
    "doubled through a clip": """(uint8[n,2] x) => (y) <uint8 z = {0}> {
      c = Clip(x, z) y = Add(c, x) }""",
    "static sine": "(float[n,4] x, float[4] t) => (y) { s = Sin(t) y = Add(x, s) }",
    "dynamic tile": """(float[2,n] x) => (y) <int64[2] by = {1, 2}> {
      t = Tile(x, by) y = Softmax(t) }""",
    "static tile": """(float[n,8] x, float[1,4] z) => (y) <int64[2] by = {1, 2}> {
      t = Tile(z, by) a = Add(t, x) y = Softmax(a) }""",
    "static expand": """(float[n,9] x, float[1,1] z) => (y) <int64[2] to = {1, 9}> {
      e = Expand(z, to) t = Softmax(e) a = Add(t, x) y = Softmax(a) }""",
    "largest of a tile": """(float[2,1] x) => (y) <int64[2] by = {1, 3}> {
      t = Tile(x, by) a = Add(x, t) y = ArgMax<axis = 1>(a) }""",
    "normalised doubles": """(double[n,2] x) => (y) <double[2] c = {1, 2}> {
      a = Abs(x) y = BatchNormalization(a, c, c, c, c) }""",
    "triangle": "(float[3,3] x) => (y) { t = Trilu(x) y = Add(t, x) }",
    "long arithmetic": f"""(float[n] x) => (d12) <int64 two = {{2}}, int64 three = {{3}},
      int64 seven = {{7}}> {{ d0 = Shape(x) {LONG_ARITHMETIC} }}""",
    "range backwards": f"""(int64 n) => (y) <{COUNT}, int64 far = {{99}}> {{
      y = Range(far, n, one) }}""",
    "range of floats": "(float a) => (y) <float b = {4.5}, float d = {0.7}> { y = Range(a, b, d) }",
    "dequantised batch": """(uint8[n,2] x) => (y) <float s = {0.5}, uint8 z = {3}> {
      y = DequantizeLinear(x, s, z) }""",
}  # fmt: skip
WIDE = {"x": np.array([-200, -3, 0, 1, 64, 127, 128, 255, 256, 300], np.int32)}
WRAPPED = {
    body: (f"(int32[10] x) => (y) <int32 o = {{0}}, int32 c = {{3}}> {{ {body} }}", WIDE)
    for body in (
        "m = Min(x, o) b = Cast<to = 9>(m) y = Where(b, c, x)",
        "m = Add(x, x) b = Cast<to = 9>(m) y = Where(b, c, x)",
        "m = Min(x, o) u = Cast<to = 2>(m) i = Cast<to = 6>(u) y = Greater(i, c)",
        "w = Cast<to = 13>(x) d = Cast<to = 13>(c) m = Min(w, d) s = Mul(m, w) y = Cast<to = 2>(s)",
        "m = Mul(x, c) u = Cast<to = 2>(m) i = Cast<to = 6>(u) y = Mod(i, c)",
    )
}
BOTH = WRAPPED | {
    "tiny tanh": ("(float[3] x) => (y) { t = Tanh(x) a = Atanh(x) y = Div(t, a) }",
      {"x": np.array([1e-20, -1e-6, 0.5], "f")}),
    "equal to itself": ("(float[5] x) => (y) { r = Sqrt(x) y = Equal(r, r) }", ODD),
    "minus itself": ("(float[5] x) => (y) { r = Sqrt(x) y = Sub(r, r) }", ODD),
    "times zero": ("(float[5] x) => (y) <float c = {0}> { y = Mul(x, c) }", ODD),
    "crossed bounds": "(float[9] x) => (y) <float a = {2}, float b = {1}> { y = Clip(x, a, b) }",
    "overlapping shrink": "(float[9] x) => (y) { y = Shrink<lambd = -2.0, bias = 0.5>(x) }",
}  # fmt: skip
RELAX = {
    "positions by a range": f"""(float[2,n] x) => (y) <{COUNT}> {{ e = Exp(x) s = Shape(e)
      n = Gather(s, one) r = Range(zero, n, one) f = Cast<to = 1>(r) y = Add(e, f) }}""",
    "a dim beside a multiple": """(float[n,8] x, float[m] z) => (y) <int64[1] flat = {-1}> {
      r = Reshape(x, flat) e = Softmax(r) s = Shape(z) f = Cast<to = 1>(s) y = Mul(e, f) }""",
    "two spellings of a sum": """(float[n] x) => (y) <float[2] c = {1, 2}> {
      a = Concat<axis = 0>(x, c) b = Concat<axis = 0>(c, x)
      l = Min(a, b) h = Max(a, b) s = Sum(a, b) y = Mean(l, h, s) }""",
    "joined to a padded tensor": ("""(float[b,2,2,n] x, float[c,2,1,m] z) => (y)
      <int64[8] p = {0, 0, 0, 2, 0, 0, 0, 0}> { q = Pad(x, p) y = Concat<axis = 2>(z, q) }""",
      {"x": np.ones((2, 2, 2, 1), "f"), "z": np.zeros((2, 2, 1, 3), "f")}),
    "joined to a tensor padded on two axes": ("""(float[4,n,4,1] x, float[6,m,4,3] z) => (y)
      <int64[8] p = {0, 2, 0, 2, 2, 0, 0, 0}, float c = {4096}> {
      q = Pad(x, p) f = Floor(z) j = Concat<axis = 3>(q, f) y = Mod<fmod = 1>(j, c) }""",
      {"x": np.ones((4, 2, 4, 1), "f"), "z": np.full((6, 4, 4, 3), 2.5, "f")}),
    "flip": """(int32[2,n] x) => (y) <int64[1] last = {-1}, int64[1] end = {-9223372036854775807}> {
      y = Slice(x, last, end, last, last) }""",
}  # fmt: skip


PADDED = """(float[4,6,n] x, float[4,1,1] z) => (y) <int64[6] p = {{0, 0, 2, 0, 0, 1}},
  int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] three = {{3}}, int64[3] by = {{1, 2, 1}},
  int64[3] to = {{6, 4, -1}}, int64[4] twice = {{2, 1, 1, 1}},
  int64[6] rim = {{0, 1, 0, 0, 1, 0}}> {{
  q = Pad(x, p) {} y = Neg(r) }}"""
COPIES = {
    body: PADDED.format(body)
    for body in (
        "r = Reshape(q, to)", "r = Unsqueeze(q, zero)", "r = Transpose<perm = [1, 0, 2]>(q)",
        "r = Slice(q, zero, three, one)", "t, r = Split<axis = 1, num_outputs = 2>(q)",
        "r = Expand(q, twice)", "r = Tile(q, by)", 'r = Pad<mode = "reflect">(q, rim)',
        "r = Min(q, z)", "r = Max(z, q)", "r = Mean(q, z)",
        "s = Constant<value_ints = [4, -1, 3]>() r = Reshape(q, s)",
        "u = Unsqueeze(q, zero) r = DepthToSpace<blocksize = 2>(u)",
        "c = Constant<value = float {0.5}>() r = Min(c, q)",
        "u = Cast<to = 2>(q) a = Abs(u) r = Cast<to = 1>(a)",
    )
}  # fmt: skip
FLATTENED = """(float[m,2] x, bool[n,4] c) => (y) <int64[{}] to = {{{}}}> {{
  k = Cast<to = 7>(c) i = Reshape(k, to) y = {}(x, i) }}"""
GATHERS = {
    "Gather": FLATTENED.format(1, "-1", "Gather<axis = -1>"),
    "GatherND": FLATTENED.format(2, "-1, 1", "GatherND"),
    "GatherElements": FLATTENED.format(2, "-1, 2", "GatherElements"),
}
JOINED = """(float[4,2] z, float[4,n] x) => (y) <int64[4] p = {{1, 0, 0, 1}}, float low = {{0}},
  float high = {{0.25}}> {{ q = Concat<axis = 1>(z, x) e = Softmax(q) r = {} y = Neg(r) }}"""
JOINED_DYNAMIC = """(float[k,n] x, float[k,m] z) => (y) <int64[4] p = {{0, 0, 1, 0}},
  int64[1] zero = {{0}}, int64[1] one = {{1}}> {{ t = Slice(z, zero, one, one)
  q = Concat<axis = 1>({}) e = Softmax<axis = 0>(q) r = Pad(e, p) y = Neg(r) }}"""
FUSED = (
    GATHERS
    | {op: JOINED.format(op) for op in ("Clip(e, low, high)", "Pad(e, p)")}
    | {parts: JOINED_DYNAMIC.format(parts) for parts in ("z, x, z", "x, t")}
)


def case_of(name, entry):
    source, *feeds = (entry,) if isinstance(entry, str) else entry
    model = parse(source)
    return Case(name, model, feeds or [examples.feeds_for(model, variant) for variant in (0, 1)])


def failures(tvm, modes, cases):
    grader = grading.Grader(tvm, Options(target=tvm.importer), modes, optimise=optimises())
    graded = zip(cases, grader.grade_together(cases), strict=True)
    return {case.name: grade for case, grade in graded if grade.mark != "pass"}


@pytest.mark.parametrize("models", [SIMPLIFIER | BOTH, FUSION], ids=["simplifier", "fusion"])
def test_in_relay(relay, models):
    cases = [case_of(*item) for item in models.items()]
    assert failures(relay, ["vm", "build", "unfrozen"], cases) == {}


def test_in_relax(relax):
    cases = [case_of(*item) for item in (RELAX | BOTH).items()]
    assert failures(relax, ["vm", "fused"], cases) == {}


@pytest.mark.parametrize(
    ("mode", "models"), [("vm", COPIES), ("fused", FUSED)], ids=["vm", "fused"]
)
def test_dims_that_are_sums_and_multiples_in_relax(relax, mode, models):
    assert failures(relax, [mode], [case_of(*item) for item in models.items()]) == {}


@pytest.mark.parametrize("source", [*COPIES.values(), *FUSED.values()], ids=[*COPIES, *FUSED])
def test_what_relax_needs_of_such_dims_leaves_relay_fit(source):
    result = rewrite(parse(source))
    assert (result.blockers, rules_fired(rewrite(result.model))) == ([], [])


def test_the_summary_says_where_relay_needs_frozen_weights(relay, tmp_path):
    model = parse("(float[2,3,2] x) => (y) <float[2,2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }")
    onnx.save(model, tmp_path / "in.onnx")
    said = command(tmp_path / "in.onnx", tmp_path / "out.onnx").stdout
    assert "leave freeze_params on: MatMul 'y'" in said
    assert relay.run(tmp_path / "out.onnx", [], "unfrozen").stage == "compile"


@pytest.mark.parametrize("opset", [13, 18])
def test_a_sum_may_overflow_float16_where_its_result_does_not(tvm, opset):
    feeds = {"x": np.full((1, 2, 3, 4), 9000, np.float16)}
    calls = (
        "ReduceL2(x)", "ReduceMean(x)", "ReduceLogSum(x)", "GlobalAveragePool(x)",
        "AveragePool<kernel_shape = [3, 3]>(x)", "Mean(x, x, x, x, x, x, x, x)",
    )  # fmt: skip
    source = "opset {} (float16[1,2,3,4] x) => (y) {{ y = {} }}"
    cases = [case_of(call, (source.format(opset, call), feeds)) for call in calls]
    assert failures(tvm, ["vm"], cases) == {}


FAST = WRAPPED | {
    "mish": "(float[n,20] x) => (y) { s = Softplus(x) t = Tanh(s) y = Mul(x, t) }",
    "hyperbolic": "(float[2,20] x) => (y) { s = Sinh(x) c = Cosh(x) y = Add(s, c) }",
    "outer product": "(float[2,n,1] a, float[2,1,n] b) => (y) { y = MatMul(a, b) }",
    "flipped vector": """(int32[n] x) => (y) <int64[1] last = {-1},
      int64[1] end = {-9223372036854775807}> { y = Slice(x, last, end, last, last) }""",
    "mask by a range": f"""(int64[1,n] x) => (y) <{COUNT}, int64[1] at = {{1}}> {{ s = Shape(x)
      g = Gather(s, at) n = Squeeze(g) r = Range(zero, n, one) y = Less(x, r) }}""",
    "cube of a cast": """(float[b,3,2,n] x) => (y) <int32 three = {3}, int32[1] c = {256}> {
      i = Cast<to = 6>(x) p = Pow(i, three) m = Min(i, p) y = GreaterOrEqual(m, c) }""",
    "nested selections": """(float[n] x, bool[n] c, float[n] z) => (y) <float a = {1},
      float b = {3}> { w = Where(c, z, a) g = Greater(w, b) v = Where(g, w, x) k = Clip(v, a, b)
      y = Cast<to = 6>(k) }""",
    "cast of a long formula": """(float[4,n] x) => (y) <float a = {1}, float b = {100}> {
      s = Softplus(x) k = Clip(s, a, b) y = Cast<to = 6>(k) }""",
    "product of a join": """(float[1,4] z, float[n,4] x, float[4,16] w) => (y) {
      j = Concat<axis = 0>(z, x) p = MatMul(j, w) y = Atan(p) }""",
    "padded back to its width": """(float[b,2,2,n] x, float[2,2,2,2] w) => (y)
      <int64[8] p = {1, 1, 2, 1, 0, 0, 0, 0}> { c = Conv(x, w) y = Pad<mode = "edge">(c, p) }""",
    "restated beside a constant": """(float[2,n] x) => (y) <int64[1] zero = {0},
      int64[1] one = {1}, float[2,2] c = {1, 2, 3, 4}, int64[2] by = {1, 2}> {
      s = Slice(x, zero, one, one) t = Tile(s, by) y = Add(t, c) }""",
    "remainder of a test": """(int16[8] x, int16[8] z) => (y) <int8 c = {-3}> {
      g = GreaterOrEqual(z, x) i = Cast<to = 3>(g) y = Mod(i, c) }""",
    "temporary of bools": "(int32[n,4] x) => (y) { b = Cast<to = 9>(x) y = Not(b) }",
    "padded bytes": """(uint8[4,n] x) => (y) <int64[4] p = {0, 2, 1, 0}, uint8 c = {100}> {
      q = Pad(x, p) l = Less(q, c) t = Transpose(l) y = Not(t) }""",
    "one-hot ids of no class": ("""(int32[n,1] x) => (y) <int32[3] classes = {1, 2, 3},
      float[3,2] w = {1, 2, 3, 4, 5, 6}> {
      e = Equal(classes, x) h = Cast<to = 1>(e) y = MatMul(h, w) }""",
      {"x": np.array([[-2**31], [0], [1], [3], [4], [2**31 - 1]], np.int32)}),
    "padded first row": """(int32[n,8] x) => (y) <int64[1] zero = {0}, int64[1] one = {1},
      int64[4] p = {2, 1, 1, 1}> { s = Slice(x, zero, one, zero) q = Pad(s, p) y = Mul(q, q) }""",
    "nested activations": """(float[3,20] x) => (y) {
      s = Sigmoid(x) t = Tanh(s) e = Erf(t) u = Tanh(e) y = Softmax(u) }""",
}  # fmt: skip


def test_in_the_fast_pipeline(relax):
    assert failures(relax, ["fast"], [case_of(*item) for item in FAST.items()]) == {}


FUNCTIONS = {
    "lowered erf": "(float[4,n,n] x) => (y) { y = Erf(x) }",
    "before a barrier": "(float[4,n] x) => (y) { s = Softplus(x) y = Shrink(s) }",
    "alike on two tensors": """(float[4,32] x, float[4,32] z) => (y) { a = Exp(x) b = Exp(z)
      c = Tanh(a) d = Tanh(b) y = Sub(c, d) }""",
    "behind a join": """(float[2,16] x, float[3,16] z) => (y) {
      a = Exp(x) b = Tanh(z) j = Concat<axis = 0>(a, b) y = Sigmoid(j) }""",
}


def test_functions_in_relays_fast_pipeline(relay):
    assert failures(relay, ["fast"], [case_of(*item) for item in FUNCTIONS.items()]) == {}


def test_a_rule_is_tried_again_when_the_readers_change():
    model = parse("""(float[n,4] x) => (y) <float s = {0.04}, int8 z = {3}, int8 zero = {0}> {
      q = QuantizeLinear(x, s, z) same = Sub(q, zero) y = DequantizeLinear(same, s, z) }""")
    options = {"target": "relax-fast", "rules": "fuse,select,default"}
    assert rules_fired(rewrite(rewrite(model, **options).model, **options)) == []


@pytest.mark.slow
def test_drawn_combinations_are_right_or_blocked(tvm):
    found = failures(tvm, ["vm"], [combinations.draw(seed) for seed in range(12)])
    assert {grade.mark for grade in found.values()} <= {"blocked"}


@pytest.mark.parametrize(
    "body",
    [
        "s = Add(x, c) m = Mul(s, c) y = Add(m, c)",
        "r = Sqrt(x) y = Div(x, r)",
        "y = Div(x, c)",
        "h = Cast<to = 10>(x) y = Cast<to = 1>(h)",
    ],
)
def test_a_change_in_the_last_bit_gets_no_barrier(body):
    model = parse(f"(float[4] x) => (y) <float c = {{3}}> {{ {body} }}")
    assert ops(rewrite(model).model) == ops(model)


def test_a_transformer_layer_gets_no_fusion_barrier():
    model = parse("""(float[b,n,2] x) => (y) <float[2,2] w = {1, 2, 3, 4}, int64[1] last = {-1},
      float root = {1.4142135}> { h = MatMul(x, w) mean = ReduceMean(h, last) c = Sub(h, mean)
      q = Div(c, root) y = Erf(q) }""")
    assert "end-fused-group" not in rules_fired(rewrite(model))


def test_a_barrier_goes_with_the_reader_that_needed_it():
    model = parse("""(float[n] x) => (y) <float s = {0.5}, uint8 z = {0}> {
      q = QuantizeLinear(x, s, z) y = Abs(q) }""")
    assert rules_fired(rewrite(rewrite(model).model)) == []


@pytest.mark.parametrize(
    "source",
    [
        """(int64[n,1] x, int64[n,4] z) => (y) <int64[1] a = {0}, int64[1] b = {1},
          int64[1] end = {9223372036854775807}> { head = Slice(x, a, b) tail = Slice(x, b, end)
          rolled = Concat<axis = 0>(tail, head) y = Greater(rolled, z) }""",
        f"""(float[b,n] x) => (y, z) <{COUNT}> {{ e = Exp(x) s = Shape(e) z = Expand(x, s)
          n = Gather(s, one) r = Range(zero, n, one) f = Cast<to = 1>(r) y = Add(e, f) }}""",
    ],
)
def test_what_each_importer_needs_of_a_dim_settles(source):
    result = rewrite(parse(source))
    assert (result.blockers, rules_fired(rewrite(result.model))) == ([], [])


def test_a_sum_along_an_axis_that_a_window_shows_to_have_elements_stays():
    model = parse("""(float[1,2,n] x) => (y, z) <int64[1] last = {2}> {
      z = AveragePool<kernel_shape = [2]>(x) y = ReduceSum(x, last) }""")
    result = rewrite(model, target="relax")
    assert result.blockers == []
    assert "set-reduction-of-nothing" not in rules_fired(result)


def test_dims_that_only_a_replaced_node_showed_to_be_equal_settle():
    model = parse("""(float[b,4,n] x, float[n,m] z) => (y, w) <int64[1] zero = {0},
      int64[1] one = {1}, int64[1] two = {2}, int64[1] rest = {-1}, int64 start = {0},
      int64 step = {1}, float[1,4] table = {1, 2, 3, 4}> {
      s = Shape(x) n = Gather(s, two) to = Concat<axis = 0>(n, rest) r = Reshape(x, to)
      t = ThresholdedRelu(z) j = Concat<axis = 0>(t, r) js = Shape(j) m = Gather(js, one)
      row = Slice(table, zero, m, one) a = Add(j, row) as = Shape(a) k = Gather(as, one)
      count = Squeeze(k, zero) ramp = Range(start, count, step) f = Cast<to = 1>(ramp)
      y = Add(a, f) e = Softmax<axis = 0>(r) es = Shape(e) width = Gather(es, one)
      back = Concat<axis = 0>(rest, width) w = Reshape(e, back) }""")
    once = rewrite(model, target="relax").model
    assert rules_fired(rewrite(once, target="relax")) == []


def test_a_drawing_ends_where_its_first_input_was_too_large_to_compute_with():
    assert ops(combinations.draw(1115).model)


def test_a_drawing_drops_integers_that_do_not_broadcast():
    assert ops(combinations.draw(121525).model)


def test_a_shared_build_blames_only_the_wrong_case(relay):
    trusting = Options(rules=[], target="onnx")
    cases = [case_of(name, SIMPLIFIER[name]) for name in ("rounded by adding",)]
    cases += [case_of("fine", "(float[3] x) => (y) { y = Neg(x) }")]
    cases += [case_of(name, FUSION[name]) for name in ("triangle",)]
    grades = grading.Grader(relay, trusting, optimise=False).grade_together(cases)
    assert [grade.mark for grade in grades] == ["silent", "pass", "missed"]


def test_shrinking_keeps_only_what_the_failure_needs():
    case = case_of("long", "(float[n] x) => (y) { a = Neg(x) b = Sin(a) c = Abs(b) y = Exp(c) }")
    small = shrinking.shrink(case, lambda part: "Sin" in ops(part.model))
    assert ops(small.model) == ["Sin"]
    assert len(small.feeds) == 1


@pytest.mark.slow
def test_the_command_shrinks_and_keeps_what_fails(relax, tmp_path):
    target = tmp_path / "trusting.yaml"
    target.write_text("extends: relax\nops: {IsInf: {attrs: detect_negative detect_positive}}")
    flags = ["--tvm-python", relax.python, "--target", target, "--quick", "--keep", tmp_path]
    assert command("probe", "IsInf", "--cases", "8", *flags).returncode == 1
    assert "IsInf" in ops(onnx.load(next(tmp_path.glob("IsInf_*.onnx"))))
