"""Attention, and the fused ops of onnxruntime."""

import numpy as np
import onnx
import pytest
from support import assert_right_in_tvm, ops, parse

from onnx_rewrite import rewrite
from onnx_rewrite.engine import rulesets
from onnx_rewrite.verify import examples


def test_query_that_sees_no_key_gives_zeros(tvm):
    model = parse("opset 23 (float[1,1,2,2] x, bool[2,2] m) => (y) { y = Attention(x, x, x, m) }")
    feeds = examples.feeds_for(model) | {"m": np.array([[False, False], [True, False]])}
    assert_right_in_tvm(tvm, rewrite(model), model, [feeds])


def test_one_module_serves_any_cache_and_a_mask_whose_length_has_its_own_name(relax):
    model = parse(
        """opset 24 (float[n,2,s,2] q, float[n,1,s,2] k, float[n,1,p,2] past, bool[n,1,s,t] m)
          => (y, keys, values) {
          y, keys, values = Attention<is_causal = 1>(q, k, k, m, past, past)
        }"""
    )
    rng = np.random.default_rng(0)

    def feeds(n, s, p):
        shapes = {"q": (n, 2, s, 2), "k": (n, 1, s, 2), "past": (n, 1, p, 2)}
        floats = {name: rng.normal(size=dims).astype(np.float32) for name, dims in shapes.items()}
        return floats | {"m": rng.random((n, 1, s, s + p)) < 0.8}

    assert_right_in_tvm(relax, rewrite(model), model, [feeds(2, 3, 2), feeds(1, 1, 5)])


@pytest.mark.parametrize(
    "call",
    [
        "Gelu<approximate = 1>(x)",
        "FusedMatMul<alpha = 1.0, beta = 2.0>(x, x)",
        'FusedMatMul<alpha = "one">(x, x)',
        'FusedConv<activation = "Unheard">(x, x)',
        "MultiHeadAttention<num_heads = 3>(x, x, x)",
        'MultiHeadAttention<num_heads = 2>(x, x, x, "", "", "", "", "", x)',
    ],
)
def test_operand_that_is_not_handled_leaves_a_blocker(call):
    result = rewrite(parse(f"(float[4,4,4] x) => (y) {{ y = com.microsoft.{call} }}"))
    assert [blocker.op.rpartition(".")[2] for blocker in result.blockers] == ops(result.model)
    assert ops(result.model) == [call.partition("<")[0]]


def _damaged(model):
    """The model without one input or attribute of its node, or with an input of a lower rank."""
    node = model.graph.node[0]
    for kind, count in (("input", len(node.input)), ("attribute", len(node.attribute))):
        for index in range(count):
            copy = onnx.ModelProto.FromString(model.SerializeToString())
            del getattr(copy.graph.node[0], kind)[index]
            yield copy
    for index, info in enumerate(model.graph.input):
        for kept in range(len(info.type.tensor_type.shape.dim)):
            copy = onnx.ModelProto.FromString(model.SerializeToString())
            del copy.graph.input[index].type.tensor_type.shape.dim[kept:]
            yield copy


@pytest.mark.parametrize(
    "rule",
    [rule for rule in rulesets.select("default") if rule.ops[:1] and "microsoft" in rule.ops[0]],
    ids=lambda rule: rule.name,
)
def test_malformed_node_is_lowered_or_blocked(rule):
    """Nothing has checked these nodes against a schema."""
    for model in _damaged(parse(rule.fires[0])):
        result = rewrite(model)
        left = {node.op_type for node in result.model.graph.node if node.domain}
        assert left <= {blocker.op.rpartition(".")[2] for blocker in result.blockers}
