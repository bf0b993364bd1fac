"""A graph that is run as it grows, so that it takes only nodes whose answer is beyond doubt."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_rewrite.graph import dtypes, schema
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.probe.sketch import Case, Sketch, assemble
from onnx_rewrite.verify import oracle

KIND = "combination"
EMPTIED = "empty-part"  # a combination with a part that is empty for one set of inputs
Dim = tuple[int, int]  # its size in each of the two sets of inputs
ONE: Dim = (1, 1)

# Each set of inputs is run thrice: as it is, and with every rounded result off to either side.
_NUDGES = (0, 0, 1, 1, -1, -1)
_MOST_ELEMENTS = 2000
_DTYPES = {
    "float32": 16, "int32": 5, "int64": 5, "uint8": 3, "int8": 2, "float16": 2, "float64": 2,
    "bool": 2, "int16": 1, "uint16": 1, "uint32": 1, "uint64": 1,
}  # fmt: skip
_ARITHMETIC: dict[str, Any] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Neg": np.negative, "Abs": np.abs,
}  # fmt: skip
_SUMMING = """Conv ConvTranspose CumSum Gemm MatMul Mean Pow ReduceL1 ReduceL2 ReduceMean
    ReduceProd ReduceSum ReduceSumSquare Sum"""
_UNROUNDED = """Abs Cast Ceil Clip Concat ConstantOfShape Expand Flatten Floor Gather
    GatherElements Identity Max MaxPool Min Neg Pad ReduceMax ReduceMin Relu Reshape Round
    ScatterElements Sign Slice Split Squeeze Tile TopK Transpose Trilu Unsqueeze Where"""


class IllDefined(Exception):  # noqa: N818
    """The node is invalid here, or a correct runtime might answer otherwise than onnxruntime."""


def require(condition: object) -> None:
    if not condition:
        raise IllDefined


class Growth(Sketch):
    def __init__(self, seed: int, kind: str = KIND) -> None:
        super().__init__(kind, seed, 0)
        self.dynamic = self.chance() or kind == EMPTIED
        self.opset = min(self.pick(11, 13, 17, 18, 21), schema.newest_opsets()[""])
        self.results: list[str] = []  # the first input, and what each step gave
        self._runs: dict[str, list[Array]] = {}

    def dims(self, x: str) -> list[Dim]:
        first, second = self._runs[x][:2]
        return list(zip(first.shape, second.shape, strict=True))

    def rank(self, x: str) -> int:
        return self._runs[x][0].ndim

    def dtype_of(self, x: str) -> str:
        return self._runs[x][0].dtype.name

    def draw_dtype(self) -> str:
        return self.random.choices(list(_DTYPES), list(_DTYPES.values()))[0]

    def draw_dims(self, rank: int) -> list[Dim]:
        sizes = [self.pick(1, 2, 3, 4, 4, 8) for _ in range(rank)]
        dims = [(size, size) for size in sizes]
        for _ in range(self.pick(1, 1, 2) * self.dynamic):
            dims[self.between(0, len(dims) - 1)] = self.pick((2, 5), (4, 3), (3, 1))
        return dims if math.prod(map(max, dims)) <= _MOST_ELEMENTS else self.draw_dims(rank)

    def input_of(self, dims: Sequence[Dim], dtype: str, *bounds: float) -> str:
        """Floats are mostly quarters, so that ties and whole numbers occur."""
        require(all(map(min, dims)))
        reach = self.pick(3, 3, 3, 20, 120)
        low, high = bounds or (-reach, 255 if dtype == "uint8" and reach > 100 else reach)
        arrays = [self.array([dim[i] for dim in dims], dtype, low, high) for i in (0, 1)]
        if dtypes.is_float(dtype) and self.chance(0.7):
            arrays = [np.asarray(np.round(array * 4) / 4, dtype) for array in arrays]
        self._runs[name := self.feed(arrays[0])] = arrays * 3
        return name

    def const(self, content: Any, dtype: str | None = None) -> str:
        name = super().const(content, dtype)
        self._runs[name] = [numpy_helper.to_array(self.constants[-1])] * len(_NUDGES)
        return name

    def node(self, *inputs: str | None, op: Any = "", outputs: Any = 1, **operands: Any) -> str:
        require(schema.find("", op, self.opset))
        first = super().node(*inputs, op=op, outputs=outputs, **operands)
        node = self.nodes.pop()
        self._check_operands(node)
        for name, arrays in zip(node.output, self._run(node), strict=True):
            sizes = [array.size for array in arrays]
            require((max if self.kind == EMPTIED else min)(sizes) and max(sizes) <= _MOST_ELEMENTS)
            require(arrays[0].ndim <= 5)
            runs = self._nudged(node, arrays)
            require(all(np.isfinite(array).all() for array in runs))
            require(not oracle.mismatch(runs[2:], runs[:2] * 2))
            self._runs[name] = runs
        self.nodes.append(node)
        return first

    def _check_operands(self, node: onnx.NodeProto) -> None:
        """ONNX leaves signed overflow, division by 0 and casts of floats out of range open."""
        op, dtype = node.op_type, self.dtype_of(node.input[0])
        for arrays in zip(*(self._runs[name] for name in node.input if name), strict=True):
            require(arrays[0].size or op != "InstanceNormalization")  # onnxruntime crashes
            if op in ("Div", "Mod"):
                require(np.abs(arrays[1].astype(float)).min(initial=1) > 1e-37)  # not subnormal
            if "int" in dtype and op in _SUMMING.split():
                require(dtypes.BITS[dtype] >= 32 and dtype.startswith("int"))
                require(all(np.abs(array).max(initial=0) < 200 for array in arrays))
            if dtype.startswith("int") and op in _ARITHMETIC:
                axes = zip(*(array.shape[::-1] for array in arrays), strict=False)
                require(all(len(set(sizes) - {1}) < 2 for sizes in axes))  # they broadcast
                _require_range(_ARITHMETIC[op](*(a.astype(float) for a in arrays)), dtype)
            if dtype.startswith("int") and op in ("Div", "Mod"):
                require(arrays[0].min(initial=0) > dtypes.int_range(dtype)[0])
            if op == "Cast" and dtypes.is_float(dtype):
                _require_range(np.trunc(arrays[0]), dtypes.NAMES[node.attribute[0].i])

    def _run(self, node: onnx.NodeProto) -> list[list[Array]]:
        names = list(dict.fromkeys(filter(None, node.input)))
        inputs = [
            helper.make_tensor_value_info(name, dtypes.CODES[self.dtype_of(name)], None)
            for name in names
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
        model = helper.make_model(
            helper.make_graph([node], "step", inputs, outputs),
            opset_imports=[helper.make_opsetid("", self.opset)],
            ir_version=schema.ir_version_for(self.opset),
        )
        feeds = [{name: self._runs[name][i] for name in names} for i in range(len(_NUDGES))]
        try:
            return [list(each) for each in zip(*oracle.in_onnxruntime(model, feeds), strict=True)]
        except oracle.NoAnswer:
            raise IllDefined from None

    def _nudged(self, node: onnx.NodeProto, arrays: list[Array]) -> list[Array]:
        """IEEE 754 fixes + - * /, though onnxruntime keeps float16 wider from op to op."""
        op, dtype = node.op_type, arrays[0].dtype
        is_fixed = op in ("Add", "Sub", "Mul", "Div", "Mod") and dtype != np.float16
        source = self.dtype_of(node.input[0])
        may_stay_wide = op == "Cast" and (source, dtype.name) == ("float32", "float16")
        if dtype.kind != "f" or is_fixed or (op in _UNROUNDED.split() and not may_stay_wide):
            return arrays
        error = 2e-3 if dtype == np.float16 else 5e-7
        operand = max(
            np.abs(array.astype(float)).max(initial=0) for array in self._runs[node.input[0]]
        )
        floor = max(operand, 1) if op in _SUMMING.split() or "Normal" in op else 1
        signs = [self.data.choice([-error, error], array.shape) for array in arrays[:2]] * 3
        with np.errstate(all="ignore"):
            return [
                np.asarray(array + nudge * sign * (np.abs(array) + floor), dtype)
                for array, nudge, sign in zip(arrays, _NUDGES, signs, strict=True)
            ]

    def case(self, also: str) -> Case:
        """The outputs are the results that no other one depends on, and `also`."""
        feeds = [{name: self._runs[name][i] for name in self.feeds} for i in (0, 1)]
        outputs, needed = [], set[str]()
        for node in reversed(self.nodes):
            for name in node.output:
                if name == also or (name in self.results and name not in needed):
                    outputs.append(name)
            if not needed.union(outputs).isdisjoint(node.output):
                needed.update(node.input)
        model, feeds = assemble(self.nodes, self.constants, feeds, outputs, self.opset)
        return Case(f"{self.kind}#{self.seed}", model, feeds)


def _require_range(array: Array, dtype: str) -> None:
    if "int" in dtype:
        low, high = dtypes.int_range(dtype)
        require(low <= float(array.min(initial=0)) and float(array.max(initial=0)) < high + 1)
