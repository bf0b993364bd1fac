"""A library refuses what onnxruntime refuses, under TVM's runtime alone, and lives on."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support import parse

from onnx_rewrite import rewrite
from onnx_rewrite.compile.guards import placing
from onnx_rewrite.verify import oracle

MANUAL = (Path(__file__).parents[2] / "docs/compile.md").read_text()
TRY_EACH = """
{manual}
import sys
said = []
for number, path in enumerate(sys.argv[2:]):
    try:
        np.savez(path + ".out", *run(sys.argv[1], np.load(path)))
        said.append(None)
    except Exception as error:
        said.append(str(error))
print(json.dumps(said))
"""
LEAST = -(2**63)


def floats(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype("float32")


def ints(listed):
    return np.array(listed, "int64")


# A model, inputs that it takes, and changes to those with what the library has to say.
INDEXING = {
    "gather": (
        "(float[n,2] x, int64[m] i) => (y) { y = Gather(x, i) }",
        {"x": floats(3, 2), "i": ints([2, -3])},
        ({"i": ints([0, 3])}, r"Gather 'y': the index 3 in 'i' is outside dim 0 of 'x'.* -3 to 2"),
        ({"i": ints([-4])}, "the index -4"),
        ({"i": ints([10**12])}, "the index 1000000000000"),
        ({"x": floats(0, 2)}, "the index 2"),
    ),
    "computed": (
        "(float[3,4] x, int32[m] i) => (y) { j = Add(i, i) y = Gather<axis = 1>(x, j) }",
        {"x": floats(3, 4), "i": np.array([1, -2], "int32")},
        ({"i": np.array([1, 2], "int32")}, "the index 4 in 'j' is outside dim 1"),
    ),
    "constant": (
        "(float[n,2] x) => (y) <int64 i = {2}> { y = Gather(x, i) }",
        {"x": floats(3, 2)},
        ({"x": floats(2, 2)}, "the index 2"),
    ),
    "elements": (
        "(float[3,4] x, int64[m,2] i) => (y) { j = Neg(i) y = GatherElements<axis = 1>(x, j) }",
        {"x": floats(3, 4), "i": ints([[4, -3]])},
        ({"i": ints([[0, -4]])}, "the index 4"),  # it would be the next row's first
        ({"i": ints([[0, 5]])}, "the index -5"),
        ({"i": ints([[0, 0]] * 4)}, r"shape \[4, 2\] is larger than"),
    ),
    "coordinates": (
        "(float[3,4] x, int64[m,2] i) => (y) { y = GatherND(x, i) }",
        {"x": floats(3, 4), "i": ints([[-3, 3]])},
        ({"i": ints([[0, 0], [0, 4]])}, "the index 4 in 'i' is outside dim 1"),
        ({"i": ints([[3, 0]])}, "the index 3 in 'i' is outside dim 0"),
    ),
    "scatter": (
        "(float[n,2] x, int64[m,1] i, float[k,2] u) => (y) { y = ScatterND(x, i, u) }",
        {"x": floats(3, 2), "i": ints([[-1]]), "u": floats(1, 2)},
        ({"i": ints([[1000]])}, "ScatterND 'y': the index 1000"),
        ({"i": ints([[0], [1]])}, r"'u' of shape \[1, 2\] must equal dim 0 of 'i'"),
    ),
    "scatter_elements": (
        "(float[3,4] x, int64[1,2] i, float[1,2] u) => (y) { y = ScatterElements(x, i, u) }",
        {"x": floats(3, 4), "i": ints([[2, -3]]), "u": floats(1, 2)},
        ({"i": ints([[3, 0]])}, "the index 3"),
    ),
    "divide": (
        "(int64[n] a, int64[n] b) => (q, r) { c = Neg(b) q = Div(a, c) r = Mod(a, b) }",
        {"a": ints([LEAST, 5]), "b": ints([-2, 1])},
        ({"b": ints([2, 0])}, "integer division by zero, as '[bc]' has a 0 at element 1"),
        ({"b": ints([1, 1])}, f"{LEAST} divided by -1", "traps onnxruntime too"),
    ),
}
DIMS = {
    "broadcast": (
        "(float[n,4] a, float[m,4] b) => (y) { y = Add(a, b) }",
        {"a": floats(1, 4), "b": floats(3, 4)},
        (
            {"a": floats(5, 4)},
            r"Add 'y': 'a' of shape \[5, 4\] and 'b' .*\[3, 4\] do not broadcast",
        ),
    ),
    "positions": (
        """(float[n] x) => (y) <float[4] table = {1, 2, 3, 4}, int64[1] zero = {0}> {
          s = Shape(x) p = Slice(table, zero, s) y = Add(x, p) }""",
        {"x": floats(4)},
        ({"x": floats(6)}, r"\[6\] and 'p' of shape \[4\] do not broadcast"),
    ),
    "product": (
        "(float[2,k] a, float[j,3] b) => (y) { y = MatMul(a, b) }",
        {"a": floats(2, 5), "b": floats(5, 3)},
        ({"b": floats(4, 3)}, r"dim 1 of 'a' of shape \[2, 5\] must equal dim 0 of 'b'"),
    ),
    "concat": (
        "(float[2,n] a, float[1,m] b) => (y) { y = Concat<axis = 0>(a, b) }",
        {"a": floats(2, 5), "b": floats(1, 5)},
        ({"b": floats(1, 4)}, r"Concat 'y': dim 1 of 'b' of shape \[1, 4\]"),
    ),
    "reshape": (
        "(float[n] x) => (y) <int64[2] s = {-1, 3}> { y = Reshape(x, s) }",
        {"x": floats(6)},
        ({"x": floats(7)}, r"shape \[7\] cannot take the shape \[-1, 3\]"),
    ),
    "squeeze": (
        "(float[n,2] x) => (y) <int64[1] a = {0}> { y = Squeeze(x, a) }",
        {"x": floats(1, 2)},
        ({"x": floats(2, 2)}, "is not 1"),
    ),
    "split": (
        "(float[n] x) => (y, z) <int64[2] s = {1, 2}> { y, z = Split(x, s) }",
        {"x": floats(3)},
        ({"x": floats(2)}, r"cannot be split into \[1, 2\]"),
    ),
    "arg_max": (
        "(float[2,n] x) => (y) { y = ArgMax<axis = 1>(x) }",
        {"x": floats(2, 3)},
        ({"x": floats(2, 0)}, "is empty"),
    ),
}
SIZES_FROM_DATA = {
    "window": (
        "(float[1,1,n] x) => (y) <float[1,1,3] w = {1, 2, 3}> { y = Conv(x, w) }",
        {"x": floats(1, 1, 3)},
        ({"x": floats(1, 1, 1)}, r"\[1, 1, 1\] is too small for its window"),
    ),
    "reshape": (
        "(float[6] x, int64[2] s) => (y) { y = Reshape(x, s) }",
        {"x": floats(6), "s": ints([-1, 2])},
        ({"s": ints([2, 2])}, r"cannot take the shape \[2, 2\]"),
        ({"s": ints([-1, -1])}, "cannot take the shape"),
        ({"s": ints([-2, -3])}, "cannot take the shape"),
    ),
    "fill": (
        "(int64[2] s) => (y) { t = Abs(s) u = Min(s, t) y = ConstantOfShape(u) }",
        {"s": ints([2, 3])},
        ({"s": ints([2, -3])}, r"would have the shape \[2, -3\]"),
        ({"s": ints([2**40, 2**40])}, "would not fit in memory"),
    ),
    "range": (
        "(int64 a, int64 b, int64 c) => (y) { y = Range(a, b, c) }",
        {"a": ints(1), "b": ints(7), "c": ints(2)},
        ({"c": ints(0)}, "its step is 0"),
        ({"b": ints(2**55)}, "would not fit in memory"),
    ),
    "selection": (
        """(float[n] x, float[m] z) => (y) <float zero = {0}> {
          c = Greater(x, zero) p = Compress(x, c) y = Add(p, z) }""",
        {"x": np.array([1, -1, 2], "f"), "z": floats(2)},
        ({"z": floats(3)}, r"'p' of shape \[2\] and 'z' of shape \[3\]"),
    ),
}


def joined(cases):
    """One model of all, so that one build serves them. Each name gets its case's as a prefix."""
    whole, feeds = parse("(float[1] unused) => (float[1] same) { same = Neg(unused) }"), {}
    for name, (source, good, *_) in cases.items():
        graph = onnx.compose.add_prefix_graph(parse(source).graph, f"{name}/")
        for dim in (dim for port in graph.input for dim in port.type.tensor_type.shape.dim):
            if dim.dim_param:
                dim.dim_param = f"{name}_{dim.dim_param}"
        whole.graph.MergeFrom(graph)
        feeds |= {f"{name}/{key}": array for key, array in good.items()}
    return whole, feeds | {"unused": floats(1)}


