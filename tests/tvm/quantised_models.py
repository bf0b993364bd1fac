"""Drawn models of quantised layers, and their answers in exact arithmetic."""

import itertools

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Layers:
    """Many small layers side by side in one model, so that they share a build."""

    def __init__(self, seed, opset=21):
        self.opset, self.rng = opset, np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs, self.outputs, self.feeds = [], [], [], [], {}
        self._names = (f"v{i}" for i in itertools.count())

    def choice(self, *options):
        return options[self.rng.integers(len(options))]

    def bytes(self, dtype, *dims):
        """With the ends of the range far more often than chance has them."""
        info, levels = np.iinfo(dtype), self.rng.integers(-64, 320, dims)
        return np.asarray((levels + info.min).clip(info.min, info.max)).astype(dtype)

    def input(self, array, dynamic=()):
        """`dynamic` has axes, or the name of each."""
        name = next(self._names)
        symbols = dynamic if isinstance(dynamic, dict) else {i: f"{name}_{i}" for i in dynamic}
        dims = [symbols.get(i) or n for i, n in enumerate(array.shape)]
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, code, dims))
        self.feeds[name] = array
        return name

    def op(self, kind, *operands, **attrs):
        """An operand is a name, None, or an array that becomes a weight."""
        names, (domain, _, op) = [], kind.rpartition(".")
        for operand in operands:
            if isinstance(operand, np.ndarray | np.generic):
                self.weights.append(numpy_helper.from_array(np.asarray(operand), next(self._names)))
                operand = self.weights[-1].name
            names.append(operand or "")
        self.nodes.append(helper.make_node(op, names, [next(self._names)], domain=domain, **attrs))
        return self.nodes[-1].output[0]

    def output(self, name):
        self.outputs.append(onnx.ValueInfoProto(name=name))

    def model(self):
        graph = helper.make_graph(self.nodes, "layers", self.inputs, self.outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)

    def window(self, groups, depth, filters):
        """The dims of an input and of its filters, and the attributes."""
        count = self.choice(1, 2, 2, 2, 3)
        sizes, strides, dilations = (self.rng.integers(1, n, count).tolist() for n in (4, 3, 3))
        pads = self.rng.integers(0, 3, 2 * count).tolist()
        image = [(k - 1) * d + int(self.rng.integers(1, 9)) for k, d in zip(sizes, dilations)]  # noqa: B905
        how = {"group": groups, "strides": strides, "dilations": dilations, "pads": pads}
        return [self.choice(1, 2), groups * depth, *image], [groups * filters, depth, *sizes], how


# Groups, and the channels and the filters of each: dense, depthwise, narrow, wide and odd.
GROUPINGS = [
    (1, 3, 24), (1, 17, 70), (1, 8, 1), (21, 1, 1), (32, 1, 1), (8, 4, 4), (2, 16, 32), (3, 5, 7),
    (5, 24, 24), (6, 1, 2),
]  # fmt: skip


def exact_convolution(x, w, zero, weight_zero, group, strides, dilations, pads):
    count = x.ndim - 2
    x = np.pad(x.astype("int64") - zero, [(0, 0), (0, 0), *zip(pads[:count], pads[count:])])  # noqa: B905
    w = w.astype("int64") - np.reshape(weight_zero, [-1, *[1] * (count + 1)])
    reach = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, range(2, x.ndim))
    windows = windows[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]
    axes = [1, *range(x.ndim, windows.ndim)], range(1, w.ndim)
    parts = zip(np.split(windows, group, 1), np.split(w, group), strict=True)
    sums = np.concatenate([np.tensordot(a, b, axes) for a, b in parts], -1)
    return np.moveaxis(sums, -1, 1).astype("int32")


