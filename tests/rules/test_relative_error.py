"""Each `close` rule keeps the values up to rounding, relative to the value, over the whole range.

A result may be off by a few units in its last place, and by what a change of a few units in the
last place of the inputs does to the original: where terms cancel, no algorithm does better.
"""

import copy
import itertools
import math

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from support import parse

from onnx_rewrite import rewrite
from onnx_rewrite.engine import rulesets
from onnx_rewrite.graph.runtime import session
from onnx_rewrite.verify import examples, oracle

ULPS = {"float16": 4, "float32": 64}
# Past 2**60 the square of a float32 overflows, in onnxruntime's kernels as well.
EXPONENTS = {
    "float16": [-12, -8, -4, 0, 2, 4, 6, 8, 11, 14],
    "float32": [-60, -30, -16, -8, -4, 0, 2, 3, 4, 5, 6, 8, 12, 20, 30, 60],
}
# These are held relative to the largest number that goes in or comes out, as the original is.
OF_THE_LARGEST = {
    "lower-microsoft-gelu": "onnxruntime's kernel rounds 1 + erf too",
    "lower-bias-gelu": "likewise",
    "fuse-gelu": "likewise",
    "lower-parametric-softplus": "onnxruntime's kernel rounds 1 + exp",
    "expand-function-body": "onnxruntime's Sigmoid has an absolute error",
    "unroll-recurrent-layer": "likewise",
    "unroll-quantised-lstm": "likewise",
    "lower-mixture-of-experts": "likewise",
    "lower-quantised-mixture-of-experts": "likewise",
    "dft-by-matmul": "its sines and cosines are rounded, in any algorithm",
    "stft-by-matmul": "likewise",
    "resize-by-gather": "the weights of an interpolation are differences of coordinates",
    "deform-conv-by-gather": "likewise",
}
# The exponents outside which onnxruntime's answer is not what ONNX defines.
WITHIN = {
    "expand-lrn": (-60, 4, "it slides a running sum over the channels, which cancels"),
    "expand-mean-variance-norm": (-8, 60, "it leaves out the epsilon"),
    "range-by-counting": (-60, 6, "it adds the step up, and drifts"),
    "grid-sample-by-gather": (-60, 20, "a coordinate past 2**24 names no pixel"),
}
RULES = [rule for rule in rulesets.built_in_rules().values() if rule.exactness == "close"]
HALF, SINGLE = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT


def retyped(model, old, new):
    model = copy.deepcopy(model)
    for info in (*model.graph.input, *model.graph.output):
        if info.type.tensor_type.elem_type == old:
            info.type.tensor_type.elem_type = new
    for weight in (weight for weight in model.graph.initializer if weight.data_type == old):
        array = numpy_helper.to_array(weight).astype(onnx.helper.tensor_dtype_to_np_dtype(new))
        weight.CopyFrom(numpy_helper.from_array(array, weight.name))
    return model


def rounding_each_step(model):
    """onnxruntime keeps float32 between two ops on float16, unless copies part them. TVM rounds."""
    nodes = list(model.graph.node)
    del model.graph.node[:]
    for node in nodes:
        names = [name for name in node.output if name and node.op_type != "Constant"]
        node.output[:] = [f"{name}#0" if name in names else name for name in node.output]
        model.graph.node.append(node)
        for name in names:
            steps = (f"{name}#0", f"{name}#1"), (f"{name}#1", name)
            model.graph.node.extend(onnx.helper.make_node("Identity", [a], [b]) for a, b in steps)
    return model


def over_the_range(model, exponents):
    """One float input or all at each magnitude: scaled to it, in part, or centred on it."""
    rng, feeds = np.random.default_rng(0), examples.feeds_for(model)
    floats = [name for name, array in feeds.items() if array.dtype.kind == "f"]
    for exponent, kind in itertools.product(exponents, ("scaled", "mixed", "shifted")):
        changed = dict(feeds)
        for name in floats if rng.random() < 0.4 else rng.permutation(floats)[:1]:
            x, size = rng.normal(size=feeds[name].shape), 2.0**exponent
            if kind == "mixed":
                size = size ** rng.integers(0, 2, x.shape)
            x = x + size * rng.choice([-1, 1]) if kind == "shifted" else x * size
            changed[name] = np.asarray(x, feeds[name].dtype)
        yield changed


def nudged(feeds, rng):
    def nudge(x):
        return np.asarray(x * (1 + rng.uniform(-4, 4, x.shape) * np.finfo(x.dtype).eps), x.dtype)

    return {name: nudge(x) if x.dtype.kind == "f" else x for name, x in feeds.items()}