def attempts(tvm, library, requests):
    """What TVM's runtime says to each, all in one process; None where it answers."""
    paths = [library.with_name(f"{number}.npz") for number in range(len(requests))]
    for path, feeds in zip(paths, requests, strict=True):
        np.savez(path, **feeds)
    script = TRY_EACH.format(manual=re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1])
    done = subprocess.run(
        [tvm.python, "-c", script, library, *paths], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def assert_refuses(tvm, folder, cases, pipeline="fast"):
    (model, good), library = joined(cases), folder / "m.so"
    np.savez(folder / "good.npz", **good)
    made = rewrite(model).compile(
        library,
        tvm_python=tvm.python,
        tvm_target="llvm",
        inputs=folder / "good.npz",
        pipeline=pipeline,
    )
    assert made.verified and made.pipeline == pipeline
    peer, requests, wanted = onnxruntime.InferenceSession(model.SerializeToString()), [], []
    for name, (_, _, *changes) in cases.items():
        for change, message, *is_deadly in changes:
            requests.append(good | {f"{name}/{key}": array for key, array in change.items()})
            wanted.append((name, message))
            if not is_deadly:
                with pytest.raises(Exception, match="ONNXRuntimeError"):
                    peer.run(None, requests[-1])
    *said, last = attempts(tvm, library, [*requests, good])
    missed = [
        (name, message, text)
        for (name, message), text in zip(wanted, said, strict=True)
        if not re.search(message, (text or "").replace(f"{name}/", ""))
    ]
    assert missed == [] and last is None
    with np.load(folder / f"{len(requests)}.npz.out.npz") as out:
        assert oracle.mismatch(list(out.values()), peer.run(None, good)) == ""


def test_indices_divisors_and_dims(tvm, tmp_path):
    assert_refuses(tvm, tmp_path, INDEXING | DIMS)


def test_sizes_that_the_data_decides(relax, tmp_path):
    assert_refuses(relax, tmp_path, SIZES_FROM_DATA)


def test_a_branch_or_a_loop_is_checked_only_where_it_runs(tvm, tmp_path):
    model = parse("""(float[3] x, int64 i, int64 n, bool c) => (float y, float total)
      <float zero = {0}, bool yes = {1}, int64 most = {5}> {
      y = If(c) <then_branch = a () => (p) { p = Gather(x, i) },
                 else_branch = b () => (q) { q = Neg(zero) }>
      steps = Min(n, most)
      total = Loop(steps, yes, zero) <body = f (int64 k, bool go, float sum) => (bool on, float s) {
        e = Gather(x, k) s = Add(sum, e) on = Identity(go) }> }""")
    good = {"x": floats(3), "i": ints(2), "n": ints(3), "c": np.array(True)}
    np.savez(given := tmp_path / "good.npz", **good)
    library, options = tmp_path / "m.so", {"tvm_python": tvm.python, "tvm_target": "llvm"}
    assert rewrite(model).compile(library, inputs=given, **options).verified
    changes = {"i": ints(9)}, {"n": ints(4)}, {"i": ints(9), "c": np.array(False)}
    branch, loop, idle = attempts(tvm, library, [good | change for change in changes])
    assert "the index 9" in branch and "the index 3" in loop and idle is None


def test_branches_that_use_the_same_names_keep_their_own_checks(tvm, tmp_path):
    model = parse("""(float[3] x, float[6] z, int64 i, bool c) => (float y) {
      y = If(c) <then_branch = a () => (p) { k = Add(i, i) p = Gather(x, k) },
                 else_branch = b () => (p) { j = Abs(i) p = Gather(z, j) }> }""")
    good = {"x": floats(3), "z": floats(6), "i": ints(1), "c": np.array(True)}
    np.savez(given := tmp_path / "good.npz", **good)
    library, options = tmp_path / "m.so", {"tvm_python": tvm.python, "tvm_target": "llvm"}
    assert rewrite(model).compile(library, inputs=given, **options).verified
    changes = {"i": ints(5)}, {"i": ints(5), "c": np.array(False)}
    short, long = attempts(tvm, library, [good | change for change in changes])
    assert "the index 10" in short and long is None


def test_the_check_takes_inputs_that_a_pools_window_fits(relax, tmp_path):
    """At 32 by 64, its first try, onnxruntime would still answer."""
    model = parse("""(float[1,1,h,w] x) => (y) {
      p = MaxPool<kernel_shape = [40, 2], strides = [40, 2]>(x) y = GlobalAveragePool(p) }""")
    made = rewrite(model).compile(tmp_path / "m.so", tvm_python=relax.python, tvm_target="llvm")
    assert made.verified and made.timed_shapes["x"][2] >= 40


def test_relays_graph_executor(relay, tmp_path):
    source, good, *changes = INDEXING["elements"]
    cases = {
        "scatter": INDEXING["scatter_elements"],
        "a": (source.replace("[m,", "[1,"), good, *changes[:2]),
    }
    assert_refuses(relay, tmp_path, cases)
    assert json.loads((tmp_path / "m.so.json").read_text())["executor"] == "graph"


def test_the_stock_pipeline_of_an_older_relax(older_relax, tmp_path):
    cases = {"computed": INDEXING["computed"], "broadcast": DIMS["broadcast"]}
    assert_refuses(older_relax[0], tmp_path, cases, "stock")


def test_a_bound_a_shared_dim_and_short_noise_are_named(tvm, tmp_path):
    model = parse("""(float[n,1] x, float[n,3] z) => (y, drawn) {
      s = Shape(z) e = Expand(x, s) y = Add(e, z)
      both = Concat<axis = 0>(x, x) drawn = RandomNormalLike(both) }""")
    result = rewrite(model, dims={"n": "<=4"}, rules="default,random-as-inputs")
    noise = result.model.graph.input[-1].name
    np.savez(
        tmp_path / "good.npz",
        **(good := {"x": floats(2, 1), "z": floats(2, 3), noise: floats(4, 1)}),
    )
    result.compile(
        tmp_path / "m.so", tvm_python=tvm.python, tvm_target="llvm", inputs=tmp_path / "good.npz"
    )
    long = {"x": floats(5, 1), "z": floats(5, 3), noise: floats(10, 1)}
    requests = [long, good | {"x": floats(1, 1)}, good | {noise: floats(3, 1)}, good]
    over, differ, short, fine = attempts(tvm, tmp_path / "m.so", requests)
    assert "dim 0 of 'x' of shape [5, 1] is over its bound of 4" in over
    assert "'z' of shape [2, 3] must equal dim 0 of 'x' of shape [1, 1]" in differ
    assert "the model needs 4, and is given 3" in short and fine is None


@pytest.mark.parametrize(
    "source",
    [
        "(float[n,3] x, float[n,3] z) => (y) { a = Add(x, z) y = Concat<axis = 1>(a, x) }",
        "(float[256] t, uint8[n] i) => (y) { j = Cast<to = 6>(i) y = Gather(t, j) }",
        """(float[n] x) => (y) <int64 zero = {0}, int64 one = {1}> {
          n = Size(x) i = Range(zero, n, one) y = Gather(x, i) }""",
        """(float[4] x, int64[n] i) => (y) <int64 low = {0}, int64 high = {3}> {
          a = Max(i, low) b = Min(a, high) y = Gather(x, b) }""",
        "(int64[n] x) => (y) <int64 d = {3}> { y = Div(x, d) }",
    ],
)
def test_what_is_proved_is_not_checked(source):
    guards = placing.guards(rewrite(parse(source), target="relax")._record, shares_dims=True)
    lines = [line for guard in guards for line in guard.program.splitlines()]
    assert [line for line in lines if "calls both" not in line] == []
