"""Files that are small, but ask for endless time or memory. Each is refused under a cap on both."""

import itertools
import os
import re
import resource
import subprocess
import sys

import numpy as np
import onnx
import pytest
from files_support import answer, info, layers, model_of, point, write
from onnx import TensorProto, helper, numpy_helper

from onnx_rewrite import ModelError, rewrite
from onnx_rewrite.base import limits
from onnx_rewrite.storage import wire

X, Y = info("x", [1]), info("y", [1])
CAUSES = {}


def bomb(cause):
    """A function that writes `model.onnx` or other files, and gives the words to add."""
    return lambda write_files: CAUSES.setdefault(write_files, cause) and write_files


def branches(depth):
    node = helper.make_node("Relu", ["x"], ["v0"])
    for i in range(depth):
        other = helper.make_graph(
            [helper.make_node("Neg", ["x"], [f"e{i}"])], "e", [], [info(f"e{i}", [1])]
        )
        inner = helper.make_graph([node], "t", [], [info(f"v{i}", [1])])
        node = helper.make_node("If", ["c"], [f"v{i + 1}"], then_branch=inner, else_branch=other)
    return model_of([node], [X, info("c", [], TensorProto.BOOL)], [info(f"v{depth}", [1])])


def calls(depth, fan, leaf=None, last=None):
    """F0 calls F1 `fan` times, and so on."""
    opsets, functions = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)], []
    for i in range(depth):
        body = [
            helper.make_node(f"F{i + 1}", [f"p{j}"], [f"p{j + 1}"], domain="local")
            for j in range(fan)
        ]
        if i == depth - 1:
            body = [
                *(leaf or []),
                helper.make_node(
                    last or "Tanh", ["p0"], [f"p{fan}"], domain="local" if last else ""
                ),
            ]
        functions.append(helper.make_function("local", f"F{i}", ["p0"], [f"p{fan}"], body, opsets))
    return model_of(
        [helper.make_node("F0", ["x"], ["y"], domain="local")], [X], [Y], functions=functions
    )


def weighted(folder, *weights):
    node = helper.make_node("Sum", ["x", *(weight.name for weight in weights)], ["y"])
    write(model_of([node], [X], [Y], weights), folder / "model.onnx")


def rule(folder, when="true", match="MatMul(x, w)", replace="MatMul(x, w)"):
    text = (
        f"- name: r\n  match: {match}\n  when: {when}\n  replace: {replace}\n  exactness: exact\n"
    )
    return rule_file(folder, text)


def rule_file(folder, text):
    (folder / "rules.yaml").write_text(text)
    return ["--rules", folder / "rules.yaml"]


@bomb("nested deeper than the limit of 30")
def subgraphs_one_too_deep(folder):
    write(branches(limits.NESTING + 1), folder / "model.onnx")


@bomb("nested deeper than the limit of 30")
def subgraphs_thousands_deep(folder):
    data = b""
    for number in (*[6, 5, 1] * 3000, 7):
        data = wire.header(number, len(data)) + data
    (folder / "model.onnx").write_bytes(data)


@bomb("nested deeper than the limit of 30")
def text_thousands_deep(folder):
    (folder / "model.onnx").unlink()
    (folder / "model.onnxtxt").write_text("g () => (y) { y = If(c) <then_branch = " * 50_000)


@bomb("is recursive")
def recursive_functions(folder):
    write(calls(3, 1, last="F0"), folder / "model.onnx")


@bomb("functions are nested deeper than the limit of 30")
def functions_thousands_deep(folder):
    write(calls(2000, 1), folder / "model.onnx")


@bomb("nodes, past the limit")
def functions_that_double(folder):
    write(calls(29, 2), folder / "model.onnx")


@bomb("bytes, past the limit")
def functions_that_copy_a_weight(folder):
    weight = helper.make_node(
        "Constant", [], ["w"], value=numpy_helper.from_array(np.ones(1 << 17))
    )
    write(calls(14, 2, [weight]), folder / "model.onnx")


@bomb("nest subgraphs 40 deep")
def functions_that_nest_subgraphs(folder):
    model = calls(2, 1, branches(20).graph.node)
    outer = branches(20).graph.node[0]
    inner = outer
    while inner.op_type == "If":
        inner = inner.attribute[1].g.node[0]
    inner.op_type, inner.domain = "F1", "local"
    model.functions[0].node.append(outer)
    write(model, folder / "model.onnx")


@bomb("call for 4,000,000,000,000 bytes, but it holds 2,000")
def raw_data_that_belies_its_dims(folder):
    weighted(folder, TensorProto(name="w", data_type=1, dims=[10**6] * 2, raw_data=bytes(2000)))


@bomb("but it holds 4")
def typed_data_that_belies_its_dims(folder):
    weighted(folder, TensorProto(name="w", data_type=1, dims=[10**6] * 2, float_data=[1]))


@bomb("cut short")
def external_data_that_belies_its_dims(folder):
    (folder / "data").write_bytes(bytes(2000))
    point(weight := TensorProto(name="w", data_type=1, dims=[10**6] * 2), "data", 0, 4 * 10**12)
    weighted(folder, weight)


@bomb("no tensor has the dims")
def an_empty_tensor_with_huge_dims(folder):
    weighted(folder, TensorProto(name="w", data_type=1, dims=[0, 2**62, 2**62]))


@bomb("more dims than the limit")
def a_tensor_with_endless_dims(folder):
    weighted(folder, TensorProto(name="w", data_type=1, dims=[2**62] * 200_000))


