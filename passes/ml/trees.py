"""Tree ensembles as table look-ups: all trees go down one level at a time."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from onnx_rewrite.base import limits
from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.passes.ml.classical import as_rows, labelled, listed, transformed
from onnx_rewrite.passes.parts.precision import real_dtype

_MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")  # in the order of their codes
_TESTS = ("LessOrEqual", "Less", "GreaterOrEqual", "Greater", "Equal")
_NOT_EQUAL, _MEMBER, _LEAF = 5, 6, 7
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_MOST_WEIGHTS = 1 << 26
_NODES_PER_LEVEL = 20


class _Forest(NamedTuple):
    """Tables over the nodes of all trees."""

    roots: Array
    modes: Array
    features: Array
    thresholds: Array
    members: Array  # a row for each node, filled up with NaN
    missing_is_true: Array
    children: Array  # the false and the true one; a leaf is its own child
    weights: Array  # a row for each node, of what it adds to each score


def _numbers(node: Node, *names: str) -> Array:
    found = listed(node, *names)
    if found is None:
        raise Unknown(f"it has no {names[0]}")
    return found


def _weights(nodes: int, scores: int, places: tuple[Array, Array], amounts: Array) -> Array:
    if nodes * scores > _MOST_WEIGHTS:
        raise Unknown("the table of its leaves would be too large")
    table = np.zeros((nodes, scores), amounts.dtype)
    np.add.at(table, places, amounts)
    return table


def _read_old(node: Node, prefix: str, scores: int, counts_votes: bool = False) -> _Forest:
    def field(name: str) -> Array:
        return _numbers(node, name, f"{name}_as_tensor")

    trees = field("nodes_treeids")
    index = {key: i for i, key in enumerate(zip(trees, field("nodes_nodeids"), strict=True))}

    def find(in_trees: Array, name: str) -> Array:
        return np.array(
            [index.get(key, len(index)) for key in zip(in_trees, field(name), strict=True)]
        )

    names = [name.removeprefix("BRANCH_") for name in node.attrs["nodes_modes"]]
    modes = np.array([_LEAF if name == "LEAF" else _MODES[:_MEMBER].index(name) for name in names])
    children = np.stack([find(trees, f"nodes_{side}nodeids") for side in ("false", "true")], 1)
    children = np.where(modes[:, None] == _LEAF, np.arange(len(modes))[:, None], children)
    missing = listed(node, "nodes_missing_value_tracks_true")
    places = find(field(f"{prefix}_treeids"), f"{prefix}_nodeids"), field(f"{prefix}_ids")
    amounts = field(f"{prefix}_weights")
    return _Forest(
        np.sort(np.unique(trees, return_index=True)[1]),
        modes,
        np.where(modes == _LEAF, 0, field("nodes_featureids")),
        field("nodes_values"),
        np.zeros((len(modes), 0)),
        np.zeros(len(modes)) if missing is None else missing,
        children,
        _weights(len(modes), scores, places, np.ones_like(amounts) if counts_votes else amounts),
    )


def _read_new(node: Node) -> _Forest:
    modes, amounts = _numbers(node, "nodes_modes"), _numbers(node, "leaf_weights")
    leaves = np.arange(len(amounts)) + len(modes)

    def padded(name: str) -> Array:
        found = listed(node, name)
        return np.pad(np.zeros(len(modes)) if found is None else found, (0, len(leaves)))

    def child(side: str) -> Array:
        is_leaf = _numbers(node, f"nodes_{side}leafs")
        return np.append(_numbers(node, f"nodes_{side}nodeids") + is_leaf * len(modes), leaves)

    sets: list[Array] = []
    if (values := listed(node, "membership_values")) is not None:
        sets = np.split(values, np.flatnonzero(np.isnan(values)) + 1)
    members = np.full((len(modes) + len(leaves), max(map(len, sets), default=0)), np.nan)
    for place, items in zip(np.flatnonzero(modes == _MEMBER), sets, strict=False):
        members[place, : len(items)] = items
    places = leaves, _numbers(node, "leaf_targetids")
    return _Forest(
        _numbers(node, "tree_roots"),
        np.append(modes.astype(np.int64), [_LEAF] * len(leaves)),
        padded("nodes_featureids"),
        padded("nodes_splits"),
        members,
        padded("nodes_missing_value_tracks_true"),
        np.stack([child("false"), child("true")], 1),
        _weights(len(members), node.attrs["n_targets"], places, amounts),
    )


def _depth(forest: _Forest) -> int:
    level, depth = forest.roots, 0
    while (forest.modes[level] != _LEAF).any():
        level, depth = np.unique(forest.children[level]), depth + 1
        if depth * _NODES_PER_LEVEL > limits.UNROLLED_NODES:
            raise Unknown("a tree is too deep, or has a cycle")
    return depth


def _summed_leaves(b: Site, forest: _Forest, x: Value) -> Value:
    kinds = sorted(set(forest.modes.tolist()) - {_LEAF})
    features, children = b.const(forest.features), b.const(forest.children.ravel())
    thresholds, members = (b.const(table, x.dtype) for table in (forest.thresholds, forest.members))
    at = b.Expand(b.const(forest.roots[None]), [x.dims[0], len(forest.roots)])

    def holds(kind: int, seen: Value) -> Value:
        if kind == _MEMBER:
            is_member = b.Equal(b.Unsqueeze(seen, [2]), b.Gather(members, at))
            return b.ReduceSum(b.cast(is_member, "int64"), [2], keepdims=0) > 0
        if kind == _NOT_EQUAL:  # a NaN is unequal to everything, but TVM compares it as equal
            return ~b.Equal(seen, b.Gather(thresholds, at)) | b.IsNaN(seen)
        return b.op(_TESTS[kind], seen, b.Gather(thresholds, at))

    def flagged(flags: Array, test: Value) -> Value:
        return test if flags[forest.modes != _LEAF].all() else test & b.Gather(b.const(flags), at)

    for _ in range(_depth(forest)):
        seen = b.GatherElements(x, b.Gather(features, at), axis=1)
        tests = [flagged(forest.modes == kind, holds(kind, seen)) for kind in kinds]
        if forest.missing_is_true.any():
            tests.append(flagged(forest.missing_is_true != 0, b.IsNaN(seen)))
        at = b.Gather(children, at * 2 + b.cast(functools.reduce(b.Or, tests), "int64"))
    return b.ReduceSum(b.Gather(b.const(forest.weights, x.dtype), at), [1], keepdims=0)


_STUMP = """nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [1, 0, 0],
  nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.1, 0.0, 0.0],
  nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0]"""
_HEAD = '<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3]> g (float[n,2] x) =>'


@node_pass(
    "ai.onnx.ml.TreeEnsemble ai.onnx.ml.TreeEnsembleRegressor ai.onnx.ml.TreeEnsembleClassifier",
    "legalise",
    "close",
    fires=[
        f"""{_HEAD} (y) {{ y = ai.onnx.ml.TreeEnsembleRegressor<{_STUMP}, n_targets = 1,
          target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = [0, 0],
          target_weights = [1.5, -2.0], base_values = [0.25]>(x) }}""",
        f"""{_HEAD} (label, p) {{ label, p = ai.onnx.ml.TreeEnsembleClassifier<{_STUMP},
          classlabels_int64s = [0, 1], class_treeids = [0, 0], class_nodeids = [1, 2],
          class_ids = [0, 0], class_weights = [0.25, 0.75]>(x) }}""",
    ],
)
def walk_trees_by_gather(b: Site, node: Node) -> list[Value]:
    """No importer has tree ensembles. Look up each sample's next node in all trees at once, for
    as many levels as the deepest tree has."""
    x = as_rows(b, node.x, real_dtype(node.x))
    try:
        if node.op == "TreeEnsembleClassifier":
            return _classified(b, node, x)
        return [_regressed(b, node, x)]
    except (IndexError, KeyError, ValueError) as error:
        raise Unknown(f"its tables do not fit together: {error}") from None


def _regressed(b: Site, node: Node, x: Value) -> Value:
    is_new, how = node.op == "TreeEnsemble", node.arg("post_transform")
    forest = _read_new(node) if is_new else _read_old(node, "target", node.attrs["n_targets"])
    if node.arg("aggregate_function") not in (0, 1, "AVERAGE", "SUM"):
        raise Unknown("it takes the least or the greatest of its trees")
    scores = _summed_leaves(b, forest, x)
    if node.arg("aggregate_function") in (0, "AVERAGE"):
        scores = scores / len(forest.roots)
    if (base := listed(node, "base_values", "base_values_as_tensor")) is not None:
        scores = scores + base
        if len(base) > 1 and not is_new:
            # For a target that no leaf voted for, onnxruntime gives 0 and not its base value.
            scores = _where_voted(b, node, x, "target", scores, 0)
    scores = transformed(b, scores, _TRANSFORMS[how] if is_new else how)
    return b.cast(scores, node.x.dtype if is_new else "float32")


def _where_voted(b: Site, node: Node, x: Value, prefix: str, scores: Value, fill: float) -> Value:
    """The scores that a leaf has voted for, and `fill` for the others."""
    votes = _read_old(node, prefix, scores.size(1), counts_votes=True)
    trees = _numbers(node, "nodes_treeids")
    silent = (votes.weights == 0) & (votes.modes == _LEAF)[:, None]
    if all(len(set(trees[column])) < len(votes.roots) for column in silent.T):
        return scores  # each target has a tree whose every leaf votes for it
    return b.Where(_summed_leaves(b, votes, x) > 0, scores, fill)


def _classified(b: Site, node: Node, x: Value) -> list[Value]:
    labels, how = _numbers(node, "classlabels_int64s"), node.arg("post_transform")
    base = listed(node, "base_values", "base_values_as_tensor")
    forest, voted = _read_old(node, "class", len(labels)), set(node.attrs["class_ids"])
    if len(labels) > 2:
        scores = _summed_leaves(b, forest, x)
        scores = ranked = scores if base is None else scores + base
        if base is None and not (forest.weights[forest.modes == _LEAF].max(1) > 0).all():
            # onnxruntime passes over a class that no leaf has voted for.
            ranked = _where_voted(b, node, x, "class", scores, -np.inf)
        return [labelled(b, ranked, labels), b.cast(transformed(b, scores, how), "float32")]
    # The one score is that of the second class: a probability, or a margin if it can be negative.
    is_margin = bool((_numbers(node, "class_weights", "class_weights_as_tensor") < 0).any())
    is_usual = how == ("LOGISTIC" if is_margin else "NONE") and (base is None or len(base) == 1)
    if voted != {0} or len(labels) != 2 or not is_usual:
        raise Unknown("runtimes disagree on this way to write two classes")
    score = _summed_leaves(b, forest._replace(weights=forest.weights[:, :1]), x)
    score = score if base is None else score + base
    both = b.Concat(-score if is_margin else 1 - score, score, axis=1)
    label = b.cast(b.Squeeze(score > (0 if is_margin else 0.5), [1]), "int64")
    label = label if labels.tolist() == [0, 1] else b.Gather(b.const(labels), label)
    return [label, b.cast(transformed(b, both, how), "float32")]
