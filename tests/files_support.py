"""Small models with weights, and the command without the cost of a process."""

import contextlib
import io
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnx_rewrite.cli.main import main
from onnx_rewrite.graph.runtime import session


class Run(NamedTuple):
    code: int
    out: str
    err: str


def run(*words):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main([str(word) for word in words])
    return Run(code, out.getvalue(), err.getvalue())


def refusal(*words):
    """The one line with which the command refuses."""
    code, _, err = run(*words)
    lines = [line for line in err.splitlines() if not line.startswith("Using ")]
    assert (code, len(lines)) == (2, 1), err
    return lines[0]


def info(name, dims, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, dims)


def model_of(nodes, inputs, outputs, weights=(), **more):
    graph = helper.make_graph(nodes, "g", inputs, outputs, weights)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, ir_version=8, opset_imports=opsets, **more)


def layers(count=2, width=32, seed=0, transposed=False):
    """x @ w0 @ w1 ..., with a dead node, so that a rewrite has something to change."""
    rng, nodes, weights = (
        np.random.default_rng(seed),
        [helper.make_node("Neg", ["x"], ["dead"])],
        [],
    )
    for i in range(count):
        values = (rng.random((width, width), np.float32) - 0.5) * (12 / width) ** 0.5
        weights.append(numpy_helper.from_array(values, f"w{i}"))
        if transposed:
            nodes.append(helper.make_node("Transpose", [f"w{i}"], [f"t{i}"]))
        operands = [f"h{i}" if i else "x", f"t{i}" if transposed else f"w{i}"]
        nodes.append(helper.make_node("MatMul", operands, [f"h{i + 1}" if i < count - 1 else "y"]))
    return model_of(nodes, [info("x", [1, width])], [info("y", [1, width])], weights)


def write(model, path, location=None):
    """With a location, which may hold {name}, the weights go there."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    path.parent.mkdir(parents=True, exist_ok=True)
    for tensor in copy.graph.initializer if location else ():
        move_out(tensor, path.parent, location.format(name=tensor.name))
    path.write_bytes(copy.SerializeToString())
    return path


def move_out(tensor, folder, location):
    (folder / location).parent.mkdir(parents=True, exist_ok=True)
    with (folder / location).open("ab") as file:
        point(tensor, location, file.tell(), file.write(tensor.raw_data))


def point(tensor, location, offset, length):
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def answer(model):
    """What onnxruntime makes of a path or a proto whose one input is x."""
    runner = session(
        model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    )
    shape = runner.get_inputs()[0].shape
    return runner.run(None, {"x": np.random.default_rng(0).random(shape, np.float32)})[0]


def same_answer(a, b):
    return np.allclose(answer(a), answer(b), rtol=1e-4, atol=1e-5)


def snapshot(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