def runner(model):
    """It takes the feeds in the model's own dtypes. The reference has the newest ops."""
    dtypes = {name: array.dtype for name, array in examples.feeds_for(model).items()}
    _, is_onnxruntime = oracle.answers(model, [examples.feeds_for(model)])
    run = (session(model.SerializeToString()) if is_onnxruntime else ReferenceEvaluator(model)).run
    return lambda feeds: [
        np.asarray(each) for each in run(None, {n: x.astype(dtypes[n]) for n, x in feeds.items()})
    ]


def errors(original, rewritten, feeds, of_the_largest):
    """Those that are too large, in outputs where the original does not overflow."""
    rng, others = np.random.default_rng(0), []
    for index, (got, want) in enumerate(zip(rewritten(feeds), original(feeds), strict=True)):
        if got.dtype.kind != "f" or not want.size or not np.isfinite(want.astype(got.dtype)).all():
            continue
        limits, want = np.finfo(got.dtype), want.astype("float64")
        size = max(abs(x).max() for x in (want, *feeds.values())) if of_the_largest else abs(want)
        allowed = ULPS.get(got.dtype.name, 64) * float(limits.eps) * size + float(limits.tiny)
        error = np.nan_to_num(abs(got - want), nan=np.inf)
        if (error > allowed).any():
            others = others or [original(nudged(feeds, rng)) for _ in range(24)]
            near = np.array([each[index].astype(got.dtype) for each in others])
            allowed = allowed + 8 * np.nan_to_num(abs(near - want), nan=np.inf).max(axis=0)
        for at in np.argwhere(error > allowed)[:1]:
            yield f"{got[tuple(at)]}, not {want[tuple(at)]}, from {feeds}"


def variants(rule):
    """Each example with its right answers' model. A lowering is tried in half precision too."""
    for example in (example for example in examples.of(rule) if example.fires):
        model = example.model()
        half = retyped(model, SINGLE, HALF)
        if half != model:
            yield example, "float32", model, model
        if half == model or rule.stage == "legalise":
            yield example, "float16", half, retyped(half, HALF, SINGLE)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
@pytest.mark.sampled(one_in=3)
def test_a_rules_examples_over_the_whole_range(rule):
    tried = 0
    for example, dtype, model, precise in variants(rule):
        try:
            oracle.answers(model, [examples.feeds_for(model)])
        except oracle.NoAnswer:  # the op has no half precision
            assert model != example.model()
            continue
        rewritten = example.rewrite(model).proto
        runners = runner(precise), runner(rounding_each_step(rewritten))
        least, most, _ = WITHIN.get(rule.name, (-math.inf, math.inf, ""))
        for feeds in over_the_range(model, [e for e in EXPONENTS[dtype] if least <= e <= most]):
            for error in errors(*runners, feeds, rule.name in OF_THE_LARGEST):
                pytest.fail(" ".join(f"{example}, {dtype}: {error}".split()))
        tried += 1
    assert tried


FUNCTIONS = {
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Sin": np.sin,
    "Cos": np.cos,
    "Erf": np.vectorize(math.erf),
    "Expm1": np.expm1,
    "Log1p": np.log1p,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("importer", "dtype"),
    [("relay", "float32"), ("relax", "float32"), ("relax", "float16"), ("relax", "float64")],
)
@pytest.mark.sampled(one_in=2)
def test_a_lowered_function_at_every_magnitude_in_tvm(importer, dtype, request):
    """With no allowance for cancellation: each input is exact, and so is what is asked."""
    tvm, limits = request.getfixturevalue(importer), np.finfo(dtype)
    name = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    sizes = 2.0 ** np.linspace(limits.minexp, limits.maxexp - 0.01, 3000)
    sizes = np.concatenate([sizes, np.linspace(0, 120, 2000), np.arange(200) * np.pi / 2])
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    # Relay's VM has no Sin, Cos or Erf of dynamic doubles, and no rule to lower them.
    ops = [op for op in FUNCTIONS if dtype != "float64" or op not in ("Sin", "Cos", "Erf")]
    body = " ".join(f"y{op} = {op}(x)" for op in ops)
    model = parse(f"opset 29 ({name}[n] x) => ({', '.join(f'y{op}' for op in ops)}) {{ {body} }}")
    result = rewrite(model)
    assert not result.blockers
    run = tvm.run(result.model.SerializeToString(), [{"x": x}], "vm")
    assert (run.stage, run.cause) == ("", "")
    for op, got in zip(ops, run.outputs[0], strict=True):
        want = FUNCTIONS[op](x.astype("float64")).astype(dtype)
        # exp(x) is subnormal a little before x * exp(x) is.
        least = limits.tiny * (1000 if op == "Mish" and dtype != "float16" else 1)
        np.testing.assert_allclose(got, want, 8 * limits.eps, least, err_msg=op)
