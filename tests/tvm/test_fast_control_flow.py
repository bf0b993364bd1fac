"""Branches, loops, recurrent layers and selections, which the fast pipeline runs as such."""

import numpy as np
import onnx
import pytest
from support import command, ops, optimises, parse

from onnx_rewrite import InferenceSession, rewrite
from onnx_rewrite.probe import grading
from onnx_rewrite.probe.sketch import Case
from onnx_rewrite.verify import examples, oracle

STEP = "body = step (int64 i, bool more, float[a] all) => (bool again, float[b] next"
MODELS = {
    "branches of two shapes": """(float[n] x, bool c) => (y) {
      r = If(c) <then_branch = a () => (p) { p = Concat<axis = 0>(x, x) },
                 else_branch = b () => (q) { q = Neg(x) }> y = Exp(r) }""",
    "a branch that fails where it is not taken": """(float[n] x) => (y)
      <int64[1] four = {4}, int64 far = {4}> { s = Shape(x) c = Greater(s, four)
      y = If(c) <then_branch = a () => (p) { p = Gather(x, far) },
                 else_branch = b () => (q) { q = ReduceSum<keepdims = 0>(x) }> }""",
    "rows that meet the input": f"""(float[n] x, int64 t) => (y, z) <int64 k = {{11}}> {{
      m = Mul(t, k) y, rows = Loop(m, "", x) <{STEP}, float[c] row) {{
        again = Identity(more) next = Add(all, x) f = Cast<to = 1>(i) row = Mul(f, all) }}>
      z = Add(rows, x) }}""",
    "a value that grows until the data stops it": f"""(float[n] x) => (y)
      <bool go = {{1}}, float top = {{99}}> {{ start = Abs(x) y = Loop("", go, start) <{STEP}) {{
        sum = ReduceSum(all) next = Concat<axis = 0>(all, sum)
        most = ReduceMax<keepdims = 0>(sum) again = Less(most, top) }}> }}""",
    "a loop in a loop, with a branch": f"""(float[n] x, int64 t) => (y) <float zero = {{0}}> {{
      y = Loop(t, "", x) <{STEP}) {{ again = Identity(more)
        next = Loop(i, "", all) <body = inner (int64 j, bool on, float[a] part)
          => (bool still, float[b] made) {{ still = Identity(on)
          s = ReduceSum<keepdims = 0>(part) c = Less(s, zero)
          made = If(c) <then_branch = a () => (p) {{ p = Sub(x, part) }},
                        else_branch = b () => (q) {{ q = Mul(part, x) }}> }}> }}> }}""",
}


def recurrent(op, hidden, batch, attributes="", lengths=False):
    """With inputs of 3 and of 40 steps."""
    directions, gates = 1 + ("bidi" in attributes), {"LSTM": 4, "GRU": 3, "RNN": 1}[op]
    model = parse(f"""(float[t,{batch},5] x, float[{directions},{batch},{hidden}] first,
      int32[{batch}] n) => (y, h{", c" * (op == "LSTM")}) {{ y, h{", c" * (op == "LSTM")} =
      {op}<hidden_size = {hidden}{attributes}>(x, w, r, b, {"n" if lengths else '""'}, first) }}""")
    rng, width = np.random.default_rng(0), gates * hidden
    for name, shape in {"w": (width, 5), "r": (width, hidden), "b": (2 * width,)}.items():
        weight = rng.normal(0, 0.1, (directions, *shape)).astype("f")
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    feeds = [
        {
            "x": rng.normal(size=(steps, rows, 5)).astype("f"),
            "first": rng.normal(size=(directions, rows, hidden)).astype("f"),
            "n": np.arange(steps, steps - rows, -1, dtype="int32").clip(0),
        }
        for steps, rows in ((3, 4 if batch == "b" else batch), (40, 1 if batch == "b" else batch))
    ]
    return Case(f"{op}{attributes}", model, feeds)


def failures(relax, cases):
    grader = grading.Grader(relax, modes=["fast"], optimise=optimises())
    return {case.name: grade for case in cases if (grade := grader.grade(case)).mark != "pass"}


@pytest.mark.parametrize("name", MODELS)
def test_control_flow_stays_and_is_right(relax, name):
    model = parse(MODELS[name])
    assert {"If", "Loop"} & set(ops(rewrite(model, target="relax-fast").model))
    feeds = [examples.feeds_for(model, variant) for variant in range(5)]
    for count, each in enumerate(feeds, "rows" in name):  # onnxruntime's rows need a step
        each |= {"t": np.array(count)} if "t" in each else {}
    assert failures(relax, [Case(name, model, feeds)]) == {}


