"""Random nodes of onnxruntime's own ops and ai.onnx.ml, drawn to reach the kernels' branches."""

import random

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

from onnx_rewrite.probe import generators, sketch

DRAWERS = {}
ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"


class Draw(random.Random):
    def __init__(self, kind, seed):
        super().__init__(f"{kind}#{seed}")
        self.domain, _, self.op = kind.rpartition(".")
        self.data = np.random.default_rng(seed)
        self.opset, self.ml_opset = self.pick(11, 14, 17, 21), 3

    def pick(self, *options):
        return self.choice(options)

    def maybe(self, *options):
        return self.pick(None, self.choice(options))

    def sizes(self, count, most=3):
        return [self.randint(1, most) for _ in range(count)]

    def floats(self, *shape, dtype="float32"):
        return np.asarray(self.data.uniform(-2, 2, shape), dtype)

    def ints(self, low, high, *shape, dtype="int32"):
        return np.asarray(self.data.integers(low, high + 1, shape), dtype)

    def levels(self, dtype, *shape):
        # Seven bits: without VNNI onnxruntime saturates the sum of two full products.
        return self.ints(*((0, 127) if dtype == "uint8" else (-64, 63)), *shape, dtype=dtype)

    def scales(self, *shape):
        return np.asarray(self.data.uniform(0.01, 0.06, shape), "float32")

    def numbers(self, count):
        return (self.ints(-8, 8, count) / 4).tolist()

    def node(self, *arrays, outputs=1, constants=(), **attrs):
        """The model and its feeds. Half of the models name their first input's first dim."""
        names = ["" if array is None else f"x{i}" for i, array in enumerate(arrays)]
        while not names[-1] and not self.op.startswith("QLinear"):  # their kernels count inputs
            names.pop()
        given = {n: np.asarray(array) for n, array in zip(names, arrays, strict=False) if n}
        weights = [numpy_helper.from_array(given.pop(n), n) for n in constants if n in given]
        inputs = [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for n, a in given.items()
        ]
        for dim in inputs[0].type.tensor_type.shape.dim[: self.randint(0, 1)]:
            dim.dim_param = "n"
        results = [f"y{i}" for i in range(outputs)]
        attrs = {name: content for name, content in attrs.items() if content is not None}
        node = helper.make_node(self.op, names, results, domain=self.domain, **attrs)
        graph = helper.make_graph(
            [node], "drawn", inputs, [ValueInfoProto(name=name) for name in results], weights
        )
        versions = {"": self.opset, MICROSOFT: 1, ML: self.ml_opset}
        imports = [helper.make_opsetid(d, versions[d]) for d in sorted({"", self.domain})]
        return helper.make_model(graph, opset_imports=imports, ir_version=10), given


def draws(domain, ops):
    kinds = [f"{domain}.{op}" if domain else op for op in ops.split()]
    return lambda drawer: DRAWERS.update(dict.fromkeys(kinds, drawer))


@draws(MICROSOFT, "MoE QMoE DynamicQuantizeLSTM")
def as_in_the_probe(d):
    generators.register_all()
    case = sketch.draw(f"{MICROSOFT}.{d.op}", d.randrange(10**6))
    return case.model, case.feeds[0]


def draw(kind, seed):
    return DRAWERS[kind](Draw(kind, seed))


@draws("", "Affine Scale ScaledTanh ParametricSoftplus ThresholdedRelu")
def _activation(d):
    d.opset = d.pick(6, 7, 8, 9)
    names = {"Scale": ["scale"], "ThresholdedRelu": ["alpha"]}.get(d.op, ["alpha", "beta"])
    return d.node(d.floats(2, 5), **{name: d.pick(None, 0.5, -1.5, 70.0) for name in names})


