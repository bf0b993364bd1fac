"""A model that rounds differently in each run, as another correct implementation might.

This is Monte Carlo arithmetic: each value that is rounded gets a random relative error of a few
units in the last place (ulps).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from onnx_rewrite.graph import dtypes, schema
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.graph.protos import GraphProto, ModelProto, NodeProto
from onnx_rewrite.verify import pieces
from onnx_rewrite.verify.runtime import Runnable, ignore_accuracy_levels

_FRACTION_BITS = {"float64": 52, "float32": 23, "float16": 10, "bfloat16": 7}
# These move, pick or compare values, so every implementation gives the same bits.
_EXACT = schema.RANDOM_OPS | {
    "Abs", "ArgMax", "ArgMin", "CastLike", "Ceil", "CenterCropPad", "Clip", "Compress", "Concat",
    "ConcatFromSequence", "Constant", "ConstantOfShape", "DepthToSpace", "Dropout", "Equal",
    "Expand", "EyeLike", "Flatten", "Floor", "Gather", "GatherElements", "GatherND",
    "GlobalMaxPool", "Greater", "GreaterOrEqual", "Hardmax", "Identity", "If", "IsInf", "IsNaN",
    "Less", "LessOrEqual", "Loop", "Max", "MaxPool", "MaxUnpool", "Min", "Neg", "NonZero", "OneHot",
    "Pad", "Range", "ReduceMax", "ReduceMin", "Relu", "Reshape", "ReverseSequence", "Round", "Scan",
    "Scatter", "ScatterElements", "ScatterND", "SequenceAt", "SequenceConstruct", "SequenceInsert",
    "Shape", "Sign", "Size", "Slice", "SpaceToDepth", "Split", "SplitToSequence", "Squeeze",
    "ThresholdedRelu", "Tile", "TopK", "Transpose", "Trilu", "Unique", "Unsqueeze", "Where",
}  # fmt: skip
# These round once, and not at all if the result fits.
_ARITHMETIC = {
    "Add", "Cast", "DequantizeLinear", "Div", "LeakyRelu", "Mod", "Mul", "Pow", "PRelu",
    "Reciprocal", "Shrink", "Sqrt", "Sub",
}  # fmt: skip
# These are approximated, so even a result such as 1 may be missed.
_FUNCTIONS = {
    "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Celu", "Cos", "Cosh", "Elu", "Erf", "Exp",
    "Gelu", "HardSigmoid", "HardSwish", "Log", "Mish", "Selu", "Sigmoid", "Sin", "Sinh", "Softplus",
    "Softsign", "Tan", "Tanh",
}  # fmt: skip
_LEAST_ULPS, _MOST_ULPS = 2, 32
_WITHOUT_RANDOM_OPS = 22  # the opset from which onnxruntime has no kernels for them
_DYNAMIC_LENGTH = 256  # what a dim of unknown size counts as
_MOST_SIZES = 8  # elements of a tensor that may hold sizes or scales


def quantises(node: Node) -> bool:
    return node.op.startswith(("QLinear", "QuantizeLinear", "DynamicQuantize", "QGemm", "QAtt"))


def rounds_activations(node: Node) -> bool:
    """Whether the model lets a runtime round each block of the first operand to bytes."""
    return node.kind == "com.microsoft.MatMulNBits" and node.attrs.get("accuracy_level") == 4


class _Nodes:
    """Those that make one noisy value."""

    def __init__(self, stem: str, dtype: str) -> None:
        self._stem, self._dtype = stem, dtype
        self.made: list[NodeProto] = []

    def emit(self, op: str, *operands: str, **attributes: Any) -> str:
        from onnx import helper

        name = f"{self._stem}/noise {len(self.made)}"
        self.made.append(helper.make_node(op, operands, [name], **attributes))
        return name

    def _tensor(self, content: Any, dtype: str) -> str:
        from onnx import numpy_helper

        return self.emit("Constant", value=numpy_helper.from_array(np.array(content, dtype)))

    def constant(self, number: float) -> str:
        return self._tensor(number, self._dtype)

    def integers(self, numbers: Sequence[int]) -> str:
        return self._tensor(numbers, "int64")

    def truth(self) -> str:
        return self._tensor(True, "bool")


class Noisy(Runnable):
    """With `as_written`, the rounding that an `accuracy_level` allows counts as noise too."""

    def __init__(self, exact: Runnable, as_written: bool = False) -> None:
        super().__init__(exact.model, exact.scratch)
        self._as_written = as_written
        self._seeds = itertools.count(1)
        self._fixed: set[Value] = set()  # what follows from shapes and constants alone
        for node in exact.model.graph.walk():
            is_fixed = all(v.const or v in self._fixed for v in pieces.reads(node))
            if node.kind in ("Shape", "Size") or (is_fixed and node.kind not in schema.RANDOM_OPS):
                self._fixed.update(node.outputs)

    def adapt(self, proto: ModelProto, nodes: Sequence[Node]) -> None:
        if not self._as_written:
            ignore_accuracy_levels(proto)
        self._perturb_graph(proto.graph, nodes)

    def _perturb_graph(self, graph: GraphProto, nodes: Iterable[Node]) -> None:
        protos: list[NodeProto] = []
        for node, proto in zip(nodes, list(graph.node), strict=True):
            for inner, written in zip(node.subgraphs, pieces.subgraphs(proto), strict=True):
                self._perturb_graph(written, inner)
            protos += [proto] if node.kind in _EXACT else self._perturbed(node, proto)
        graph.ClearField("node")
        graph.node.extend(protos)

    def _perturbed(self, node: Node, proto: NodeProto) -> list[NodeProto]:
        """The node between the noise on its operands and the noise on its results."""
        before, after, ulps = [], [], _ulps(node)
        for index, value in _inexact_operands(node):
            if self._takes_noise(value) or (quantises(node) and value.dtype in _FRACTION_BITS):
                proto.input[index] = noisy = f"{value.name}/noisy for {node.id}.{index}"
                before += self._noise(value.name, noisy, value.dtype, ulps, spare_exact=True)
        if self._as_written and rounds_activations(node):
            before += self._rounding(node, proto)
        for index, value in enumerate(node.outputs):
            if value.name and self._takes_noise(value):
                name, spare_exact = proto.output[index], node.kind not in _FUNCTIONS
                proto.output[index] = f"{name}/without noise"
                after += self._noise(proto.output[index], name, value.dtype, ulps, spare_exact)
        return [*before, proto, *after]

    def _rounding(self, node: Node, proto: NodeProto) -> list[NodeProto]:
        """Up to half a step on each number. onnxruntime itself rounds on some CPUs only."""
        source, target = proto.input[0], f"{node.x.name}/rounded for {node.id}"
        depth, block, nodes = node.attrs["K"], node.attrs["block_size"], _Nodes(target, "float32")
        emit, x = nodes.emit, nodes.emit("Cast", source, to=dtypes.CODES["float32"])
        rows = emit("Reshape", emit("Abs", x), nodes.integers([-1, 1, depth]))
        how = {"kernel_shape": [block], "strides": [block], "pads": [0, -depth % block]}
        blocks = nodes.integers([k // block for k in range(depth)])
        largest = emit("Gather", emit("MaxPool", rows, **how), blocks, axis=2)
        error = emit("Mul", largest, self._errors(nodes, largest, 0.5 / 127))
        rounded = emit("Add", x, emit("Reshape", error, emit("Shape", x)))
        proto.input[0] = emit("Cast", rounded, to=dtypes.CODES[node.x.dtype])
        next(a for a in proto.attribute if a.name == "accuracy_level").i = 0
        return nodes.made

    def _errors(self, nodes: _Nodes, like: str, size: float) -> str:
        emit, seed = nodes.emit, next(self._seeds) * 7919 % 2**24
        if self.model.opset < _WITHOUT_RANDOM_OPS:
            return emit("RandomUniformLike", like, low=-size, high=size, seed=float(seed))
        half = nodes.constant(size / math.sqrt(3))  # 0 or twice that, by the toss of a coin
        tossed = emit("Expand", half, emit("Shape", like)), nodes.constant(0.5), nodes.truth()
        return emit("Sub", emit("Dropout", *tossed, seed=seed), half)

    def _takes_noise(self, value: Value) -> bool:
        holds_sizes = (
            value in self._fixed and value.static and math.prod(value.sizes) <= _MOST_SIZES
        )
        return value.dtype in _FRACTION_BITS and value.const is None and not holds_sizes

    def _noise(
        self, source: str, target: str, dtype: str, ulps: float, spare_exact: bool
    ) -> list[NodeProto]:
        wide = "float64" if dtype == "float64" else "float32"
        nodes = _Nodes(target, wide)
        emit, constant, made = nodes.emit, nodes.constant, nodes.made
        x = source if wide == dtype else emit("Cast", source, to=dtypes.CODES[wide])
        # Sums of half floats are kept in float32, so only their result is rounded.
        size = (ulps if wide == dtype else 1) * 2.0 ** -_FRACTION_BITS[dtype]
        error = self._errors(nodes, x, size)
        result = emit("Mul", x, emit("Add", error, constant(1)))
        if spare_exact and self.model.opset >= 11:  # the first with Equal of floats
            # A value that needs only half of its bits was hardly rounded. Veltkamp's split tells.
            spare_bits = _FRACTION_BITS[wide] - _FRACTION_BITS[dtype] // 2
            scaled = emit("Mul", x, constant(2**spare_bits + 1))
            leading = emit("Sub", scaled, emit("Sub", scaled, x))
            result = emit("Where", emit("Equal", leading, x), x, result)
        if wide != dtype:
            emit("Cast", result, to=dtypes.CODES[dtype])
        made[-1].output[0] = target
        return made


def _is_elementwise(node: Node) -> bool:
    return node.kind in _ARITHMETIC or node.kind in _FUNCTIONS


def _inexact_operands(node: Node) -> list[tuple[int, Value]]:
    """An op of several steps gives the right result for operands that are slightly off."""
    count = 0 if _is_elementwise(node) else 1 if node.kind in ("Resize", "Upsample") else None
    return [(index, value) for index, value in enumerate(node.inputs[:count]) if value]


def _ulps(node: Node) -> float:
    """The error of a sum grows with the root of its length."""
    if _is_elementwise(node):
        return _LEAST_ULPS
    dims = (dim for value in node.operands for dim in value.shape or ())
    longest = max((dim if isinstance(dim, int) else _DYNAMIC_LENGTH for dim in dims), default=1)
    return min(max(math.sqrt(longest) / 2, _LEAST_ULPS), _MOST_ULPS)
