"""Attention over a cache in the fast pipeline."""

import numpy as np
import onnx
import pytest
from support import ops, optimises, parse

from onnx_rewrite import rewrite
from onnx_rewrite.probe import grading
from onnx_rewrite.probe.sketch import Case

HEADS, SHARED, SIZE = 4, 2, 16


def grouped(dtype, attributes, is_packed):
    """A padded prompt, a step, and several tokens behind a cache, each for two samples."""
    kind, widths = {"float32": "float"}.get(dtype, dtype), [HEADS * SIZE, *[SHARED * SIZE] * 2]
    widths = {"q": sum(widths)} if is_packed else dict(zip("qkv", widths, strict=True))
    declared = ", ".join(f"{kind}[b,s,{width}] {name}" for name, width in widths.items())
    model = parse(f"""({declared}, {kind}[b,{SHARED},p,d] old_k, {kind}[b,{SHARED},p,d] old_v,
      int32[b] last, int32 total) => (y, keys, values) {{ y, keys, values =
      com.microsoft.GroupQueryAttention<num_heads = {HEADS}, kv_num_heads = {SHARED}{attributes}>
      ({'q, "", ""' if is_packed else "q, k, v"}, old_k, old_v, last, total, cos, sin) }}""")
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 6, (99, SIZE // 2))
    for name, table in {"cos": np.cos(angles), "sin": np.sin(angles)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(table.astype(dtype), name))

    def feeds(count, cached, lasts):
        shapes = {name: (len(lasts), count, width) for name, width in widths.items()}
        shapes |= dict.fromkeys(("old_k", "old_v"), (len(lasts), SHARED, cached, SIZE))
        arrays = {name: rng.normal(size=shape).astype(dtype) for name, shape in shapes.items()}
        return arrays | {"last": np.int32(lasts), "total": np.array(cached + count, "int32")}

    return Case(
        attributes, model, [feeds(40, 0, [39, 20]), feeds(1, 40, [40, 21]), feeds(9, 50, [58])]
    )


@pytest.mark.parametrize(
    "form",
    [
        ("float32", ", do_rotary = 1", True),
        ("float32", ", do_rotary = 1, rotary_interleaved = 1, local_window_size = 7", False),
        ("float16", ", do_rotary = 1, scale = 0.1", True),
        ("float32", ", softcap = 1.5, local_window_size = 7", True),
    ],
    ids=["packed", "window", "float16", "cap"],
)
def test_grouped_attention_stays_whole_and_is_right(relax, form):
    case = grouped(*form)
    assert ops(rewrite(case.model, target="relax-fast").model) == ["GroupQueryAttention"]
    grade = grading.Grader(relax, modes=["fast"], optimise=optimises()).grade(case)
    assert grade.mark == "pass", grade.cause


def test_heads_that_an_exporter_repeats_are_not_copied(relax):
    model = parse("""(float[1,4,s,8] q, float[1,2,p,8] past, float[1,2,s,8] fresh) => (y, all)
      <int64[1] group = {2}, int64[5] twice = {1, 1, 2, 1, 1}, int64[4] heads = {1, 4, -1, 8}> {
      all = Concat<axis = 2>(past, fresh) u = Unsqueeze(all, group) e = Expand(u, twice)
      r = Reshape(e, heads) t = Transpose<perm = [0, 1, 3, 2]>(r) scores = MatMul(q, t)
      w = Softmax(scores) y = MatMul(w, r) }""")
    result = rewrite(model, target="relax-fast", rules="fuse,default", skip="check-shared-dims")
    assert ops(result.model) == ["Concat", "Attention"]
    rng = np.random.default_rng(0)
    shapes = {"q": (1, 4, 3, 8), "past": (1, 2, 5, 8), "fresh": (1, 2, 3, 8)}
    feeds = [{name: rng.normal(size=shape).astype("f") for name, shape in shapes.items()}]
    assert grading.Grader(relax, modes=["fast"]).grade(Case("", model, feeds)).mark == "pass"
