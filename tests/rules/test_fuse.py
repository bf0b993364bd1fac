"""The `fuse` set, on the ways in which exporters write each op."""

import re

import numpy as np
import pytest
from support import assert_right_in_tvm, assert_same_answers, ops, parse, rules_fired

from onnx_rewrite import rewrite
from onnx_rewrite.verify import examples

NUMBERS = """float one = {1}, float two = {2}, float three = {3}, float half = {0.5},
  float zero = {0}, float eps = {1e-5},
  float root2 = {1.4142135}, float over = {0.70710678}, float k = {0.044715},
  float slope = {0.79788456}, float minus_half = {-0.5}, float quarter = {0.25},
  float[4] g = {1, -2, 3, 0.5}, float[4] b = {4, 5, -6, 7}, int64[1] last = {-1},
  int64[3] kept = {0, 3, 1}, float lowest = {-3.4028235e38}, float infinite = {-inf}"""
CENTRED = "m = ReduceMean<axes = [-1]>(x) c = Sub(x, m)"
VARIANCE = f"{CENTRED} p = Pow(c, two) v = ReduceMean<axes = [-1]>(p) a = Add(v, eps)"
POWER = "p = Pow(x, two) v = ReduceMean<axes = [2]>(p) a = Add(v, eps)"
IDIOMS = {
    "LayerNormalization": {
        "torch": f"{VARIANCE} d = Sqrt(a) n = Div(c, d) s = Mul(n, g) y = Add(s, b)",
        "no-affine": f"{VARIANCE} d = Pow(a, minus_half) y = Mul(d, c)",
        "centred-twice": f"{VARIANCE} d = Sqrt(a) e = Sub(x, m) n = Div(e, d) y = Mul(g, n)",
        "flax": """t = ReduceSum<keepdims = 0>(x, last) m = Mul(t, quarter) q = Mul(x, x)
          u = ReduceSum<keepdims = 0>(q, last) w = Mul(u, quarter) mm = Mul(m, m) v = Sub(w, mm)
          p = Max(zero, v) r = Reshape(p, kept) a = Add(r, eps) d = Sqrt(a) i = Reciprocal(d)
          f = Mul(i, g) km = Reshape(m, kept) c = Sub(x, km) s = Mul(c, f) y = Add(s, b)""",
    },
    "RMSNormalization": {
        "llama": f"{POWER} d = Sqrt(a) i = Div(one, d) n = Mul(x, i) y = Mul(g, n)",
        "t5": f"{POWER} d = Sqrt(a) n = Div(x, d) y = Mul(n, g)",
    },
    "Gelu": {
        "torch": "d = Div(x, root2) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half)",
        "dynamo": "d = Div(x, root2) e = Erf(d) a = Add(e, one) m = Mul(half, a) y = Mul(x, m)",
        "keras": "d = Mul(x, over) e = Erf(d) a = Add(one, e) m = Mul(half, x) y = Mul(m, a)",
        "erfc": """n = Neg(x) d = Mul(n, over) e = Erf(d) a = Sub(one, e) m = Mul(half, x)
          y = Mul(m, a)""",
        "gpt2": """h = Mul(x, half) p = Pow(x, three) c = Mul(p, k) s = Add(x, c) u = Mul(s, slope)
          t = Tanh(u) a = Add(t, one) y = Mul(h, a)""",
        "jax": """l = Mul(k, x) q = Mul(x, l) c = Mul(x, q) s = Add(x, c) u = Mul(slope, s)
          t = Tanh(u) a = Add(one, t) h = Mul(half, a) y = Mul(x, h)""",
        "bloom": """h = Mul(x, half) l = Mul(x, k) q = Mul(l, x) s = Add(q, one) r = Mul(x, slope)
          u = Mul(r, s) t = Tanh(u) a = Add(t, one) y = Mul(h, a)""",
    },
}
ALL = [pytest.param(op, b, id=f"{op}-{n}") for op in IDIOMS for n, b in IDIOMS[op].items()]


def model_of(body, inputs="float[n,3,4] x", opset=13):
    return parse(f"opset {opset} ({inputs}) => (y) <{NUMBERS}> {{ {body} }}")


def fused(model, target):
    result = rewrite(model, rules="fuse,default", target=target)
    assert rules_fired(rewrite(result.model, rules="fuse,default", target=target)) == []
    return result


@pytest.mark.parametrize(("op", "body"), ALL)
def test_each_idiom_becomes_the_one_op(op, body):
    model = model_of(body)
    result = fused(model, "relax")
    assert ops(result.model) == [op]
    assert_same_answers(model, result.model)