def test_recurrent_layers_are_one_kernel_and_right(relax):
    both = ', direction = "bidirectional"'
    cases = [
        recurrent("LSTM", 40, "b", both, lengths=True),
        recurrent("GRU", 70, 2, ', direction = "reverse"'),
        recurrent("GRU", 33, "b", f"{both}, linear_before_reset = 1", lengths=True),
        recurrent("RNN", 150, 1),
    ]
    kept = [ops(rewrite(case.model, target="relax-fast").model) for case in cases]
    assert kept == [["LSTM"], ["GRU"], ["GRU"], ["RNN"]]
    assert failures(relax, cases) == {}


def test_another_cell_is_a_loop(relax):
    case = recurrent("LSTM", 6, "b", ", clip = 0.5", lengths=True)
    assert "Loop" in ops(rewrite(case.model, target="relax-fast").model)
    assert failures(relax, [case]) == {}


def test_ten_times_more_steps_than_the_stack_has_room_for_calls(relax, tmp_path):
    model = parse(f"""(float[1] x, int64 t) => (y, rows) {{ y, rows = Loop(t, "", x)
      <{STEP}, int64 row) {{ again = Identity(more) next = Add(all, x) row = Identity(i) }}> }}""")
    onnx.save(model, tmp_path / "m.onnx")
    ran = command("compile", tmp_path / "m.onnx", "-o", tmp_path / "m.so", "--profile")
    assert (ran.returncode, "built by the fast pipeline" in ran.stdout) == (0, True), ran.stderr
    feeds = {"x": np.ones(1, "f"), "t": np.array(50_000)}
    y, rows = InferenceSession(tmp_path / "m.so").run(None, feeds)
    assert y == 50_001
    assert (rows == np.arange(50_000)).all()


def test_a_merged_decoder_starts_with_empty_caches_that_are_named_as_its_encoders_length(relax):
    model = parse("""(float[1,2,frames,4] hidden, float[1,2,frames,4] past_key, bool cached)
      => (y) {
      y = If(cached) <then_branch = a () => (p) { p = Neg(past_key) },
                      else_branch = b () => (q) { q = Exp(hidden) }> }""")
    hidden = np.ones((1, 2, 3, 4), "f")
    feeds = [
        {"hidden": hidden, "past_key": hidden[:, :, :count], "cached": np.array(count > 0)}
        for count in (0, 3)
    ]
    assert oracle.in_onnxruntime(model, feeds)[0][0].shape == hidden.shape
    assert failures(relax, [Case("merged", model, feeds)]) == {}


def test_heavy_work_on_selected_regions_is_done_at_their_count(relax):
    model = parse("""(float[1,40,6,6] x, float[9,4] boxes, float[9] scores) => (best)
      <int64[1] zero = {0}, int64[1] most = {2}, float floor = {0}, int64[1] columns = {1}> {
      mask = Greater(scores, floor) found = NonZero(mask) at = Squeeze(found, zero)
      some = Gather(boxes, at) images = Sub(at, at)
      pooled = RoiAlign<output_height = 4, output_width = 4>(x, some, images)
      rows = Flatten(pooled) sums = Gemm(rows, w) each = ReduceSum<keepdims = 0>(sums, columns)
      count = Shape(each) k = Min(count, most) best, where = TopK(each, k) }""")
    rng = np.random.default_rng(0)
    weight = rng.normal(0, 0.1, (640, 3)).astype("f")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    rewritten = onnx.shape_inference.infer_shapes(rewrite(model, target="relax-fast").model)
    (pooled,) = (info for info in rewritten.graph.value_info if info.name == "pooled")
    assert pooled.type.tensor_type.shape.dim[0].dim_value != 9
    boxes = np.sort(rng.uniform(-2, 8, (9, 2, 2)), axis=1).reshape(9, 4).astype("f")
    feeds = [
        {"x": rng.normal(size=(1, 40, 6, 6)).astype("f"), "boxes": boxes, "scores": scores}
        for scores in (rng.normal(size=9).astype("f"), np.ones(9, "f"), np.zeros(9, "f"))
    ]
    assert failures(relax, [Case("regions", model, feeds)]) == {}
