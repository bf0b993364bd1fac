"""Write the models for time and memory, each as OUT_DIR/NAME/model.onnx (all of them: 4.4 GB).

usage: make_scale.py OUT_DIR [NAME...]
"""

import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Dims = Sequence[int | str]
Case = Callable[[Path], None]
CASES: dict[str, Case] = {}
FLOAT = TensorProto.FLOAT


def case(write: Case) -> Case:
    CASES[write.__name__] = write
    return write


def info(name: str, dims: Dims, dtype: int = FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, dims)


class Builder:
    """Builds a seeded model, naming nodes and values the way torch does."""

    def __init__(self) -> None:
        self.proto = helper.make_model(
            helper.make_graph([], "main_graph", [], []),
            ir_version=8,
            opset_imports=[helper.make_opsetid("", 17)],
        )
        self.graph = self.proto.graph
        self.rng = np.random.default_rng(0)
        self.scope = ""

    def op(self, op_type: str, *inputs: str, **attrs: Any) -> str:
        name = f"{self.scope}/{op_type}_{len(self.graph.node)}"
        output = f"{name}_output_0"
        self.graph.node.append(helper.make_node(op_type, inputs, [output], name, **attrs))
        return output

    def const(self, value: Any, dtype: type = np.int64) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def weight(self, *dims: int) -> str:
        name = f"weight_{len(self.graph.initializer)}"
        values = (self.rng.random(dims, np.float32) - 0.5) * (12 / dims[0]) ** 0.5
        self.graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def linear(self, x: str, rows: int, columns: int) -> str:
        return self.op(
            "Add", self.op("MatMul", x, self.weight(rows, columns)), self.weight(columns)
        )

    def dim(self, x: str, axis: int) -> str:
        return self.op("Gather", self.op("Shape", x), self.const(axis), axis=0)

    def shape(self, *dims: str | int) -> str:
        parts = [
            self.const([d]) if isinstance(d, int) else self.op("Unsqueeze", d, self.const([0]))
            for d in dims
        ]
        return self.op("Concat", *parts, axis=0)

    def finish(self, inputs: Sequence[onnx.ValueInfoProto], dims: Dims) -> onnx.ModelProto:
        self.graph.node[-1].output[0] = "y"
        self.graph.input.extend(inputs)
        self.graph.output.append(info("y", dims))
        return self.proto