@draws("", "ImageScaler Crop MeanVarianceNormalization")
def _image(d):
    d.opset, shape = d.pick(6, 7, 8), [*d.sizes(2), 4, 5]
    attrs = {
        "ImageScaler": {"scale": d.maybe(0.5), "bias": d.numbers(shape[1])},
        "Crop": {"border": d.ints(0, 1, 4).tolist(), "scale": d.maybe([2, 3])},
        "MeanVarianceNormalization": {
            "across_channels": d.maybe(0, 1),
            "normalize_variance": d.maybe(0, 1),
        },
    }
    return d.node(d.floats(*shape), **attrs[d.op])


@draws("", "DynamicSlice")
def _dynamic_slice(d):
    d.opset, dtype = d.pick(7, 9), d.pick("int32", "int64")
    bounds = d.ints(-5, 1, 2, dtype=dtype), d.ints(2, 9, 2, dtype=dtype)
    axes = d.maybe(np.array([2, 0], dtype))
    return d.node(d.floats(3, 4, 5), *bounds, axes, constants=["x1", "x2", "x3"])


@draws("", "LayerNormalization SimplifiedLayerNormalization")
def _norm(d):
    d.opset, dtype = d.pick(7, 11, 14, 16), d.pick("float32", "float32", "float16", "float64")
    shape, count = [*d.sizes(2), 4], d.randint(1, 2)
    each = d.pick(shape[-count:], shape[-count:], [np.prod(shape[-count:])], shape, [1, 4], [1])
    has_bias = d.op == "LayerNormalization"
    return d.node(
        d.floats(*shape, dtype=dtype),
        d.floats(*each, dtype=dtype),
        d.maybe(d.floats(*each, dtype=dtype)) if has_bias else None,
        outputs=d.randint(1, 2 + has_bias),
        axis=d.pick(-count, 3 - count),
        epsilon=d.maybe(0.1),
        stash_type=d.maybe(1, 11),
    )


@draws(MICROSOFT, "SkipLayerNormalization SkipSimplifiedLayerNormalization")
def _skip_norm(d):
    shape, dtype = [*d.sizes(d.randint(1, 2)), 4], d.pick("float32", "float32", "float16")
    skip = d.pick(shape, shape[-2:], [1, *shape[-2:]])
    extras = [d.maybe(d.floats(4, dtype=dtype)) for _ in range(2 - ("Simplified" in d.op))]
    given = [d.floats(*dims, dtype=dtype) for dims in (shape, skip, [4])]
    return d.node(*given, *extras, outputs=d.randint(1, 4), epsilon=d.maybe(0.1))


@draws(MICROSOFT, "EmbedLayerNormalization")
def _embed_norm(d):
    shape, segments = d.sizes(2), d.maybe(d.floats(2, 4))
    return d.node(
        d.ints(0, 4, *shape),
        None if segments is None else d.ints(0, 1, *shape),
        *(d.floats(5, 4), d.floats(9, 4), segments, d.floats(4), d.floats(4)),
        d.maybe(d.ints(-1, 2, *shape)),
        d.maybe(d.ints(0, 8, *shape), d.ints(0, 8, 1, shape[1])),
        outputs=d.randint(1, 3),
        mask_index_type=d.maybe(0, 1),
        epsilon=d.maybe(0.1),
    )


@draws(MICROSOFT, "Gelu BiasGelu FastGelu QuickGelu")
def _gelu(d):
    bias = {"BiasGelu": d.floats(3), "FastGelu": d.maybe(d.floats(3))}.get(d.op)
    alpha = d.maybe(1.0, -0.5) if d.op == "QuickGelu" else None
    return d.node(d.floats(*d.sizes(d.randint(0, 2)), 3), bias, alpha=alpha)


@draws(MICROSOFT, "Trilu GridSample")
def _adopted(d):
    if d.op == "Trilu":
        return d.node(d.floats(2, 3, 4), d.maybe(d.ints(-2, 2, dtype="int64")), upper=d.maybe(0))
    return d.node(
        *(d.floats(2, 2, 3, 4), d.floats(2, 3, 2, 2)),
        mode=d.maybe("bilinear", "nearest", "bicubic"),
        padding_mode=d.maybe("zeros", "border", "reflection"),
        align_corners=d.maybe(1),
    )