def integer_convolutions(seed, is_dynamic=False):
    """A ConvInteger for each grouping, and their answers."""
    layers, answers = Layers(seed), []
    for grouping in GROUPINGS:
        dims, filters, how = layers.window(*grouping)
        left, right = layers.choice("uint8", "int8"), layers.choice("uint8", "int8")
        x, w, zero = layers.bytes(left, *dims), layers.bytes(right, *filters), layers.bytes(left)
        shift = layers.choice(
            np.zeros((), right), *(layers.bytes(right, *d) for d in ([], w.shape[:1]))
        )
        given = layers.input(zero) if layers.rng.random() < 0.3 else zero
        image = layers.input(x, [0, len(dims) - 1] if is_dynamic else [])
        layers.output(layers.op("ConvInteger", image, w, given, shift, **how))
        answers.append(exact_convolution(x, w, zero, shift, **how))
    return layers, answers


class Qdq(Layers):
    """Every scale is a power of two and the sums are small, so floats hold all numbers exactly:
    any runtime has to give the same bytes, ties included."""

    def grid(self, exponent, dtype=None):
        return np.float32(2.0**exponent), self.bytes(dtype or self.choice("uint8", "int8")) // 2

    def rounded(self, x, grid):
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *grid), *grid)

    def activation(self, *dims, dynamic=()):
        x = self.input(self.rng.integers(-300, 300, dims).astype("float32") / 32, dynamic)
        return self.rounded(x, self.grid(-4))

    def weight(self, dims, axis):
        dtype, each = self.choice("int8", "int8", "uint8"), self.choice([], [dims[axis]])
        scales = np.asarray(2.0 ** self.rng.integers(-8, -6, each), "float32")
        zeros = self.choice(np.zeros(each, dtype), self.bytes(dtype, *each))
        return self.op("DequantizeLinear", self.bytes(dtype, *dims), scales, zeros, axis=axis)

    def bias(self, count):
        levels = self.rng.integers(-999, 999, count).astype("int32")
        return self.choice(None, self.op("DequantizeLinear", levels, np.float32(2**-10)))


def qdq_layers(seed, is_dynamic=False):
    layers, open_axes = Qdq(seed), [0, 2] if is_dynamic else []
    for grouping in (GROUPINGS[i] for i in layers.rng.permutation(len(GROUPINGS))[:3]):
        dims, filters, how = layers.window(*grouping)
        x, bias = layers.activation(*dims, dynamic=open_axes), layers.bias(filters[0])
        y = layers.op("Conv", x, layers.weight(filters, 0), bias, **how)
        layers.output(layers.rounded(layers.choice(y, layers.op("Relu", y)), layers.grid(-2)))
    for groups in (1, 2):
        sizes, strides = (
            layers.rng.integers(2, 5, 2).tolist(),
            layers.rng.integers(1, 4, 2).tolist(),
        )
        how = {"strides": strides, "pads": layers.rng.integers(0, 2, 4).tolist(), "group": groups}
        how["output_padding"] = [int(layers.rng.integers(stride)) for stride in strides]
        x, w = layers.activation(2, 6, 4, 5, dynamic=open_axes), layers.weight([6, 5, *sizes], 1)
        y = layers.op("ConvTranspose", x, w, layers.bias(5 * groups), **how)
        layers.output(layers.rounded(y, layers.grid(-2)))
    x = layers.activation(2, 20, 7, 9, dynamic=open_axes)
    y = layers.rounded(
        layers.op("Conv", x, layers.weight([20, 20, 1, 1], 0)), grid := layers.grid(-2)
    )
    y = layers.rounded(layers.op("Add", x, y), grid)
    gate = layers.rounded(layers.op("HardSigmoid", y, alpha=0.125), layers.grid(-8))
    y = layers.rounded(layers.op("Mul", y, gate), grid := layers.grid(-3))
    pooled = layers.op("MaxPool", y, kernel_shape=[3, 3], pads=[1] * 4)
    y = layers.op("Concat", layers.rounded(pooled, grid), x, axis=1)
    layers.output(layers.rounded(layers.op("Pad", y, np.arange(8) % 3), grid))
    rows, is_turned = layers.activation(5, 37, dynamic=open_axes[:1]), layers.choice(0, 1)
    w = layers.weight([50, 37] if is_turned else [37, 50], 1 - is_turned)
    layers.output(layers.op("Gemm", rows, w, layers.bias(50), transB=is_turned))
    return layers