@pytest.mark.parametrize("dims", ["2,3,4", "n,3,4", "2,3,n"])
@pytest.mark.parametrize("op", IDIOMS)
def test_fusing_and_legalising_come_to_rest(op, dims):
    body = next(iter(IDIOMS[op].values()))
    model = model_of(re.sub(r"\b[gb]\b", "two", body), f"float[{dims}] x")
    result = fused(model, "tvm")
    assert not result.blockers
    assert_same_answers(model, result.model)


@pytest.mark.parametrize("op", ["RMSNormalization", "Gelu"])
def test_the_opset_is_not_raised_for_an_op_that_the_target_lacks(op):
    model = model_of(next(iter(IDIOMS[op].values())))
    assert fused(model, "relay").model == rewrite(model, target="relay").model


def test_the_opset_is_not_raised_at_the_cost_of_another_node():
    body = IDIOMS["Gelu"]["torch"].replace("y =", "z =") + " y = ReduceMean<axes = [0, 1]>(z)"
    result = fused(model_of(body, "float[2,3,4] x"), "relay")
    assert result.model.opset_import[0].version == 13


@pytest.mark.parametrize(
    "body",
    [
        VARIANCE.replace("(x) c", "(x) o = Neg(x) c").replace("Sub(x", "Sub(o")
        + " d = Sqrt(a) y = Div(c, d)",
        f"{VARIANCE.replace('Add(v, eps)', 'Sqrt(v)')} d = Add(a, eps) y = Div(c, d)",
        VARIANCE.replace("[-1]>(p)", "[-1], keepdims = 0>(p)") + " d = Sqrt(a) y = Div(c, d)",
        VARIANCE.replace("[-1]>(p)", "[1, 2]>(p)") + " d = Sqrt(a) y = Div(c, d)",
    ],
    ids=["mean-of-another", "epsilon-outside", "broadcast-askew", "other-axes"],
)
def test_what_only_looks_like_a_layer_norm_stays(body):
    model = model_of(body, "float[4,4,4] x")
    result = fused(model, "relax")
    assert "LayerNormalization" not in ops(result.model)
    assert_same_answers(model, result.model)


def test_a_fused_layer_norm_stays_right_far_from_zero(tvm):
    model = model_of(IDIOMS["LayerNormalization"]["torch"], "float[2,3,4] x")
    result = fused(model, tvm.importer)
    assert ops(result.model) == ["LayerNormalization"]
    x = np.random.default_rng(0).integers(-8, 8, (2, 3, 4)).astype("f") / 4 + 4096
    assert_right_in_tvm(tvm, result, model, [{"x": x}])


HEADS = "float[n,2,s,4] q, float[n,2,t,4] key, float[n,2,t,4] v"
KEYS = "kt = Transpose<perm = [0, 1, 3, 2]>(key)"
ATTENTION = {
    "bert": (
        f"{HEADS}, bool[n,1,1,t] m",
        f"{KEYS} p = MatMul(q, kt) d = Div(p, two) a = Where(m, zero, lowest) l = Add(d, a)",
    ),
    "sdpa": (
        f"{HEADS}, bool[s,t] m",
        f"""{KEYS} sq = Mul(q, over) sk = Mul(kt, over) p = MatMul(sq, sk)
        a = Where(m, zero, infinite) l = Add(p, a)""",
    ),
    "gpt2": (f"{HEADS}, bool[1,1,s,t] m", f"{KEYS} p = MatMul(q, kt) l = Where(m, p, lowest)"),
    "masked-fill": (f"{HEADS}, bool[t] m", f"{KEYS} p = MatMul(q, kt) l = Where(m, lowest, p)"),
    "scaled-mask": (
        f"{HEADS}, bool[n,1,1,t] m",
        f"""{KEYS} p = MatMul(q, kt) f = Cast<to = 1>(m) off = Sub(one, f) a = Mul(off, lowest)
        l = Add(p, a)""",
    ),
    "bmm": (
        "float[n,s,4] q, float[n,4,t] kt, float[n,t,4] v, float[n,s,t] m",
        "sq = Mul(q, half) p = MatMul(sq, kt) l = Add(m, p)",
    ),
}


@pytest.mark.parametrize("name", ATTENTION)
@pytest.mark.parametrize("hides_all", [False, True])
def test_attention_is_fused_where_the_target_has_it(name, hides_all):
    inputs, logits = ATTENTION[name]
    cleared = "w = Softmax(l) nan = IsNaN(w) c = Where(nan, zero, w)"
    weights = cleared if name == "sdpa" else "c = Softmax(l)"
    model = model_of(f"{logits} {weights} y = MatMul(c, v)", inputs)
    result = fused(model, "onnx")
    assert "Attention" in ops(result.model) and "Softmax" not in ops(result.model)
    feeds = examples.feeds_for(model)
    if hides_all:
        feeds["m"][...] = name == "masked-fill"
    assert_same_answers(model, result.model, [feeds])
    assert "fuse-attention" not in rules_fired(fused(model, "tvm"))
