"""Small models with a kernel of each kind, at sizes that fill no tile evenly."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import numpy_helper


@dataclass
class Case:
    """`body` is ONNX text. Its values named y0, y1... are the outputs."""

    inputs: dict  # name: dims, of which those that are text may be dynamic
    body: str
    weights: dict = field(default_factory=dict)  # name: dims of noise, or an array
    sizes: dict = field(default_factory=dict)
    dtypes: dict = field(default_factory=dict)

    def model(self):
        rng = np.random.default_rng(0)
        ports = [
            f"{self.dtypes.get(name, 'float')}[{','.join(map(str, dims))}] {name}".replace("[]", "")
            for name, dims in self.inputs.items()
        ]
        outputs = [f"y{i}" for i in range(20) if f"y{i} =" in self.body]
        model = onnx.parser.parse_model(
            '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
            f"g ({', '.join(ports)}) => ({', '.join(outputs)}) {{ {self.body} }}"
        )
        for name, weight in self.weights.items():
            if isinstance(weight, tuple):
                weight = rng.standard_normal(weight, "float32") / np.float32(3)
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(weight), name))
        return model

    def feeds(self, grown=0):
        """With each dynamic dim `grown` larger than in `sizes`."""
        rng, feeds = np.random.default_rng(1), {}
        for name, dims in self.inputs.items():
            shape = [self.sizes[dim] + grown if isinstance(dim, str) else dim for dim in dims]
            if dtype := self.dtypes.get(name):
                feeds[name] = rng.integers(0, 256, shape).astype(dtype)
            else:
                feeds[name] = rng.standard_normal(shape, "float32")
        return feeds


def _bytes(dtype, *dims):
    return np.random.default_rng(2).integers(0, 256, dims).astype(dtype)


def _ints(*values):
    return np.array(values, "int64")


IMAGE = {"n": 2, "h": 9, "w": 13}
FOUR_BITS = "com.microsoft.MatMulNBits<K = 256, N = 300, bits = 4, block_size = 32>"
RAGGED = "com.microsoft.MatMulNBits<K = 70, N = 21, block_size = 32"
CASES = {
    "matmul": Case(
        {"x": ["n", "s", 70], "row": [1, 70]},
        """a = MatMul(x, big)  b = Add(a, bias)  y0 = Gelu(b)
           c = MatMul(x, small)  y1 = Relu(c)
           y2 = Gemm<transB = 1>(row, turned)""",
        {"big": (70, 301), "bias": (301,), "small": (70, 5), "turned": (77, 70)},
        {"n": 3, "s": 67},
    ),
    "attention": Case(
        {"q": ["n", "s", 3, 20], "k": ["n", "t", 3, 20], "v": ["n", 3, "t", 20], "mask": ["t"]},
        """a = Transpose<perm = [0, 2, 1, 3]>(q)  b = Transpose<perm = [0, 2, 3, 1]>(k)
           c = MatMul(a, b)  d = Mul(c, scale)  e = Add(d, mask)  f = Softmax(e)
           g = MatMul(f, v)  y0 = Transpose<perm = [0, 2, 1, 3]>(g)""",
        {"scale": np.float32(0.3)},
        {"n": 2, "s": 23, "t": 45},
    ),
    "unfused_attention": Case(
        {"q": ["n", 3, "s", 20], "k": ["n", 3, 20, "t"], "v": ["n", 3, "t", 20]},
        "a = MatMul(q, k)  b = Tanh(a)  c = Softmax(b)  y0 = MatMul(c, v)",
        sizes={"n": 2, "s": 23, "t": 45},
    ),
    "decoding": Case(
        {"q": [1, 3, 1, 20], "new": [1, 3, 1, 20], "past": [1, 3, "t", 20]},
        """y0 = Concat<axis = 2>(past, new)  k = Transpose<perm = [0, 1, 3, 2]>(y0)
           s = MatMul(q, k)  p = Softmax(s)  y1 = MatMul(p, y0)""",
        sizes={"t": 36},
    ),
    "convolution": Case(
        {"x": ["n", 3, "h", "w"]},
        """a = Conv<pads = [1, 0, 2, 1], strides = [1, 2]>(x, stem, bias)  b = Clip(a, low, high)
           c = Conv(b, pointwise)  d = Add(c, b)
           y0 = Conv<group = 2, dilations = [2, 1], pads = [2, 1, 2, 1]>(d, grouped)""",
        {"stem": (20, 3, 3, 3), "bias": (20,), "pointwise": (20, 20, 1, 1)}
        | {"grouped": (12, 10, 3, 3), "low": np.float32(0), "high": np.float32(1)},
        IMAGE,
    ),
    "depthwise": Case(
        {"x": ["n", 21, "h", "w"]},
        """a = Conv<group = 21, pads = [2, 2, 2, 2]>(x, five, bias)  y0 = HardSwish(a)
           y1 = Conv<group = 21, pads = [0, 0, 1, 1], strides = [2, 2]>(y0, three)""",
        {"five": (21, 1, 5, 5), "bias": (21,), "three": (21, 1, 3, 3)},
        IMAGE,
    ),
    "one_dimensional": Case(
        {"x": ["n", 10, "w"], "filters": [7, 10, 2]},
        """a = Conv<group = 10, pads = [3, 3], dilations = [3]>(x, each)
           y0 = Conv<pads = [1, 1]>(a, filters)
           y1 = ConvTranspose<strides = [3], pads = [1, 2]>(a, up)""",
        {"each": (10, 1, 3), "up": (10, 6, 5)},
        IMAGE,
    ),
    "transposed": Case(
        {"x": ["n", 6, "h", "w"]},
        """a = ConvTranspose<strides = [2, 2]>(x, two, bias)  y0 = Sigmoid(a)
           y1 = ConvTranspose<strides = [2, 1], pads = [1, 1, 0, 1], group = 2>(x, three)""",
        {"two": (6, 9, 2, 2), "bias": (9,), "three": (6, 4, 3, 3)},
        IMAGE,
    ),
    "pools": Case(
        {"x": ["n", 19, "h", "w"]},
        """a = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(x)
           b = AveragePool<kernel_shape = [2, 2]>(a)  c = GlobalAveragePool(b)  d = Mul(b, c)
           e = Concat<axis = 1>(b, d)  f = Pad(e, pads)  y0 = Max(f, floor)
           y1 = Resize<mode = "linear">(a, , scales)""",
        {"pads": _ints(0, 1, 2, 0, 0, 2, 0, 1), "floor": np.float32(-0.1)}
        | {"scales": np.array([1, 1, 2, 2], "float32")},
        IMAGE,
    ),
    "rows": Case(
        {"x": ["n", "s", 77]},
        """y0 = LayerNormalization(x, gain, bias)  y1 = LogSoftmax(x)  y2 = Softmax<axis = 1>(x)
           y3 = ReduceMax(x)  y4 = ReduceSum(x, middle)  y5 = ArgMax<axis = 2>(x)""",
        {"gain": (77,), "bias": (77,), "middle": _ints(1)},
        {"n": 3, "s": 75},
    ),
    "int8": Case(
        {"x": ["s", 70], "signed": ["s", 64], "zero": []},
        """y0 = MatMulInteger(x, a, zero)  y1 = MatMulInteger(x, b, zero, b_zero)
           y2 = MatMulInteger(signed, c)""",
        {"a": _bytes("int8", 70, 37), "b": _bytes("uint8", 70, 16), "b_zero": np.uint8(9)}
        | {"c": _bytes("int8", 64, 1100)},
        {"s": 13},
        {"x": "uint8", "signed": "int8", "zero": "uint8"},
    ),
    "four_bits": Case(
        {"x": ["s", 256], "row": [1, 256]},
        f"y0 = {FOUR_BITS}(x, w, scales)  y1 = {FOUR_BITS}(row, w, scales)",
        {"w": _bytes("uint8", 300, 8, 16), "scales": (2400,)},
        {"s": 13},
    ),
    "zero_points": Case(
        {"x": ["s", 70], "row": [70]},
        f"""y0 = {RAGGED}, bits = 4>(x, four, scales, packed, , bias)
            y1 = {RAGGED}, bits = 4>(row, four, scales, fractional)
            y2 = {RAGGED}, bits = 8>(x, eight, scales)  y3 = {RAGGED}, bits = 2>(x, two, scales)""",
        {"two": _bytes("uint8", 21, 3, 8), "four": _bytes("uint8", 21, 3, 16)}
        | {"eight": _bytes("uint8", 21, 3, 32), "packed": _bytes("uint8", 21, 2)}
        | {"scales": (63,), "fractional": (21, 3), "bias": (21,)},
        {"s": 13},
    ),
}


def nonfinite_activations():
    """By themselves and as epilogues, with inputs that hold NaN and infinity."""
    case = Case(
        {"x": [9, 40]},
        """y0 = Relu(x)  y1 = Clip(x, low, high)  y2 = Clip(x, low)  y3 = HardSigmoid(x)
           p = MatMul(x, w)  r = Relu(p)  y4 = Clip(r, , high)""",
        {"low": np.float32(-0.5), "high": np.float32(1), "w": (40, 40)},
    )
    feeds = case.feeds()
    feeds["x"][[0, 1, 2], [3, 39, 17]] = np.nan, np.inf, -np.inf
    return case.model(), feeds
