"""Relay's fast kernels, on awkward sizes, against onnxruntime."""

import os
import random

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnx_rewrite import rewrite

SEEDS = range(int(os.environ.get("ONNX_REWRITE_KERNEL_SEEDS", 1)))
CHANNELS = (1, 3, 5, 8, 12, 16, 20, 24, 48)
SIZES = (1, 2, 5, 7, 13, 16, 31, 40)


class Branches:
    """A model of kernels that share nothing."""

    def __init__(self, seed):
        self.pick, self.rng = random.Random(seed).choice, np.random.default_rng(seed)
        self.graph = helper.make_graph([], "branches", [], [])

    def fed(self, *shape):
        name = f"x{len(self.graph.input)}"
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def weight(self, *shape):
        name, values = f"w{len(self.graph.initializer)}", self.rng.normal(0, 0.2, shape)
        self.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def op(self, op_type, *inputs, **attributes):
        name = f"{op_type}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def finish(self, value):
        epilogue = self.pick(["Identity", "Relu", "Erf", "Tanh", "Sigmoid"])
        name = self.op(epilogue, value)
        self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))

    def convolution(self, rank, is_depthwise=False):
        pick, channels = self.pick, self.pick(CHANNELS)
        filters, groups = (channels, channels) if is_depthwise else (pick(CHANNELS), 1)
        kernel, strides, dilations = (
            [pick(choices) for _ in range(rank)] for choices in ((1, 2, 3), (1, 2), (1, 1, 2))
        )
        return self.op(
            "Conv",
            self.fed(pick((1, 2)), channels, *(pick(SIZES) + 4 for _ in range(rank))),
            self.weight(filters, channels // groups, *kernel),
            self.weight(filters),
            group=groups,
            strides=strides,
            dilations=dilations,
            pads=[pick((0, 0, 1, 2)) for _ in range(2 * rank)],
        )

    def upsampling(self):
        pick, channels, size = self.pick, self.pick(CHANNELS), self.pick((2, 3))
        data = self.fed(pick((1, 2)), channels, pick(SIZES), pick(SIZES))
        weight = self.weight(channels, pick((1, 2, 8)), size, size)
        return self.op("ConvTranspose", data, weight, strides=[size, size])

    def product(self, make_right):
        rows, depth, columns = (self.pick(SIZES) for _ in range(3))
        left, right = self.pick([((), ()), ((3,), ()), ((3,), (3,)), ((1,), (2,)), ((2, 3), (3,))])
        product = self.op(
            "MatMul", self.fed(*left, rows, depth), make_right(*right, depth, columns)
        )
        return self.op("Add", product, self.fed(*self.pick([(columns,), (2, 1, 1, 1, 1)])))

    def rows(self):
        return self.fed(*(self.pick(SIZES) for _ in range(2)), self.pick((*SIZES, 64, 131)))

    def reduction(self):
        axes = self.pick([[2], [1], [0], [1, 2], [0, 2], [0, 1, 2]])
        op_type = self.pick(["ReduceMean", "ReduceMax", "ReduceMin"])
        return self.op(op_type, self.rows(), axes=axes, keepdims=self.pick((0, 1)))

    def model(self):
        values = [
            self.convolution(1), self.convolution(2), self.convolution(2, is_depthwise=True),
            self.upsampling(), self.product(self.weight), self.product(self.fed),
            self.op("Tanh", self.op("Sigmoid", self.op("Tanh", self.rows()))),
            self.op("Softmax", self.rows(), axis=-1), self.reduction(), self.reduction(),
        ]  # fmt: skip
        for value in values:
            self.finish(value)
        opsets = [helper.make_opsetid("", 13)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=8)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "target", [pytest.param("llvm", marks=pytest.mark.slow), "llvm -mcpu=native"]
)
def test_the_kernels_agree_with_onnxruntime(relay, tmp_path, seed, target):
    compiled = rewrite(Branches(2 * seed + (target == "llvm")).model()).compile(
        tmp_path / "m.so", tvm_python=relay.python, tvm_target=target, rtol=1e-4, atol=1e-5
    )
    assert compiled.pipeline == "fast", compiled.notes
    assert compiled.verified


def test_a_fusion_barrier_keeps_the_blocks_of_the_channels(relay, tmp_path):
    model = Branches(0)
    value = model.op("Conv", model.fed(1, 16, 8, 8), model.weight(16, 16, 1, 1))
    for _ in range(6):
        value = model.op("Add", model.op("LeakyRelu", value), model.weight(1))
    value = model.op("Conv", value, model.weight(16, 16, 1, 1))
    model.graph.output.append(helper.make_tensor_value_info(value, TensorProto.FLOAT, None))
    opsets = [helper.make_opsetid("", 13)]
    result = rewrite(helper.make_model(model.graph, opset_imports=opsets, ir_version=8))
    assert "ReduceSum" in {node.op_type for node in result.model.graph.node}

    compiled = result.compile(tmp_path / "m.so", tvm_python=relay.python, profile=True)
    kernels = [kernel.name for kernel in compiled.profile]
    assert compiled.pipeline == "fast" and compiled.verified
    assert not [name for name in kernels if "sum" in name]
    assert sum("layout_transform" in name for name in kernels) == 2
