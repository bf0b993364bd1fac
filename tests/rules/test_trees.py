"""The older tree ensembles, whose corners only onnxruntime defines."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import assert_same_answers

from onnx_rewrite import rewrite

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
FEEDS = [{"x": np.array(list(itertools.product([-1, 0, 1, np.nan], repeat=2)), "f")}]


def ensemble(op, seed, scores, low, **attrs):
    """Three trees, each with two tests and three leaves."""
    rng, prefix = np.random.default_rng(seed), "class" if op == "Classifier" else "target"
    votes = list(itertools.product(range(3), (2, 3, 4), range(scores)))
    for index, name in enumerate(("treeids", "nodeids", "ids")):
        attrs[f"{prefix}_{name}"] = [vote[index] for vote in votes]
    attrs[f"{prefix}_weights"] = rng.uniform(low, 1 / 3, len(votes)).tolist()
    outputs = {"label": TensorProto.INT64} if op == "Classifier" else {}
    outputs["y"] = TensorProto.FLOAT
    node = helper.make_node(
        f"TreeEnsemble{op}",
        ["x"],
        list(outputs),
        domain="ai.onnx.ml",
        nodes_treeids=[tree for tree in range(3) for _ in range(5)],
        nodes_nodeids=[0, 1, 2, 3, 4] * 3,
        nodes_truenodeids=[1, 3, 0, 0, 0] * 3,
        nodes_falsenodeids=[2, 4, 0, 0, 0] * 3,
        nodes_modes=[f"BRANCH_{rng.choice(MODES)}" if i < 2 else "LEAF" for i in [*range(5)] * 3],
        nodes_featureids=rng.integers(0, 2, 15).tolist(),
        nodes_values=rng.choice([-1.0, 0.0, 0.5], 15).tolist(),
        nodes_missing_value_tracks_true=rng.integers(0, 2, 15).tolist(),
        **attrs,
    )
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 2])
    infos = [helper.make_tensor_value_info(name, code, None) for name, code in outputs.items()]
    opsets = [helper.make_opsetid("ai.onnx.ml", 3), helper.make_opsetid("", 17)]
    graph = helper.make_graph([node], "trees", [x], infos)
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


TWO, THREE = {"classlabels_int64s": [0, 1]}, {"classlabels_int64s": [5, 3, 8]}


@pytest.mark.parametrize(
    ("op", "scores", "low", "attrs"),
    [
        ("Regressor", 1, -1, {"n_targets": 1, "base_values": [0.5]}),
        ("Regressor", 2, -1, {"n_targets": 2, "aggregate_function": "AVERAGE"}),
        ("Regressor", 2, -1, {"n_targets": 2, "post_transform": "SOFTMAX"}),
        ("Classifier", 1, 0, TWO),
        ("Classifier", 1, 0, TWO | {"base_values": [0.125]}),
        ("Classifier", 1, -0.4, TWO | {"post_transform": "LOGISTIC"}),
        ("Classifier", 1, -0.4, TWO | {"post_transform": "LOGISTIC", "base_values": [0.25]}),
        ("Classifier", 3, 0, THREE),
        ("Classifier", 3, 0, THREE | {"post_transform": "LOGISTIC"}),
        (
            "Classifier",
            3,
            -1,
            THREE | {"post_transform": "SOFTMAX", "base_values": [0.1, 0.0, 0.2]},
        ),
    ],
)
def test_trees_give_what_onnxruntime_gives(op, scores, low, attrs):
    for seed in range(3):
        model = ensemble(op, seed, scores, low, **attrs)
        result = rewrite(model, target="relax")
        assert result.blockers == []
        assert_same_answers(model, result.model, FEEDS)
