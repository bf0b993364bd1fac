"""`random-as-inputs` and `tensor-outputs`."""

import json

import numpy as np
import pytest
from support import assert_same_answers, parse

from onnx_rewrite import rewrite
from onnx_rewrite.verify import oracle


def run(model, **feeds):
    return oracle.answers(model, [feeds])[0][0]


def with_noise_as_input(source):
    result = rewrite(parse(source), rules="default,random-as-inputs")
    assert result.blockers == []
    return result.model


def stated(model):
    return {entry.key: entry.value for entry in model.metadata_props}


def test_the_noise_of_a_vae_is_what_the_caller_gives():
    model = with_noise_as_input("""(float[n,2] mean, float[n,2] spread) => (y) {
      e = RandomNormalLike<scale = 2.0>(spread) scaled = Mul(e, spread) y = Add(mean, scaled) }""")
    assert [value.name for value in model.graph.input] == ["mean", "spread", "random_e"]
    assert stated(model) == {"onnx_rewrite.random.random_e": "normal with mean 0 and deviation 2"}
    mean, spread, noise = np.random.default_rng(0).normal(size=(3, 4, 2)).astype("f")
    (y,) = run(model, mean=mean, spread=spread, random_e=noise)
    np.testing.assert_allclose(y, mean + noise * spread, rtol=1e-6)


def test_even_draws_give_each_class_its_share():
    model = with_noise_as_input("(float[1,3] x) => (y) { y = Multinomial<sample_size = 10>(x) }")
    draws = (np.arange(10, dtype="f")[None] + 0.5) / 10
    (y,) = run(model, x=np.log([[0.2, 0.5, 0.3]]).astype("f"), random_y=draws)
    assert np.bincount(y[0]).tolist() == [2, 5, 3]


def test_each_step_of_a_loop_has_a_draw_of_its_own():
    model = with_noise_as_input("""(float[2] x) => (y) <int64 trips = {3}, bool go = {1}> {
      y = Loop(trips, go, x) <body = step (int64 i, bool more, float[2] sum)
        => (bool again, float[2] next) { again = Identity(more)
        e = RandomUniformLike(sum) next = Add(sum, e) }> }""")
    feeds = {value.name: np.full(2, 10**i, "f") for i, value in enumerate(model.graph.input)}
    assert run(model, **feeds)[0].tolist() == [1111, 1111]


def test_string_labels_and_a_map_become_numbers_with_the_names_in_the_metadata():
    names = 'classlabels_strings = ["no", "yes"]'
    original = parse(f"""(float[n,1] x) => (string[n] label, seq(map(string, float)) scores) {{
      label, p = ai.onnx.ml.LinearClassifier<coefficients = [-1.0, 1.0], intercepts = [0.0, 0.0],
        post_transform = "SOFTMAX", {names}>(x)
      scores = ai.onnx.ml.ZipMap<{names}>(p) }}""")
    result = rewrite(original, rules="default,tensor-outputs")
    assert result.blockers == []
    label, scores = run(result.model, x=np.array([[-1], [2]], "f"))
    assert label.tolist() == [0, 1]
    np.testing.assert_allclose(scores[:, 1], 1 / (1 + np.exp([2, -4])), rtol=1e-5)
    for output in ("label", "scores"):
        assert json.loads(stated(result.model)[f"onnx_rewrite.labels.{output}"]) == ["no", "yes"]


def test_three_classes_with_a_tree_for_each_as_lightgbm_writes_them():
    original = parse("""<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3]>
      g (float[n,2] x) => (label, p) { label, p = ai.onnx.ml.TreeEnsembleClassifier<
        nodes_treeids = [0, 0, 0, 1, 2], nodes_nodeids = [0, 1, 2, 0, 0],
        nodes_featureids = [1, 0, 0, 0, 0], nodes_values = [0.1, 0.0, 0.0, 0.0, 0.0],
        nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF", "LEAF", "LEAF"],
        nodes_truenodeids = [1, 0, 0, 0, 0], nodes_falsenodeids = [2, 0, 0, 0, 0],
        class_treeids = [0, 0, 1, 2], class_nodeids = [1, 2, 0, 0], class_ids = [0, 0, 1, 2],
        class_weights = [-0.5, -3.0, -1.0, -2.0], classlabels_int64s = [4, 5, 6],
        post_transform = "SOFTMAX">(x) }""")
    result = rewrite(original)
    assert result.blockers == []
    assert_same_answers(original, result.model)


@pytest.mark.parametrize(
    "kernel", ['"LINEAR"', '"POLY"', '"SIGMOID"', '"RBF", prob_a = [-1.5], prob_b = [0.1]']
)
def test_a_support_vector_machine_of_two_classes(kernel):
    original = parse(f"""(float[n,2] x) => (label, z) {{ label, z = ai.onnx.ml.SVMClassifier<
      support_vectors = [1.0, 0.0, 0.0, 1.0, -1.0, -1.0], vectors_per_class = [2, 1], rho = [0.1],
      coefficients = [0.5, 0.25, -0.75], kernel_params = [0.5, 0.25, 3.0],
      classlabels_ints = [3, 8], kernel_type = {kernel}>(x) }}""")
    result = rewrite(original, target="relax")
    assert result.blockers == []
    assert_same_answers(original, result.model)
