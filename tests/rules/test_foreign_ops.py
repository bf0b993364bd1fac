"""Ops that ONNX does not define at the model's opset mean what onnxruntime computes."""

import foreign_nodes
import numpy as np
import onnx
import pytest
from support import assert_right_in_tvm, assert_same_answers, ops, parse, rules_fired

from onnx_rewrite import rewrite
from onnx_rewrite.engine import rulesets
from onnx_rewrite.graph import schema
from onnx_rewrite.probe import generators, sketch
from onnx_rewrite.verify import examples, oracle

DRAWS = 12


def lowered_and_right(model, feeds):
    """Whether onnxruntime runs the node and we lower it. If so, the answers must agree."""
    try:
        (wants,) = oracle.in_onnxruntime(model, [feeds])
    except oracle.NoAnswer:
        return False
    result, node = rewrite(model, target="relax"), model.graph.node[0]
    if (node.domain, node.op_type) in {(n.domain, n.op_type) for n in result.model.graph.node}:
        assert node.op_type in [blocker.op.rpartition(".")[2] for blocker in result.blockers]
        return False
    (gots,) = oracle.in_onnxruntime(result.model, [feeds])
    assert oracle.mismatch(gots, wants, steps=int(node.op_type.startswith("Q"))) == ""
    return True


@pytest.mark.parametrize("kind", foreign_nodes.DRAWERS)
@pytest.mark.sampled(one_in=2)
def test_a_drawn_node_computes_what_it_does_in_onnxruntime(kind):
    assert sum(lowered_and_right(*foreign_nodes.draw(kind, seed)) for seed in range(DRAWS))


def test_every_lowered_op_of_onnxruntime_is_drawn():
    rules = [rule for rule in rulesets.select("default") if rule.stage == "legalise"]
    kinds = {op for rule in rules for op in rule.ops if rule.is_legacy or "microsoft" in op}
    assert kinds <= set(foreign_nodes.DRAWERS)


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        pytest.param("com.microsoft.MultiHeadAttention", 146, id="cache-that-is-no-output"),
        pytest.param("com.microsoft.MatMulIntegerToFloat", 24, id="bias-and-scales-by-row"),
        pytest.param("com.microsoft.TransposeMatMul", 21, id="transposed-times-vector"),
    ],
)
def test_what_onnxruntime_computes_against_its_own_schema_is_a_blocker(kind, seed):
    model, _ = foreign_nodes.draw(kind, seed)
    assert kind in [blocker.op for blocker in rewrite(model, target="relax").blockers]


@pytest.mark.parametrize("dims", ["3,5", "1,3", "4,2", "s,t"])
def test_causal_attention_to_another_number_of_keys(dims, relax):
    queries, keys = dims.split(",")
    model = parse(f"""(float[1,{queries},4] q, float[1,{keys},4] k) => (y) {{
      y = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(q, k, k) }}""")
    feeds = examples.feeds_for(model)
    feeds["k"] = examples.feeds_for(model, 1)["k"]
    assert_right_in_tvm(relax, rewrite(model, target="relax"), model, [feeds])


@pytest.mark.parametrize("softcap", [0.0, 2.0])
def test_the_window_of_a_padded_query(softcap):
    model = parse(f"""(float[2,5,8] x) => (y, k, v) <int32[2] last = {{4, 1}}, int32 all = {{5}}> {{
      y, k, v = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1,
        local_window_size = 2, softcap = {softcap}>(x, x, x, "", "", last, all) }}""")
    assert lowered_and_right(model, examples.feeds_for(model))


@pytest.mark.parametrize("dims", ["n,3,1", "2,3,2", "2,3,3", "2,3,1,2"])
def test_a_scaler_takes_its_features_in_turn(dims):
    model = parse(f"""(float[{dims}] x) => (y) {{
      y = ai.onnx.ml.Scaler<offset = [1.0, 2.0, 3.0], scale = [0.5, 3.0, -1.0]>(x) }}""")
    assert lowered_and_right(model, examples.feeds_for(model))


def test_a_quantised_pool_counts_the_window_past_its_pads():
    model = parse("""(uint8[1,1,5] x) => (y) <float s = {1}, float t = {0.02}, uint8 z = {0}> {
      y = com.microsoft.QLinearAveragePool<kernel_shape = [2], strides = [2], ceil_mode = 1,
        count_include_pad = 1>(x, s, z, t, z) }""")
    assert lowered_and_right(model, {"x": np.full((1, 1, 5), 2, "uint8")})


def test_the_statistics_of_a_skip_layer_norm(tvm):
    model = parse("""(float[2,3,4] x, float[4] g) => (y, mean, inverse, total) {
      s = Neg(g) skip = Add(x, s)
      y, mean, inverse, total = com.microsoft.SkipLayerNormalization(x, skip, g, s) }""")
    assert_right_in_tvm(tvm, rewrite(model), model)


@pytest.mark.parametrize(
    "call",
    [
        "MeanVarianceNormalization<across_channels = 1, normalize_variance = 0>(e)",
        "LayerNormalization<axis = 2>(e, g)",
        "ImageScaler<scale = 0.5, bias = [1.0, 2.0]>(e)",
        "ThresholdedRelu(e)",
    ],
    ids=lambda call: call[:5],
)
def test_raising_the_opset_waits_for_an_op_that_it_would_change(call):
    model = parse(f"""opset 7 (float[2,2,2,2] x, float[2,2] g) => (y) {{
      e = Softplus(x) a = {call} b = {call.replace("(e", "(a")} y = PRelu(b, g) }}""")
    result = rewrite(model)
    assert "raise-opset" in rules_fired(result) and not result.blockers
    assert_same_answers(model, result.model)


def _first_opset(op):
    return next((opset for opset in range(1, 30) if schema.find("", op, opset)), 0)


generators.register_all()
LEGACY = {op for rule in rulesets.select("default") if rule.is_legacy for op in rule.ops}
LATER = sorted(op for op in sketch.GENERATORS if _first_opset(op) > 7 and op not in LEGACY)


@pytest.mark.parametrize("op", LATER)
def test_an_op_of_a_later_opset_is_left_alone_and_flagged(op):
    model = sketch.draw(op, 0).model
    next(o for o in model.opset_import if not o.domain).version = _first_opset(op) - 1
    (node,) = (node for node in model.graph.node if node.op_type == op)
    known = {info.name for info in (*model.graph.input, *model.graph.initializer)}
    for name in set(node.input) - known - {""}:
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, 1, [2]))
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    graph = onnx.helper.make_graph([node], "g", model.graph.input, outputs, model.graph.initializer)
    model.graph.CopyFrom(graph)
    result = rewrite(model, rules="fuse,default,strict")
    assert ops(result.model) == [op]
    assert op in [blocker.op for blocker in result.blockers]
