"""The ops of ai.onnx.ml that are tables and linear maps, as onnxruntime computes them."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Array, Tensor
from onnx_rewrite.passes.parts.precision import select

_MOST_COMPARED = 1 << 24  # pairs for each sample


def listed(node: Node, *names: str) -> Array | None:
    """The first of these attributes that the node has, be it a list or a tensor of numbers."""
    content: Any = next((node.attrs[name] for name in names if name in node.attrs), None)
    if isinstance(content, Tensor):
        return None if content.dtype == "string" else content.numpy().ravel()
    array = np.array(content if isinstance(content, list) else [content])
    if array.dtype.kind not in "if":
        return None
    return array.astype(np.float32) if array.dtype.kind == "f" else array


def as_rows(b: Builder, x: Value, dtype: str) -> Value:
    """One row for each sample. A vector is one sample."""
    if x.rank not in (1, 2):
        raise Unknown("the input is neither a vector nor a matrix")
    return b.cast(x if x.rank == 2 else b.Unsqueeze(x, [0]), dtype)


def transformed(b: Builder, scores: Value, how: str) -> Value:
    if how == "NONE":
        return scores
    if how not in ("LOGISTIC", "SOFTMAX") or scores.size(1) < 2:
        raise Unknown(f"the post_transform {how} of {scores.size(1)} scores is not lowered")
    return b.Sigmoid(scores) if how == "LOGISTIC" else b.Softmax(scores, axis=-1)


def labelled(b: Builder, scores: Value, labels: Array | None) -> Value:
    if labels is None or len(labels) != scores.size(1) or len(labels) < 2:
        raise Unknown("the labels are not integers, one for each score")
    return b.Gather(b.const(labels), b.ArgMax(scores, axis=1, keepdims=0))


@node_pass(
    "ai.onnx.ml.LinearRegressor ai.onnx.ml.LinearClassifier",
    "legalise",
    "close",
    fires=[
        """(float[n,2] x) => (y) {
          y = ai.onnx.ml.LinearRegressor<coefficients = [1.0, -2.0], intercepts = [0.5]>(x) }""",
        """(float[n,1] x) => (label, scores) {
          label, scores = ai.onnx.ml.LinearClassifier<coefficients = [1.0, -2.0],
            intercepts = [0.5, 0.0], classlabels_ints = [7, 9], post_transform = "SOFTMAX">(x) }""",
    ],
)
def linear_model_as_matmul(b: Site, node: Node) -> list[Value]:
    """No importer has the linear models of ai.onnx.ml."""
    x, weights = as_rows(b, node.x, "float32"), listed(node, "coefficients")
    intercepts = listed(node, "intercepts")
    count = node.arg("targets", 0 if intercepts is None else len(intercepts))
    if weights is None or not count or len(weights) % count:
        raise Unknown("the coefficients do not fit the number of scores")
    scores = x @ b.const(weights.reshape(count, -1).T)
    if intercepts is not None and len(intercepts) == count:
        scores = scores + intercepts
    final = transformed(b, scores, node.arg("post_transform"))
    if node.op == "LinearRegressor":
        return [final]
    return [labelled(b, scores, listed(node, "classlabels_ints")), final]


@node_pass(
    "ai.onnx.ml.LabelEncoder",
    "legalise",
    fires=[
        """(int64[n,2] x) => (y) { y = ai.onnx.ml.LabelEncoder<keys_int64s = [2, 0],
          values_floats = [0.5, 1.5], default_float = 9.0>(x) }"""
    ],
)
def encode_labels_by_comparison(b: Site, node: Node) -> Value:
    """No importer has LabelEncoder. Compare with each key, and look up the one that is equal."""
    keys = listed(node, "keys_tensor", "keys_int64s", "keys_floats")
    values = listed(node, "values_tensor", "values_int64s", "values_floats")
    if keys is None or values is None or not len(keys) == len(values) == len(np.unique(keys)):
        raise Unknown("it maps strings, or a key twice")
    usual = {"int64": "default_int64", "float32": "default_float"}.get(values.dtype.name, "")
    default = listed(node, "default_tensor", usual)
    if default is None:
        default = np.array([-0.0 if values.dtype.kind == "f" else -1])
    x = b.Unsqueeze(b.cast(node.x, "float64" if keys.dtype.kind == "f" else "int64"), [node.x.rank])
    is_key = b.Equal(x, keys)
    if np.isnan(keys).any() and node.version >= 4:  # before, onnxruntime never finds such a key
        is_key = is_key | (b.IsNaN(x) & np.isnan(keys))
    places = select(b, is_key, b.ramp(len(keys)), len(keys))
    table = b.const(np.concatenate([values, default.astype(values.dtype)]))
    return b.Gather(table, b.ReduceMin(places, [node.x.rank], keepdims=0))


@node_pass(
    "TfIdfVectorizer",
    "legalise",
    "close",
    fires=[
        """(int64[n,6] x) => (y) { y = TfIdfVectorizer<mode = "TFIDF", min_gram_length = 1,
          max_gram_length = 2, max_skip_count = 1, ngram_counts = [0, 2], weights = [1.0, 2.0, 3.0],
          ngram_indexes = [2, 0, 1], pool_int64s = [0, 1, 1, 2]>(x) }"""
    ],
)
def count_ngrams_by_comparison(b: Site, node: Node) -> Value:
    """No importer has TfIdfVectorizer. For integer tokens, compare each window with each n-gram."""
    pool, places = listed(node, "pool_int64s"), node.attrs["ngram_indexes"]
    if pool is None or len(set(places)) != len(places):
        raise Unknown("its tokens are strings, or n-grams share an output")
    x = b.Unsqueeze(as_rows(b, node.x, "int64"), [2])
    length, counts, counted = x.size(1), [], list[int]()
    first = 0  # of the n-grams of this length, among all
    for n, part in enumerate(np.split(pool, node.attrs["ngram_counts"][1:]), 1):
        grams = part[: len(part) // n * n].reshape(-1, n)
        first += len(grams)
        if not len(grams) or not node.arg("min_gram_length") <= n <= node.arg("max_gram_length"):
            continue
        if len(np.unique(grams, axis=0)) != len(grams):
            raise Unknown("an n-gram is in the pool twice")
        widest = 1 if n == 1 else min(node.arg("max_skip_count") + 1, (length - 1) // (n - 1))
        starts = [(i, gap) for gap in range(1, widest + 1) for i in range(length - gap * (n - 1))]
        if len(starts) * len(grams) > _MOST_COMPARED:
            raise Unknown("there are too many windows and n-grams to compare")
        matches = None
        for k in range(n if starts else 0):
            tokens = b.Gather(x, [i + k * gap for i, gap in starts], axis=1)
            is_equal = b.Equal(tokens, grams[:, k])
            matches = is_equal if matches is None else matches & is_equal
        if matches is not None:
            counts.append(b.ReduceSum(b.cast(matches, "float32"), [1], keepdims=0))
            counted += places[first - len(grams) : first]
    column = {place: i for i, place in enumerate(counted)}
    table = b.Concat(*counts, b.full([x.dims[0], 1], 0, "float32"), axis=1)
    y = b.Gather(table, [column.get(i, len(counted)) for i in range(max(places) + 1)], axis=1)
    if node.arg("mode") == "IDF":
        y = b.cast(y > 0, "float32")
    if node.arg("mode") != "TF" and "weights" in node.attrs:
        weights = dict(zip(places, node.attrs["weights"], strict=False))  # in the pool's order
        y = y * [weights.get(i, 0.0) for i in range(y.size(1))]
    return y if node.x.rank == 2 else b.Squeeze(y, [0])