def attention(b: Builder, x: str) -> str:
    def heads(*perm: int) -> str:
        h = b.linear(x, 8, 8)
        split = b.op("Reshape", h, b.shape(b.dim(h, 0), b.dim(h, 1), 2, 4))
        return b.op("Transpose", split, perm=perm)

    batch, seq = b.dim(x, 0), b.dim(x, 1)
    size = b.op("Reshape", b.shape(batch, 1, seq, seq), b.const([-1]))
    one = numpy_helper.from_array(np.ones(1, np.int64))
    ones = b.op("ConstantOfShape", b.op("Shape", size), value=one)
    size = b.op("Where", b.op("Equal", size, b.op("Mul", ones, b.const(-1))), ones, size)
    mask = b.op("Expand", b.op("Unsqueeze", "mask", b.const([1, 2])), size)
    scores = b.op("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1))
    scores = b.op("Add", b.op("Div", scores, b.const(2, np.float32)), mask)
    h = b.op("MatMul", b.op("Softmax", scores, axis=-1), heads(0, 2, 1, 3))
    h = b.op("Reshape", b.op("Transpose", h, perm=[0, 2, 1, 3]), b.shape(batch, seq, 8))
    return b.linear(h, 8, 8)


def feed_forward(b: Builder, x: str) -> str:
    h = b.linear(x, 8, 16)
    erf = b.op("Erf", b.op("Div", h, b.const(2**0.5, np.float32)))
    h = b.op("Mul", h, b.op("Add", erf, b.const(1, np.float32)))
    return b.linear(b.op("Mul", h, b.const(0.5, np.float32)), 16, 8)


def transformer(nodes: int) -> onnx.ModelProto:
    b, x, layer = Builder(), "x", 0
    while len(b.graph.node) < nodes:
        for block in (attention, feed_forward):
            b.scope = f"/layers.{layer}/{block.__name__}"
            normed = b.op("LayerNormalization", x, b.weight(8), b.weight(8), axis=-1)
            x = b.op("Add", x, block(b, normed))
        layer += 1
    dims: Dims = ["batch", "sequence", 8]
    return b.finish([info("x", dims), info("mask", dims[:2])], dims)


def move_out(tensor: TensorProto, folder: Path, location: str) -> None:
    """Append the tensor's bytes to a data file and leave a reference in their place."""
    (folder / location).parent.mkdir(exist_ok=True)
    with (folder / location).open("ab") as file:
        offset, length = file.tell(), file.write(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location, offset, length)
    tensor.ClearField("raw_data")


def wide(layers: int, data_folder: Path | None = None) -> onnx.ModelProto:
    """64 MiB of weights a layer; with `data_folder`, only one layer is ever in memory."""
    b, x = Builder(), "x"
    for layer in range(layers):
        values = (b.rng.random((4096, 4096), np.float32) - 0.5) / 16
        tensor = numpy_helper.from_array(values, f"layers.{layer}.weight")
        if data_folder:
            move_out(tensor, data_folder, "model.onnx.data")
        b.graph.initializer.append(tensor)
        h = b.op("Add", b.op("MatMul", x, tensor.name), b.weight(4096))
        x = b.op("Relu", b.op("Identity", h))
    return b.finish([info("x", ["batch", 4096])], ["batch", 4096])


def blowup(count: int, rows: int) -> onnx.ModelProto:
    """Sums one row from each of `count` computed constants of `rows` * 128 KiB."""
    b, picked, columns = Builder(), [], 32768
    for i in range(count):
        fill = np.full((1, 1), i + 1, np.float32)
        size = b.const([rows, columns])
        if i % 3 == 0:
            table = b.op("ConstantOfShape", size, value=numpy_helper.from_array(fill[0]))
        else:
            table = b.op("Expand" if i % 3 == 1 else "Tile", b.const(fill, np.float32), size)
        picked.append(b.op("Gather", table, "row"))
    b.op("Sum", *picked)
    return b.finish([info("row", [1], TensorProto.INT64)], [1, columns])


@case
def scale_2k_nodes(path: Path) -> None:
    """Same results at any batch and sequence length."""
    onnx.save(transformer(2_000), path)


@case
def scale_20k_nodes(path: Path) -> None:
    """Same results, in about ten times the time of scale_2k_nodes."""
    onnx.save(transformer(20_000), path)


@case
def scale_100k_nodes(path: Path) -> None:
    """Same results, with time and memory still linear in the node count."""
    onnx.save(transformer(100_000), path)


@case
def scale_3gb_external(path: Path) -> None:
    """The weights reach the output's data file without all being held in memory."""
    onnx.save(wide(48, path.parent), path)


@case
def scale_1gb_inline(path: Path) -> None:
    """Costs little more time and memory than loading and saving the file."""
    onnx.save(wide(16), path)


@case
def scale_fold_huge(path: Path) -> None:
    """A ConstantOfShape, an Expand and a Tile of 8 GiB each are never computed."""
    onnx.save(blowup(3, 65536), path)


@case
def scale_fold_many(path: Path) -> None:
    """64 constants of 128 MiB, 8 GiB together, are not computed either."""
    onnx.save(blowup(64, 1024), path)


def main(out: Path, names: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in CASES]:
        sys.exit(f"no such case: {', '.join(unknown)}\nthe cases are: {', '.join(CASES)}")
    for name in names or CASES:
        shutil.rmtree(out / name, ignore_errors=True)
        (out / name).mkdir(parents=True)
        CASES[name](out / name / "model.onnx")


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
