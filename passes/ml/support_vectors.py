"""Support vector machines, as onnxruntime computes them."""

from __future__ import annotations

import itertools

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.passes.control.budget import check_budget, spend_budget
from onnx_rewrite.passes.ml.classical import as_rows, listed, transformed
from onnx_rewrite.passes.parts.indices import clamp

_ROUNDS = 100  # of libsvm's pairwise coupling, at most
_NODES_PER_UPDATE = 12
_LEAST_PROBABILITY = 1e-7
_VECTORS = """support_vectors = [1.0, 0.0, 0.0, 1.0, -1.0, -1.0], kernel_type = "RBF",
  kernel_params = [0.5, 0.0, 3.0]"""


@node_pass(
    "ai.onnx.ml.SVMClassifier ai.onnx.ml.SVMRegressor",
    "legalise",
    "close",
    fires=[
        f"""(float[n,2] x) => (label, z) {{ label, z = ai.onnx.ml.SVMClassifier<{_VECTORS},
          vectors_per_class = [1, 1, 1], coefficients = [1.0, -1.0, -0.5, 0.5, 1.0, -1.0],
          rho = [0.1, 0.0, -0.1], classlabels_ints = [4, 5, 6]>(x) }}""",
        f"""(float[n,2] x) => (y) {{ y = ai.onnx.ml.SVMRegressor<{_VECTORS}, n_supports = 3,
          coefficients = [1.0, -1.0, -0.5], rho = [0.1]>(x) }}""",
    ],
)
def support_vectors_as_matmul(b: Site, node: Node) -> list[Value]:
    """No importer has support vector machines. Take the kernel of each sample with every support
    vector, and weigh those by a matrix."""
    x = as_rows(b, node.x, "float32")
    vectors, weights, rho = (listed(node, n) for n in ("support_vectors", "coefficients", "rho"))
    if vectors is None or weights is None or rho is None:
        raise Unknown("it has no support vectors")
    try:
        if node.op == "SVMClassifier":
            sizes = node.attrs["vectors_per_class"]
            kernels = _kernels(b, node, x, vectors.reshape(sum(sizes), -1))
            return _classified(b, node, kernels @ b.const(_by_pair(weights, sizes)) + rho)
        kernels = _kernels(b, node, x, vectors.reshape(node.arg("n_supports"), -1))
        y = transformed(b, kernels @ b.const(weights[:, None]) + rho[0], node.arg("post_transform"))
        return [b.cast(y > 0, "float32") * 2 - 1 if node.arg("one_class") else y]
    except (IndexError, KeyError, ValueError) as error:
        raise Unknown(f"its tables do not fit together: {error}") from None


def _kernels(b: Site, node: Node, x: Value, vectors: Array) -> Value:
    kind, (gamma, shift, degree) = node.arg("kernel_type"), node.arg("kernel_params", [0, 0, 0])
    if kind == "RBF":  # by differences: |x|^2 - 2xv + |v|^2 cancels badly far from the origin
        gaps = b.Unsqueeze(x, [1]) - b.const(vectors)
        return b.Exp(b.ReduceSum(gaps * gaps, [2], keepdims=0) * -gamma)
    products = x @ b.const(vectors.T)
    if kind == "POLY":
        return b.Pow(products * gamma + shift, degree)
    return b.Tanh(products * gamma + shift) if kind == "SIGMOID" else products


def _pairs(classes: int) -> Array:
    """The first classes of all pairs, and the second ones."""
    return np.array(list(itertools.combinations(range(classes), 2))).T


def _by_pair(weights: Array, sizes: list[int]) -> Array:
    """What each support vector adds to the decision between each pair of classes."""
    rows = weights.reshape(len(sizes) - 1, sum(sizes)).T
    owner, (first, second) = np.repeat(np.arange(len(sizes)), sizes)[:, None], _pairs(len(sizes))
    table: Array = rows[:, second - 1] * (owner == first) + rows[:, first] * (owner == second)
    return table


def _classified(b: Site, node: Node, decisions: Value) -> list[Value]:
    labels, how = listed(node, "classlabels_ints"), node.arg("post_transform")
    if labels is None:
        raise Unknown("the labels are not integers")
    first, second = np.eye(len(labels), dtype=np.float32)[_pairs(len(labels))]
    votes = b.cast(decisions > 0, "float32") @ b.const(first - second) + second.sum(0)
    label = b.Gather(b.const(labels), b.ArgMax(votes, axis=1, keepdims=0))
    if node.attrs.get("prob_a"):
        return [label, transformed(b, _coupled(b, node, decisions, first, second), how)]
    if len(labels) > 2:
        return [label, transformed(b, decisions, how)]
    if how != "NONE":
        raise Unknown("runtimes disagree on this way to write two classes")
    return [label, b.Concat(-decisions, decisions, axis=1)]


def _coupled(b: Site, node: Node, decisions: Value, first: Array, second: Array) -> Value:
    """Probabilities of classes from those of pairs, by the second method of Wu, Lin and Weng. It
    stops well short of its limit, so take the same steps to get the same numbers."""
    classes, samples = first.shape[1], decisions.dims[0]
    check_budget(b, _ROUNDS * (classes + 1) * _NODES_PER_UPDATE)
    wins = b.Sigmoid(-(decisions * node.attrs["prob_a"] + node.attrs["prob_b"]))
    wins = b.Unsqueeze(clamp(b, wins, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY), [2])
    errors = (1 - wins) * first - wins * second  # times the probabilities, each should be 0
    q = b.Transpose(errors, perm=[0, 2, 1]) @ errors
    units = np.eye(classes, dtype=np.float32)
    diagonal = b.ReduceSum(q * units, [2], keepdims=1)
    steps = [unit[:, None] / diagonal for unit in units]
    p = b.full([samples, classes, 1], 1 / classes, "float32")

    def gaps(p: Value) -> Value:
        qp = q @ p
        return b.ReduceSum(p * qp, [1], keepdims=1) - qp

    for _ in range(_ROUNDS):
        before, is_done = p, b.ReduceMax(b.Abs(gaps(p)), [1], keepdims=1) < 0.005 / classes
        for step in steps:
            p = p + gaps(p) * step
            p = p / b.ReduceSum(p, [1], keepdims=1)
        p = b.Where(is_done, before, p)
    spend_budget(b)
    return b.Squeeze(p, [2])
