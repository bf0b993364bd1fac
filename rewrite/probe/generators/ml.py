"""The ops of ai.onnx.ml on numbers, and TfIdfVectorizer."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from onnx import numpy_helper

from onnx_rewrite.probe.sketch import Sketch, generates


def _floats(s: Sketch, count: int) -> list[float]:
    return [s.between(-8, 8) / 4 for _ in range(count)]


def _samples(s: Sketch, features: int, dtype: str = "float32", gaps: bool = False) -> str:
    x = s.array([s.dim(2, 4), features], "int64", -2, 2).astype(dtype)
    return s.feed(np.where(gaps & (s.data.random(x.shape) < 0.3), np.nan, x).astype(dtype))


@generates("ai.onnx.ml.Scaler ai.onnx.ml.Normalizer ai.onnx.ml.Binarizer", cases=5)
def scaling(s: Sketch) -> None:
    count = s.pick(1, 3)
    s.node(
        _samples(s, 3, "float32" if s.op == "Binarizer" else s.dtype()),
        offset=_floats(s, count),
        scale=_floats(s, count),
        norm=s.pick("MAX", "L1", "L2"),
        threshold=s.maybe(0.5, -1.0),
    )


@generates("ai.onnx.ml.Imputer", cases=4)
def imputer(s: Sketch) -> None:
    replaced, imputed = s.pick(np.nan, 1.0), _floats(s, s.pick(1, 3))
    s.node(_samples(s, 3, gaps=True), imputed_value_floats=imputed, replaced_value_float=replaced)


@generates("ai.onnx.ml.LinearRegressor ai.onnx.ml.LinearClassifier", cases=6)
def linear(s: Sketch) -> None:
    is_classifier = s.op == "LinearClassifier"
    count = s.between(1 + is_classifier, 3)
    s.node(
        s.input([s.dim(), 2]),
        outputs=1 + is_classifier,
        coefficients=_floats(s, count * 2),
        intercepts=_floats(s, count),
        targets=count,
        classlabels_ints=[4, 2, 9][:count],
        post_transform=s.maybe("SOFTMAX", "LOGISTIC") if count > 1 else None,
    )


@generates("ai.onnx.ml.LabelEncoder", cases=6)
def label_encoder(s: Sketch) -> None:
    is_float = s.chance()
    keys = {"keys_floats": [1.0, np.nan, -2.0]} if is_float else {"keys_int64s": [1, 0, -2]}
    values: dict[str, Any] = s.pick(
        {"values_int64s": [5, 6, 7], "default_int64": s.maybe(3)},
        {"values_floats": _floats(s, 3), "default_float": s.maybe(0.5)},
    )
    s.node(_samples(s, 2, "float32" if is_float else "int64", gaps=is_float), **keys, **values)


@generates("ai.onnx.ml.TreeEnsemble", cases=6)
def trees(s: Sketch) -> None:
    count, targets = s.between(1, 3), s.between(1, 2)  # each tree has two tests and three leaves
    modes = [s.between(0, 5) for _ in range(2 * count)]
    s.node(
        _samples(s, 3, gaps=s.chance()),
        n_targets=targets,
        aggregate_function=s.between(0, 1),
        tree_roots=list(range(0, 2 * count, 2)),
        nodes_modes=numpy_helper.from_array(np.array(modes, np.uint8)),
        nodes_featureids=[s.between(0, 2) for _ in modes],
        nodes_splits=numpy_helper.from_array(np.array([s.between(-1, 1) for _ in modes], "f")),
        nodes_missing_value_tracks_true=s.maybe([s.between(0, 1) for _ in modes]),
        nodes_trueleafs=[0, 1] * count,
        nodes_truenodeids=[i for tree in range(count) for i in (2 * tree + 1, 3 * tree)],
        nodes_falseleafs=[1, 1] * count,
        nodes_falsenodeids=[3 * tree + i for tree in range(count) for i in (1, 2)],
        leaf_targetids=[s.between(0, targets - 1) for _ in range(3 * count)],
        leaf_weights=numpy_helper.from_array(np.array(_floats(s, 3 * count), "f")),
    )


@generates("TfIdfVectorizer", cases=8)
def ngrams(s: Sketch) -> None:
    pools = [s.random.sample(list(itertools.product(range(2), repeat=n)), 2) for n in (1, 2, 3)]
    shortest = s.between(1, 2)
    s.node(
        s.input([*s.shape(0, 1), s.between(2, 7)], s.pick("int32", "int64"), 0, 2),
        mode=s.pick("TF", "IDF", "TFIDF"),
        min_gram_length=shortest,
        max_gram_length=s.between(shortest, 3),
        max_skip_count=s.between(0, 3),
        ngram_counts=[0, 2, 6],
        ngram_indexes=s.random.sample(range(6), 6),
        pool_int64s=[token for pool in pools for gram in pool for token in gram],
        weights=s.maybe(_floats(s, 6)),
    )
