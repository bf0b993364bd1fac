"""The functions that a target's conditions may call: those of rules, and the importers' analyses.

`Target` adds `static`, `const` and `erased`, which answer for its own importer.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

from onnx_rewrite.engine import vocabulary
from onnx_rewrite.engine.vocabulary import Functions, node_of
from onnx_rewrite.graph import flow
from onnx_rewrite.graph.emptiness import may_be_empty, may_be_negative
from onnx_rewrite.graph.model import Node
from onnx_rewrite.targets import arithmetic, corners, empty_parts
from onnx_rewrite.targets.relax import copies, dlight, quotients
from onnx_rewrite.targets.relax.fusion import (
    computed_from_dims,
    has_plain_dims,
    has_unsorted_sum,
    wraps_indices_safely,
)
from onnx_rewrite.targets.relax.symbolic import is_constant, is_taken_for_constant, symbolic
from onnx_rewrite.targets.relay import fusion, simplifier

# Verdicts are cached by a node's types and facts. These see further and are called on most nodes,
# so their answers are part of the key. A call of any other that sees further turns the cache off.
PART_OF_KEY: dict[str, Callable[[Node], Hashable]] = {
    "unsound_rewrites": lambda node: tuple(simplifier.unsound_rewrites(node).values()),
    "misused_scalar": arithmetic.misused_scalar,
    "cancels": arithmetic.cancels,
    "is_magnified": lambda node: arithmetic.is_magnified(node.y),
    "has_unsorted_sum": lambda node: has_unsorted_sum(node.x),
    "broadcasts_erased_dim": fusion.broadcasts_erased_dim,
}

_OF_FACTS: Functions = {
    "symbolic": lambda x: symbolic(x) if x else "",
    "has_own_dim": lambda x: not set(x.own_dims).isdisjoint(x.dims),
    "joins_alike": lambda y: quotients.joins_alike(node_of(y)),
    "provably_equal": lambda y: not quotients.clashes(node_of(y)),
    "unsound_rewrites": lambda y: list(simplifier.unsound_rewrites(node_of(y)).values()),
    "has_plain_dims": has_plain_dims,
    "may_be_empty": may_be_empty,
    "may_be_negative": may_be_negative,
    "crosses_bounds": lambda y: empty_parts.crosses_bounds(node_of(y)),
    "stretched_to_nothing": lambda y: empty_parts.stretched_to_nothing(node_of(y)),
    "misread_zeros": lambda y: empty_parts.misread_zeros(node_of(y)),
    "empty_sums": lambda y: empty_parts.empty_sums(node_of(y)),
    "wraps_indices_safely": wraps_indices_safely,
    "has_unsorted_sum": lambda y: has_unsorted_sum(node_of(y).x),
    "is_fit_copy": copies.is_fit_copy,
    "is_fit_convolution": lambda y: dlight.is_fit_convolution(node_of(y)),
    "misused_scalar": lambda y: arithmetic.misused_scalar(node_of(y))[0],
    "is_magnified": arithmetic.is_magnified,
    "cancels": lambda y: arithmetic.cancels(node_of(y)),
    "broadcasts_erased_dim": lambda y: fusion.broadcasts_erased_dim(node_of(y)),
}
_OF_RULES = ("has_defect", "has_corner", "only_defects")  # they ask what conditions answer
FUNCTIONS: Functions = {
    **{name: f for name, f in vocabulary.FUNCTIONS.items() if name not in _OF_RULES},
    **_OF_FACTS,
    "fuses_safely": lambda y: not fusion.hazards(node_of(y)),
    "is_fit_epilogue": lambda y: not dlight.unfit_epilogue(node_of(y)),
    "fuses_with_dims": lambda y: bool(computed_from_dims(node_of(y))),
    "risky_rows": lambda y: fusion.risky_rows(node_of(y)),
    "reads_plainly": dlight.reads_plainly,
    "folded": is_constant,
    "is_taken_for_constant": is_taken_for_constant,
    "readers": lambda x: [user.kind for user in x.uses],
    "is_padded_selection": flow.is_padded_selection,
    "has_barrier": fusion.has_barrier,
    "needs_int32_dims": fusion.needs_int32_dims,
    "stays_static": fusion.stays_static,
    "refuses_sizes": empty_parts.refuses_sizes,
    "is_in_branch": empty_parts.is_in_branch,
    "is_chosen_by_dims": empty_parts.is_chosen_by_dims,
    "is_truncated": corners.is_truncated,
    "is_narrowed": corners.is_narrowed,
    "is_rectified": corners.is_rectified,
    "may_be_masked": corners.may_be_masked,
}
OF_TYPES = frozenset({*vocabulary.OF_TYPES, *_OF_FACTS, "erased"})
OF_ONE_NODE = OF_TYPES.union(vocabulary.OF_ONE_NODE)