@bomb("overlap by more than the limit")
def tensors_that_share_one_range(folder):
    with (folder / "data").open("wb") as file:
        file.truncate(1 << 26)
    weights = [TensorProto(name=f"w{i}", data_type=1, dims=[1 << 24]) for i in range(2000)]
    for weight in weights:
        point(weight, "data", 0, 1 << 26)
    weighted(folder, *weights)


@bomb("sparse tensors are past the limit")
def sparse_terabytes(folder):
    model = layers(1)
    for i in range(1000):
        parts = (
            numpy_helper.from_array(np.float32([1]), f"s{i}"),
            numpy_helper.from_array(np.int64([0])),
        )
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [1 << 28]))
    write(model, folder / "model.onnx")


@bomb("larger than the limit")
def a_huge_rule_file(folder):
    return rule_file(folder, "#" * (limits.RULE_FILE_BYTES + 1))


@bomb("nested deeper than the limit|maximum nesting")
def deep_yaml(folder):
    return rule_file(folder, "[" * 500_000)


@bomb("with its aliases")
def aliases_that_multiply(folder):
    rows = (f"- &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(20))
    return rule_file(folder, "- &a0 lol\n" + "".join(rows))


@bomb("with its aliases")
def aliases_of_a_long_guard(folder):
    return rule(folder, f"[&g '[{'1,' * 9000}]', {'*g, ' * 50_000}]")


@bomb("includes itself")
def a_file_that_includes_itself(folder):
    return rule_file(folder, "- include: ./rules.yaml")


@bomb("unknown rule 'last'")
def includes_that_double(folder):
    for i in range(28):
        (folder / f"{i}.yaml").write_text(f"- include: {i + 1}.yaml\n" * 2)
    (folder / "28.yaml").write_text("[]")
    return [*rule_file(folder, "- include: 0.yaml"), "--skip", "last"]


@bomb("grows past the limit|without end")
def a_rule_that_feeds_itself(folder):
    return rule(folder, replace="MatMul(MatMul(x, w), w)")


@bomb("nested too deeply")
def a_deep_config(folder):
    (folder / "onnx-rewrite.toml").write_text("a = " + "[" * 100_000)


@bomb("nested too deeply")
def a_config_with_an_endless_key(folder):
    (folder / "onnx-rewrite.toml").write_text("a." * 400_000 + "a = 1")


GUARDS = {
    "1" + "+1" * 9000: "nested",
    "(" * 5000 + "1" + ")" * 5000: "nested",
    "1" + " " * 30_000 + "+ 1": "longer than the limit",
    "9 ** 9 ** 9 ** 9": "cannot evaluate",
    "0x" + "f" * 9000: "too large",
    "prod([prod([prod([9] * 256)] * 256)] * 256)": "too large",
    "len([0] * 1000000000000)": "steps",
    "len('a' * 1000000000000)": "text has no arithmetic",
    "len(range(1000000000000))": "too long",
    "len([range(9999) for i in range(9999)])": "steps",
    "any(-1 in range(9999) for i in range(9999))": "steps",
    "any(any(i + j < 0 for j in range(9999)) for i in range(9999))": "steps",
}
for guard, cause in GUARDS.items():
    write_files = bomb(cause)(lambda folder, guard=guard: rule(folder, guard))
    write_files.__name__ = guard[:30]

# One process for all, since starting it is most of the cost.
RUNNER = """
import sys
from onnx_rewrite.cli.main import main
for line in sys.stdin:
    sys.stderr = sys.stdout
    print("exit", int(main(line.rstrip("\\n").split("\\t"))), flush=True)
"""


def _cap():
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))


@pytest.fixture(scope="module")
def capped():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    line = [sys.executable, "-c", RUNNER]
    with subprocess.Popen(line, text=True, preexec_fn=_cap, env=environment, **pipes) as child:
        yield child


@pytest.mark.parametrize("write_files", CAUSES, ids=lambda function: function.__name__)
def test_it_is_refused_under_a_cap_on_memory_and_time(tmp_path, capped, write_files):
    write(layers(1), tmp_path / "model.onnx")
    words = write_files(tmp_path) or []
    source = next(tmp_path.glob("model.onnx*"))
    print(source, tmp_path / "out.onnx", *words, sep="\t", file=capped.stdin, flush=True)
    said = []
    for line in capped.stdout:
        said.append(line)
        if line.startswith("exit"):
            break
    assert said[-1:] == ["exit 2\n"], said
    assert re.search(CAUSES[write_files], said[-2])
    assert not (tmp_path / "out.onnx").exists()


def test_at_the_limits_a_model_is_rewritten(tmp_path):
    source = write(branches(limits.NESTING), tmp_path / "model.onnx")
    rewrite(source).save(source)
    onnx.checker.check_model(source)
    result = rewrite(calls(limits.NESTING, 1)).model
    assert [node.op_type for node in result.graph.node] == ["Tanh"]


def test_a_proto_in_memory_has_the_same_limit_on_nesting():
    model = layers(1)
    graph = model.graph
    for _ in range(2000):
        graph = graph.node.add(op_type="If").attribute.add(name="g", type=5).g
    with pytest.raises(ModelError, match="nested deeper"):
        rewrite(model)


@pytest.mark.parametrize(("op", "count"), [("Neg", 1500), ("Max", 60)])
def test_a_long_chain_of_folds_is_not_redone_for_each_link(op, count):
    model = layers(1)
    want = answer(model)
    names = ["w0", *(f"c{i}" for i in range(count))]
    for old, new in itertools.pairwise(names):
        model.graph.node.append(helper.make_node(op, [old] * (1 + (op == "Max")), [new]))
    model.graph.node[1].input[1] = names[-1]
    result = rewrite(model, rules="fold-constants,remove-dead-code").model
    assert [node.op_type for node in result.graph.node] == ["MatMul"]
    assert np.array_equal(answer(result), want)
