"""Users' Python passes, on our builder and on GraphSurgeon, and onnxsim as a pass."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_graphsurgeon as gs
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import assert_same_answers, command, ops, parse, rules_fired, saved

from onnx_rewrite import RuleError, UsageError, graphsurgeon_pass, node_pass, rewrite
from onnx_rewrite.engine import rulesets

SWISH = "(float[2,3] x) => (float[2,3] y) { a = Neg(x) s = acme.Swish(a) y = Abs(s) }"
RELU = "(float[2,3] x) => (float[2,3] y) { a = Neg(x) r = Relu(a) y = Abs(r) }"
MANUAL = (Path(__file__).parents[2] / "docs/surgery.md").read_text()


@pytest.mark.parametrize("block", [0, 1], ids=["builder", "graphsurgeon"])
def test_the_manuals_passes(block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path, SWISH)
    names = {}
    exec(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)[block], names)
    result = names["result"]
    assert result.blockers == []
    step = result.trace[0]
    assert (step.rule, [node.op for node in step.removed]) == ("lower-swish", ["acme.Swish"])
    assert [node.op for node in step.added] == ["Sigmoid", "Mul"]
    assert '"lower-swish"' in result.trace.to_json()
    meaning = parse(SWISH.replace("s = acme.Swish(a)", "g = Sigmoid(a) s = Mul(a, g)"))
    assert_same_answers(meaning, result.model)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda b, node: 1 / 0, r"test_user_passes.py:\d+: .* on Relu 'r': ZeroDivisionError"),
        (lambda b, node: True, "it gave a bool, not a value"),
        (lambda b, node: [node.x, node.x], "2 values for 1 outputs"),
        (lambda b, node: b.Neg(next(iter(node.y.uses)).y), "'y', which is not computed before"),
        (lambda b, node: b.Relu(b.Tanh(node.x)), "without end"),
    ],
)
def test_a_mistake_in_a_node_pass_is_named(function, message):
    with pytest.raises(RuleError, match=message):
        rewrite(parse(RELU), rules=[node_pass("Relu")(function), "default"])


def test_what_is_only_known_at_run_time_declines():
    needs_size = node_pass("Relu")(lambda b, node: b.Clip(node.x, 0, node.x.size(0)))
    assert ops(rewrite(parse("(float[n] x) => (y) { y = Relu(x) }"), rules=needs_size).model) == [
        "Relu"
    ]


def annotated():
    """A model with notes wherever ONNX has room for them, and all that GraphSurgeon mishandles."""
    model = parse("""<ir_version: 10, opset_import: ["" : 21, "local" : 1, "acme" : 1]>
        g (float[n,4] x, bool c, float[4] bias) => (float[n,4] y, float[n,4] z)
          <float[4] bias = {1, 2, 3, 4}, float scale = {2}, float[n,4] r> {
          w = DequantizeLinear(q, scale)
          a = Add(x, w)
          r = Relu(a)
          f = local.Twice(r)
          y = If(c) <then_branch = t () => (float[n,4] p) { p = Add(f, bias) },
                     else_branch = e () => (float[n,4] o) { o = Mul(f, big) }>
          z = acme.Odd(x)
        }
        <domain: "local", opset_import: ["" : 21]> Twice (v) => (u) { u = Add(v, v) }""")
    graph = model.graph
    graph.initializer.append(helper.make_tensor("q", TensorProto.INT4, [4], [-8, -1, 0, 7]))
    graph.initializer.append(numpy_helper.from_array(np.ones((300, 4), np.float32), "big"))
    graph.node[-1].attribute.add(name="none", type=onnx.AttributeProto.INTS)
    graph.node[-1].attribute.add(name="blob", type=onnx.AttributeProto.STRING, s=b"\xff\x00")
    branch = graph.node[4].attribute[0]
    holders = [model, graph, branch.g, *branch.g.node, *model.functions, *graph.node]
    holders += [*graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for number, holder in enumerate(holders):
        holder.doc_string = f"doc {number}"
        holder.metadata_props.add(key="number", value=str(number))
    branch.doc_string, model.domain, model.model_version = "an attribute's", "com.acme", 7
    return model


def test_a_round_trip_loses_nothing_and_traces_nothing():
    def read_everything(graph):
        assert [t.values for t in graph.tensors().values() if isinstance(t, gs.Constant)]
        graph.cleanup()

    model = annotated()
    result, plain = (rewrite(model, rules=r, target="onnx") for r in ([read_everything], []))
    assert result.trace == []
    for each in (result, plain):
        each.model.graph.initializer.sort(key=lambda tensor: tensor.name)
    assert result.model == plain.model
    assert model == annotated()


def test_a_changed_node_or_weight_is_traced_and_keeps_its_notes():
    def edit(graph):
        graph.nodes[2].op = "Elu"
        graph.tensors()["scale"].values = np.array(3, np.float32)

    model = annotated()
    result = rewrite(model, rules=edit, target="onnx")
    swap, weights = result.trace
    assert [[node.op for node in nodes] for nodes in swap[2:4]] == [["Relu"], ["Elu"]]
    assert weights.note == "changed weights: scale"
    assert result.model.graph.node[2].metadata_props == model.graph.node[2].metadata_props
    scale = next(t for t in result.model.graph.initializer if t.name == "scale")
    assert numpy_helper.to_array(scale) == 3
    assert scale.doc_string == model.graph.initializer[1].doc_string


def test_a_long_chain_can_be_sorted():
    body = " ".join(f"v{i + 1} = Sin(v{i})" for i in range(3000))

    def reverse_and_sort(graph):
        graph.nodes.reverse()
        graph.toposort()

    model = parse(f"(float[2] v0) => (float[2] v3000) {{ {body} }}")
    assert rewrite(model, rules=reverse_and_sort, target="onnx").trace == []


def end_early(graph):
    graph.outputs = [graph.tensors()["r"]]
    graph.cleanup()


def test_the_interface_changes_only_on_request():
    with pytest.raises(RuleError, match="the outputs are now 'r', which takes exactness="):
        rewrite(parse(RELU), rules=end_early)
    result = rewrite(parse(RELU), rules=graphsurgeon_pass(end_early, exactness="requested"))
    onnx.checker.check_model(result.model, full_check=True)
    assert ops(result.model) == ["Neg", "Relu"]


def misfit(graph):
    graph.nodes[1].op = "Add"
    graph.nodes[1].inputs.append(gs.Constant("five", np.ones(5, np.float32)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda graph: graph.nodes[9], r"test_user_passes.py:\d+: .*IndexError"),
        (lambda graph: "done", "it gave a str, not a Graph"),
        (lambda graph: graph.nodes.__delitem__(0), "broke the model: .* reads 'a'"),
        (misfit, "'misfit' broke the model: Add 'r' cannot run"),
    ],
)
def test_a_mistake_in_a_graphsurgeon_pass_is_named(function, message):
    with pytest.raises(RuleError, match=message):
        rewrite(parse(RELU), rules=["default", function])


PLUGIN = """
from onnx_rewrite import graphsurgeon_pass, node_pass

