"""Attention in one kernel, Winograd's convolution and skipped padding, on drawn sizes."""

import numpy as np
import pytest
from quantised_models import Layers

tvm = pytest.importorskip("tvm")
pytest.importorskip("tvm.s_tir")

from test_fast_kernels import NATIVE, assert_close, rules_of  # noqa: E402
from test_quantised_kernels import PLAIN, as_written, run, selected  # noqa: E402

from onnx_rewrite.tvm_side import pipelines  # noqa: E402

BUILDS = pytest.mark.parametrize(
    ("seed", "is_dynamic", "target"),
    [(0, False, NATIVE), (1, True, NATIVE), (2, False, PLAIN)],
    ids=["pinned", "dynamic", "packed for another"],
)


def kernels_named(name, result):
    return sum(name in kernel for kernel in rules_of(pipelines.kernels(result.to_relax(), NATIVE)))


def exact_attention(q, k, v, mask, is_causal):
    k, v = (x.astype("float64").repeat(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])
    if mask is not None:
        scores += np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    if is_causal:
        scores += np.where(np.tri(*scores.shape[2:]), 0, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True).clip(-1e300))
    return (weights @ v / weights.sum(-1, keepdims=True).clip(1e-300)).astype("float32")


def attention_layers(seed, is_dynamic):
    layers, answers = Layers(seed, opset=23), []
    for number, (queries, keys) in enumerate([(1, 37), (2, 2), (70, 210), (33, 5)]):
        batch, shared, is_causal = layers.choice(1, 2), layers.choice(1, 2), layers.choice(0, 1)
        heads, size, value_size = shared * layers.choice(1, 3), *layers.rng.choice([7, 24, 64], 2)
        dims = [(heads, queries, size), (shared, keys, size), (shared, keys, value_size)]
        q, k, v = (2 * layers.rng.standard_normal([batch, *d], "float32") for d in dims)
        n, s, t = (f"{name}{number}" if is_dynamic else None for name in "nst")
        names = [layers.input(x, {0: n, 2: length}) for x, length in ((q, s), (k, t), (v, t))]
        masks = [
            None,
            [(keys, t)],
            [(queries, s), (keys, t)],
            [(batch, n), (1, None), (1, None), (keys, t)],
        ]
        if mask := masks[(seed + number) % 4]:
            symbols, mask = dict(enumerate(name for _, name in mask)), [size for size, _ in mask]
            numbers = layers.rng.standard_normal(mask, "float32")
            numbers[..., 1::4] = -np.inf
            numbers.reshape(-1, keys)[1:2] = -np.inf  # a query that sees no key
            mask = layers.choice(numbers, numbers > -1)
            names.append(layers.input(mask, symbols))
        layers.output(layers.op("Attention", *names, is_causal=is_causal))
        answers.append(exact_attention(q, k, v, mask, is_causal))
    return layers, answers


@BUILDS
def test_attention_is_one_kernel_and_right(seed, is_dynamic, target):
    layers, wanted = attention_layers(seed, is_dynamic)
    result = selected(layers)
    assert kernels_named("attention", result) == len(wanted)
    assert_close(run(result, layers.feeds, NATIVE, target), wanted)


def test_nan_in_attention_reaches_only_its_query():
    layers = Layers(0, opset=23)
    q, k = (layers.rng.standard_normal([1, 1, n, 16], "float32") for n in (40, 130))
    q[0, 0, 17, 3] = np.nan
    layers.output(layers.op("Attention", layers.input(q), *[layers.input(k)] * 2))
    (y,) = run(selected(layers), layers.feeds)
    np.testing.assert_array_equal(np.isnan(y), np.isnan(q).any(-1, keepdims=True).repeat(16, -1))


def winograd_layers(seed, is_dynamic):
    layers = Layers(seed)
    for taps in ([3, 3], [5, 5], layers.choice([5], [5, 1], [1, 5])):
        depth, filters = int(layers.rng.integers(48, 70)), int(layers.rng.integers(60, 150))
        image = layers.rng.integers(19, 25, len(taps)).tolist() if len(taps) > 1 else [400]
        x = layers.rng.standard_normal([layers.choice(1, 2), depth, *image], "float32")
        x[0, 5].flat[[0, 100, 333]] = np.inf, -np.inf, np.nan
        w = layers.rng.standard_normal([filters, depth, *taps], "float32")
        pads = layers.rng.integers(0, 3, 2 * len(taps)).tolist()
        given = layers.input(x, [0, 2] if is_dynamic else [])
        layers.output(
            layers.op("Conv", given, w, w[:, 0].mean(tuple(range(1, x.ndim - 1))), pads=pads)
        )
    return layers


def assert_close_with_nonfinite(results, wanted):
    for got, want in zip(results, wanted, strict=True):
        np.testing.assert_allclose(got, want, 0, 1e-5 * np.abs(want[np.isfinite(want)]).max())


@BUILDS
def test_winograd_is_right_and_keeps_infinity_in_its_place(seed, is_dynamic, target):
    layers = winograd_layers(seed, is_dynamic)
    result = selected(layers)
    assert kernels_named("winograd", result) >= 2
    wanted = as_written(layers.model(), layers.feeds)
    assert all(np.isinf(each).any() and np.isnan(each).any() for each in wanted)
    assert_close_with_nonfinite(run(result, layers.feeds, NATIVE, target), wanted)


def test_a_large_input_blurs_no_result_of_winograd_but_its_own():
    layers = Layers(0)
    x, w = (layers.rng.standard_normal(d, "float32") for d in ([1, 64, 20, 20], [64, 64, 3, 3]))
    x[0, :, 9, 10] *= 1e9
    layers.output(layers.op("Conv", layers.input(x), w, pads=[1] * 4))
    result = selected(layers)
    assert kernels_named("winograd", result)
    ((got,), (want,)) = run(result, layers.feeds), as_written(layers.model(), layers.feeds)
    got[..., 8:11, 9:12] = want[..., 8:11, 9:12] = 0
    assert_close([got], [want])


def dilated_layers(seed, is_dynamic):
    layers = Layers(seed)
    for count in (1, 2, 2, 3):
        image, rates = (layers.rng.integers(2, n, count).tolist() for n in (14, 9))
        x = layers.rng.standard_normal([2, 40, *image], "float32")
        w = layers.rng.standard_normal([20, 40, *[3] * count], "float32")
        x = np.concatenate([x, -x], 1) if count == 1 else x
        how = {"dilations": rates, "pads": rates * 2, "strides": [layers.choice(1, 1, 2)] * count}
        given = layers.input(x, [0, 2] if is_dynamic else [])
        layers.output(layers.op("Conv", given, w, group=x.shape[1] // 40, **how))
    return layers


@BUILDS
def test_taps_in_the_padding_are_skipped_and_no_others(seed, is_dynamic, target):
    layers = dilated_layers(seed, is_dynamic)
    wanted = as_written(layers.model(), layers.feeds)
    assert_close(run(selected(layers), layers.feeds, NATIVE, target), wanted)