@draws(MICROSOFT, "FusedMatMul TransposeMatMul")
def _fused_matmul(d):
    flags = ["transA", "transB", *["transBatchA", "transBatchB"] * (d.op == "FusedMatMul")]
    rank = d.randint(1, 4)
    left, right = (d.floats(*[2] * d.pick(rank, d.randint(1, 4))) for _ in "AB")
    return d.node(left, right, alpha=d.maybe(0.5), **{f: d.pick(None, 0, 1, 1) for f in flags})


@draws(MICROSOFT, "FusedConv")
def _fused_conv(d):
    name, numbers = d.pick(
        *((name, None) for name in ("Relu", "Tanh", "Sigmoid", "HardSwish", None)),
        *(("LeakyRelu", [0.2]), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])),
    )
    space, group = [4] * d.randint(1, 2), d.pick(1, 2)
    return d.node(
        d.floats(2, 2, *space),
        d.floats(4, 2 // group, *[d.randint(1, 3)] * len(space)),
        d.maybe(d.floats(4)),
        d.maybe(d.floats(2, 4, *space)),
        auto_pad=d.pick("SAME_UPPER", "SAME_LOWER"),
        group=group,
        activation=name,
        activation_params=numbers,
    )


@draws(MICROSOFT, "FusedGemm")
def _fused_gemm(d):
    name, parameters = d.pick(
        *((name, "") for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign")),
        *((name, "alpha") for name in ("Elu", "LeakyRelu", "ThresholdedRelu")),
        *((name, "alpha beta") for name in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus")),
        ("Selu", "alpha gamma"),
    )
    return d.node(
        *(d.floats(3, 3), d.floats(3, 3), d.maybe(d.floats(3), d.floats(3, 1), d.floats())),
        **{flag: d.maybe(1) for flag in ("transA", "transB")},
        **{factor: d.maybe(0.5, 0.0) for factor in ("alpha", "beta")},
        **{f"activation_{each}": d.pick(0.3, 1.5) for each in parameters.split()},
        activation=name,
    )


def _key_mask(d, batch, queries, keys):
    flags = [(batch, keys), (batch, queries, keys), (batch, 1), (1, 1)]
    return d.pick(
        None,
        d.ints(0, keys + 1, batch),
        d.ints(0, keys + 1, d.pick(2 * batch, 3 * batch + 2)),
        d.ints(-1, 2, *d.choice(flags[:2])),
        d.ints(0, 1, *d.choice(flags)),
    )


def _attention_options(d, heads):
    return {
        "num_heads": heads,
        "scale": d.maybe(0.3),
        "unidirectional": d.pick(None, 1, 1, 2),
        "mask_filter_value": d.pick(-3.0, -50.0, -3.4e38),
    }


@draws(MICROSOFT, "Attention QAttention")
def _attention(d):
    (batch, length, heads), past = d.sizes(3), d.pick(None, None, 0, 2)
    keys, widths = length + (past or 0), [heads * 2] * 3
    mask, options = _key_mask(d, batch, length, keys), _attention_options(d, heads)
    cache = None if past is None else d.floats(2, batch, heads, past, 2)
    options["outputs"] = d.pick(1, 2) if past is None else 2
    if d.op == "QAttention":
        each, dtype = d.pick([], [1], [sum(widths)]), d.pick("int8", "uint8")
        return d.node(
            *(d.levels("uint8", batch, length, 4), d.levels(dtype, 4, sum(widths))),
            *(d.floats(sum(widths)), d.scales() / 4, d.scales(*each) / 4, mask),
            *(d.maybe(d.levels("uint8")), d.maybe(d.levels(dtype, *each)), cache),
            **options,
        )
    uneven = d.maybe([heads * 2, heads * 2, heads * 3])
    total = sum(uneven or widths)
    bias = d.maybe(d.floats(d.pick(1, batch), d.pick(1, heads), length, keys))
    given = d.floats(batch, length, 4), d.floats(4, total) / 2, d.floats(total)
    return d.node(*given, mask, cache, bias, qkv_hidden_sizes=uneven, **options)


@draws(MICROSOFT, "MultiHeadAttention")
def _multi_head_attention(d):
    (batch, queries, new, heads), past = d.sizes(4), d.pick(None, None, 0, 2)
    is_split, size, keys = past is None and d.random() < 0.3, d.pick(2, 2, 3), new + (past or 0)

    def by_head(length, width):
        return d.floats(batch, heads, length, width)

    return d.node(
        d.floats(batch, queries, heads * 2),
        *(by_head(new, n) if is_split else d.floats(batch, new, heads * n) for n in (2, size)),
        d.maybe(d.floats(heads * (4 + size))),
        _key_mask(d, batch, queries, keys),
        d.maybe(d.floats(d.pick(1, batch), d.pick(1, heads), queries, keys)),
        *(None if past is None else by_head(past, n) for n in (2, size)),
        outputs=d.pick(1, 3, 3, 4),
        **_attention_options(d, heads),
    )


@draws(MICROSOFT, "GroupQueryAttention")
def _group_query_attention(d):
    (batch, shared, each), step = d.sizes(3, 2), d.pick("prompt", "token", "chunk")
    batch, count, size = 1 if step == "chunk" else batch, shared * each, 32
    length = 1 if step == "token" else d.randint(2, 4)
    past = 0 if step == "prompt" else d.randint(1, 3)
    total, room = past + length, past + d.pick(0, length, length + 2)
    last = np.full(batch, total - 1, "int32")
    last[1:] -= d.randint(0, 1)
    widths = d.pick([count, shared, shared], [count + 2 * shared, 0, 0])
    turned = d.maybe(8, 16)
    return d.node(
        *(d.floats(batch, length, n * size) / 2 if n else None for n in widths),
        *(d.floats(batch, shared, room, size) if room else None for _ in "kv"),
        *(last, np.array(total, "int32")),
        *(turned and d.floats(12, turned) / 2 for _ in "cs"),
        d.maybe(None, d.ints(0, 5, batch, length, dtype="int64")),
        d.maybe(d.floats(d.pick(1, batch), d.pick(1, count), length, total)),
        d.maybe(None, d.floats(count)),
        outputs=3,
        constants=["x6"],
        num_heads=count,
        kv_num_heads=shared,
        do_rotary=turned and 1,
        rotary_interleaved=d.maybe(1, 2),
        scale=d.maybe(0.3),
        softcap=d.maybe(1.5),
        smooth_softmax=d.maybe(0, -1, 1),
        local_window_size=d.maybe(-1, 1, 2),
    )


@draws(MICROSOFT, "RotaryEmbedding")
def _rotary_embedding(d):
    (batch, length, heads), turned = d.sizes(3), d.maybe(4, 8)
    return d.node(
        d.floats(*d.pick([batch, length, heads * 8], [batch, heads, length, 8])),
        d.ints(0, 4, *d.pick([], [1], [batch, length], [1, length]), dtype="int64"),
        *[d.floats(12, d.pick(4, (turned or 8) // 2, (turned or 4) // 2))] * 2,
        num_heads=d.pick(heads, heads, 1) if turned else d.maybe(heads),
        rotary_embedding_dim=turned,
        interleaved=d.maybe(1, 2),
    )


@draws(MICROSOFT, "MatMulNBits")
def _matmul_n_bits(d):
    bits, inner, columns = d.pick(2, 4, 4, 8), d.pick(16, 24, 40, 48), d.randint(1, 3)
    blocks = -(-inner // 16)
    packed = d.ints(0, 255, columns * -(-blocks * bits // 8), dtype="uint8")
    return d.node(
        d.floats(*d.sizes(d.randint(0, 2)), inner),
        d.ints(0, 255, columns, blocks, 2 * bits, dtype="uint8"),
        d.scales(*d.pick([columns * blocks], [columns, blocks])) / 8,
        d.maybe(packed, d.floats(columns * blocks)),
        None,
        d.maybe(d.floats(columns)),
        constants=["x1", "x2", "x3"],
        K=inner,
        N=columns,
        bits=bits,
        block_size=16,
    )


@draws(MICROSOFT, "GatherBlockQuantized")
def _gather_block_quantized(d):
    bits, rows, blocks = d.pick(2, 4, 8), d.randint(2, 3), d.randint(1, 3)
    return d.node(
        d.ints(0, 255, rows, blocks * 2 * bits, dtype="uint8"),
        d.ints(-rows, rows - 1, *d.sizes(d.randint(0, 2)), dtype=d.pick("int32", "int64")),
        d.scales(rows, blocks),
        d.maybe(d.ints(0, 255, rows, -(-blocks * bits // 8), dtype="uint8")),
        constants=["x0", "x2", "x3"],
        bits=bits,
        block_size=16,
    )


@draws(MICROSOFT, "MatMulIntegerToFloat DynamicQuantizeMatMul")
def _matmul_to_float(d):
    left, right = d.pick(("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8"))
    shape, batch = d.pick([3], [3, 3], [2, 3, 3]), d.pick([], [], [2])
    each = d.pick([], [1], [*batch, 1, 3] if batch else [3])
    weight, scale = d.levels(right, *batch, 3, 3), d.scales(*each)
    tail = d.maybe(d.levels(right, *each)), d.maybe(d.floats(3))
    if d.op == "DynamicQuantizeMatMul":
        return d.node(d.floats(*shape), weight, scale, *tail)
    own = d.scales(*d.pick([], [1], [3], [3, 1]))
    return d.node(d.levels(left, *shape), weight, own, scale, d.maybe(d.levels(left)), *tail)


@draws(MICROSOFT, "QGemm")
def _q_gemm(d):
    left, right = d.pick(("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8"))
    each = d.pick([], [1], [3])
    return d.node(
        *(d.levels(left, 3, 3), d.scales(), d.levels(left)),
        *(d.levels(right, 3, 3), d.scales(*each), d.levels(right, *each)),
        d.maybe(d.ints(-999, 999, *d.pick([], [3], [3, 1], [3, 3]))),
        *d.pick([], [d.scales() * 4, d.levels(left)]),
        alpha=d.maybe(0.5),
        transA=d.maybe(1),
        transB=d.maybe(1),
    )


@draws(MICROSOFT, "QuantizeLinear DequantizeLinear")
def _quantize(d):
    dtype, each = d.pick("uint8", "int8", "uint16", "int16"), d.pick([], [1], [3])
    x = d.floats(3, 3, 3) * 4 if d.op == "QuantizeLinear" else d.levels(dtype, 3, 3, 3)
    return d.node(x, d.scales(*each), d.maybe(d.levels(dtype, *each)), axis=d.maybe(0, -1))


def _quantised(d, dtype, *shape):
    return d.levels(dtype, *shape), d.scales(), d.pick(None, *[d.levels(dtype)] * 4)


@draws(MICROSOFT, "QLinearAdd QLinearMul QLinearSigmoid QLinearLeakyRelu QLinearSoftmax")
def _qlinear(d):
    dtype, attrs = d.pick("uint8", "int8"), {}
    given = [*_quantised(d, dtype, 2, 3, 2)]
    if d.op in ("QLinearAdd", "QLinearMul"):
        given += _quantised(d, dtype, *d.pick([], [2], [3, 1]))
    if d.op == "QLinearLeakyRelu":
        attrs = {"alpha": d.maybe(0.3)}
    if d.op == "QLinearSoftmax":
        attrs = {"axis": d.maybe(0, 1, -2), "opset": d.pick(11, 13)}
    return d.node(*given, *_quantised(d, dtype)[1:], constants=["x1", "x2"], **attrs)


@draws(MICROSOFT, "QLinearAveragePool QLinearGlobalAveragePool")
def _qlinear_pool(d):
    dtype, rank, window = d.pick("uint8", "int8"), d.randint(1, 2), {}
    if d.op == "QLinearAveragePool":
        window = {
            "kernel_shape": [d.randint(2, 3)] * rank,
            "strides": d.maybe([2] * rank),
            "ceil_mode": d.maybe(1),
            "count_include_pad": d.maybe(1),
            **d.pick({"pads": d.ints(0, 1, 2 * rank).tolist()}, {"auto_pad": "SAME_LOWER"}),
        }
    given = *_quantised(d, dtype, 2, 4, *[d.randint(4, 5)] * rank), *_quantised(d, dtype)[1:]
    return d.node(*given, channels_last=d.pick(0, 0, 1), **window)


@draws(MICROSOFT, "QLinearConcat QLinearWhere")
def _qlinear_choice(d):
    dtype = d.pick("uint8", "int8")
    first, second = ([d.levels(dtype, 2, 3), d.scales(), d.levels(dtype)] for _ in "ab")
    result = d.pick(first[1:], [d.scales(), d.levels(dtype)])
    if d.op == "QLinearWhere":
        return d.node(d.ints(0, 1, 2, d.pick(1, 3), dtype="bool"), *first, *second, *result)
    return d.node(*result, *first, *second, axis=d.pick(0, -1))


def _samples(d, dtypes="float32 float64 int32 int64", ranks=(1, 2, 2, 3, 3, 4)):
    shape = d.sizes(d.choice(ranks))
    return d.ints(-2, 2, *shape, dtype=d.choice(dtypes.split())), shape[min(len(shape) - 1, 1)]


@draws(ML, "Scaler")
def _scaler(d):
    x, features = _samples(d)
    count = d.pick(1, features, features)
    return d.node(x, offset=d.numbers(count), scale=d.numbers(count))


@draws(ML, "Imputer")
def _imputer(d):
    x, features = _samples(d, "float32 int64")
    values = d.ints(5, 9, d.pick(1, features, features, 2), dtype=x.dtype).tolist()
    if x.dtype == "int64":
        return d.node(x, imputed_value_int64s=values, replaced_value_int64=d.maybe(1))
    x = np.where(x == 2, np.nan, x)
    return d.node(x, imputed_value_floats=values, replaced_value_float=d.maybe(1.0, np.nan))


@draws(ML, "Normalizer Binarizer OneHotEncoder ArrayFeatureExtractor")
def _preprocessor(d):
    x, _ = _samples(d, "float32 float32 float64 int64", (1, 2, 2, 3))
    if d.op == "ArrayFeatureExtractor":
        return d.node(x, d.ints(0, x.shape[-1] - 1, *d.sizes(d.randint(0, 2)), dtype="int64"))
    attrs = {
        "Normalizer": {"norm": d.maybe("MAX", "L1", "L2")},
        "Binarizer": {"threshold": d.maybe(0.75, -1.0)},
        "OneHotEncoder": {"cats_int64s": d.pick([1, -1, 0], [2, 0, 2]), "zeros": d.maybe(0, 1)},
    }
    return d.node(x * x.dtype.type(0.75) if x.dtype.kind == "f" else x, **attrs[d.op])


@draws(ML, "LabelEncoder")
def _label_encoder(d):
    (x, _), d.ml_opset = _samples(d, "float32 int64"), d.pick(2, 4)
    keys = {"keys_int64s": d.pick([1, 0, -2], [1, 0, 1])}
    if x.dtype == "float32":
        x, keys = np.where(x == 2, np.nan, x), {"keys_floats": [1.0, d.pick(np.nan, -0.0), -2.0]}
    values = d.pick(
        {"values_int64s": [5, 6, 7], "default_int64": d.maybe(3)},
        {"values_floats": d.numbers(3), "default_float": d.maybe(0.5)},
    )
    return d.node(x, **keys, **values)


_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


@draws(ML, "LinearRegressor LinearClassifier")
def _linear(d):
    (x, features), count = _samples(d, "float32 float32 int64", (1, 2, 2)), d.randint(1, 3)
    attrs = {"coefficients": d.numbers(count * features), "post_transform": d.maybe(*_TRANSFORMS)}
    if d.op == "LinearRegressor":
        return d.node(x, targets=count, intercepts=d.maybe(d.numbers(d.pick(1, count))), **attrs)
    labels = [4, 2, 9][: max(count, d.randint(1, 2))]
    return d.node(x, outputs=2, intercepts=d.numbers(count), classlabels_ints=labels, **attrs)


@draws(ML, "TreeEnsembleRegressor TreeEnsembleClassifier")
def _trees(d):
    x = d.ints(-2, 2, 6, 2, dtype=d.pick("float32", "float32", "float64", "int64"))
    x = np.where(x == 2, np.nan, x) if x.dtype.kind == "f" else x
    is_classifier = d.op == "TreeEnsembleClassifier"
    trees, scores = d.randint(1, 3), d.randint(1 + is_classifier, 3)
    tests = [f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
    voted = d.pick(range(scores), range(scores), [0], [scores - 1])
    votes = [
        (tree, leaf, score)
        for tree in range(trees)
        for leaf in (1, 2)
        for score in d.pick(voted, [d.choice(voted)])
    ]
    weights = np.array(d.numbers(len(votes))) / 4
    columns = [*zip(*votes, strict=True), d.pick(weights, abs(weights)).tolist()]
    prefix = "class" if is_classifier else "target"
    names = [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    own = {"n_targets": scores, "aggregate_function": d.maybe("AVERAGE", "SUM", "MIN", "MAX")}
    if is_classifier:
        own = {"classlabels_int64s": d.pick([0, 1, 2], [4, 2, 9])[:scores], "outputs": 2}
    return d.node(
        x,
        nodes_treeids=[tree for tree in range(trees) for _ in range(3)],
        nodes_nodeids=[0, 1, 2] * trees,
        nodes_featureids=d.ints(0, 1, 3 * trees).tolist(),
        nodes_modes=[mode for _ in range(trees) for mode in (d.choice(tests), "LEAF", "LEAF")],
        nodes_values=d.ints(-1, 1, 3 * trees, dtype="float32").tolist(),
        nodes_truenodeids=[1, 0, 0] * trees,
        nodes_falsenodeids=[2, 0, 0] * trees,
        nodes_missing_value_tracks_true=d.maybe(d.ints(0, 1, 3 * trees).tolist()),
        base_values=d.maybe(d.numbers(d.pick(1, scores, scores))),
        post_transform=d.maybe(*_TRANSFORMS),
        **dict(zip(names, map(list, columns), strict=True)),
        **own,
    )


@draws(ML, "SVMRegressor SVMClassifier")
def _support_vectors(d):
    x, sizes = d.floats(4, 2, dtype=d.pick("float32", "float64")), d.sizes(d.randint(2, 3), 2)
    count, pairs = sum(sizes), len(sizes) * (len(sizes) - 1) // 2
    attrs = {
        "support_vectors": d.numbers(2 * count),
        "kernel_type": d.maybe("LINEAR", "POLY", "RBF", "SIGMOID"),
        "kernel_params": [0.5, d.pick(0.0, 1.0), d.pick(2.0, 3.0)],
        "post_transform": d.maybe(*_TRANSFORMS),
    }
    if d.op == "SVMRegressor":
        attrs |= {"n_supports": count, "one_class": d.maybe(1), "rho": d.numbers(1)}
        return d.node(x, coefficients=d.numbers(count), **attrs)
    weights = np.array(d.numbers(count * (len(sizes) - 1)))
    if d.random() < 0.05:  # seldom, as probabilities take thousands of nodes
        attrs |= {"prob_a": d.numbers(pairs), "prob_b": d.numbers(pairs)}
    attrs |= {"vectors_per_class": sizes, "classlabels_ints": [4, 2, 9][: len(sizes)]}
    coefficients = d.pick(weights, abs(weights)).tolist()
    return d.node(x, outputs=2, coefficients=coefficients, rho=d.numbers(pairs), **attrs)


@draws(MICROSOFT, "CDist")
def _distances(d):
    rows, others, width = d.sizes(3)
    metric = d.pick("euclidean", "sqeuclidean")
    return d.node(d.floats(rows, width), d.floats(others, width), metric=metric)