@node_pass("Relu")
def relu_as_max(b, node):
    return b.Max(node.x, 0)

@graphsurgeon_pass
def relu_as_tanh(graph):
    graph.nodes[1].op = "Tanh"
"""


def test_installed_passes_are_found_and_verified(tmp_path):
    (tmp_path / "acme_passes.py").write_text(PLUGIN)
    (about := tmp_path / "acme_passes-1.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-passes\nVersion: 1\n")
    (about / "entry_points.txt").write_text(
        "[onnx_rewrite.passes]\nright = acme_passes:relu_as_max\nwrong = acme_passes:relu_as_tanh\n"
    )
    words = saved(tmp_path, RELU), tmp_path / "out.onnx", "--verify", "--rules"
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    wrong = command(*words, "default,wrong", env=env)
    assert wrong.returncode == 3 and "relu-as-tanh" in wrong.stdout + wrong.stderr
    right = command(*words, "default,right", env=env)
    assert right.returncode == 0 and "relu-as-max" in right.stdout


def test_a_python_file_is_not_executed_as_rules(tmp_path):
    (tmp_path / "mine.py").write_text("raise SystemExit")
    with pytest.raises(UsageError, match="entry point group"):
        rewrite(parse(RELU), rules=tmp_path / "mine.py")


def test_a_file_that_is_included_twice_is_read_once(tmp_path):
    for level in range(3):
        (tmp_path / f"{level}.yaml").write_text(f"- include: {level + 1}.yaml\n" * 400)
    (tmp_path / "3.yaml").write_text("- {name: a, match: Neg(x), replace: x, exactness: exact}")
    assert [rule.name for rule in rulesets.select(tmp_path / "0.yaml")] == ["a"]


def test_onnxsim_is_traced_and_does_not_believe_stale_shapes(capfd):
    model = parse("""(float[n,2] x) => (y, z)
        <float[2,2] w = {1, 2, 3, 4}, float[2] b = {5, 6}, float[7,2] r> {
          r = Relu(x) t = Transpose(w) p = MatMul(r, t) y = Add(p, b)
          s = Shape(r) z = Cast<to = 1>(s)
        }""")
    model.graph.node[0].doc_string = model.doc_string = "kept"
    result = rewrite(model, rules="default,onnxsim")
    assert rules_fired(result)[0] == "run-onnxsim"
    relu = next(node for node in result.model.graph.node if node.op_type == "Max")
    assert relu.doc_string == result.model.doc_string == "kept"
    assert capfd.readouterr() == ("", "")
    assert_same_answers(model, result.model)


def test_onnxsim_leaves_a_custom_op_to_our_rules():
    model = parse("(float[2,3] x) => (float[2,3] y) { a = Identity(x) y = my.CustomSoftmax(a) }")
    assert ops(rewrite(model, rules="default,onnxsim").model) == ["Softmax"]


@pytest.mark.parametrize(
    ("module", "rules"), [("onnxsim", "onnxsim"), ("onnx_graphsurgeon", end_early)]
)
def test_a_missing_tool_is_named(module, rules, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=f"pip install {module.replace('_', '-')}"):
        rewrite(parse(RELU), rules=rules)
