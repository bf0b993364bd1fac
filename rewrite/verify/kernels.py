"""Hold each kernel of a library against the original, on the original's own values.

A quantiser turns the last bit of a sum into a whole step, and the later layers spread that step.
So the outputs of a quantised model say little. Here the result of each kernel is compared, and then
replaced by the original's, so that no rounding is handed on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from onnx_rewrite.base import text
from onnx_rewrite.graph.model import Node
from onnx_rewrite.graph.protos import ModelProto
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.passes.select.half_precision import WIDE
from onnx_rewrite.passes.select.levels import UNSIGNED
from onnx_rewrite.verify import pieces
from onnx_rewrite.verify.compare import Comparison, Tolerance, compare_all, distance, joined
from onnx_rewrite.verify.divergence import is_one_step
from onnx_rewrite.verify.findings import named
from onnx_rewrite.verify.inputs import Feeds
from onnx_rewrite.verify.noise import quantises, rounds_activations
from onnx_rewrite.verify.runtime import RunError, Runnable, Values
from onnx_rewrite.verify.sensitivity import Sensitivity

# Of a result's norm. Noise that explains a larger difference would also hide an error.
_MOST_NOISE = 0.02

# Runs the library, and puts the given values in the place of its own. Gives those, and the outputs.
Forcing = Callable[[Values], tuple[Values, Values]]


class Outcome(NamedTuple):
    agreeing: int = 0  # results of kernels
    wrong: str = ""
    is_complete: bool = False


class _AsWritten(Runnable):
    def adapt(self, proto: ModelProto, nodes: Sequence[Node]) -> None:
        """Each accuracy_level stays."""


def is_quantised(model: Runnable) -> bool:
    return any(quantises(n) or rounds_activations(n) for n in pieces.with_inner(model.nodes))


def _recoded(array: Array) -> Array:
    """Float16 as float32, signed bytes as unsigned ones that are 128 higher, and both back."""
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return array.astype("float32" if array.dtype == "float16" else "float16")
    other = "int8" if array.dtype == "uint8" else "uint8"
    return np.asarray(array.view("uint8") ^ np.uint8(128)).view(other)


def check(
    original: Runnable, feeds: Feeds, held: Iterable[str], run: Forcing, precision: str
) -> Outcome:
    """`held` are the library's names for what its kernels give."""
    sources = {
        name: name if name in original.values else name.removesuffix(UNSIGNED).removesuffix(WIDE)
        for name in held
    }
    try:
        names = original.computable([*sources.values(), *original.outputs], feeds)
        wants = original.run(feeds, names)
    except RunError:
        return Outcome()
    given = {
        name: wants[source] if name == source else _recoded(wants[source])
        for name, source in sources.items()
        if isinstance(wants.get(source), np.ndarray)
    }
    results, outputs = run(given)
    inner = {
        sources[name]: a if name == sources[name] else _recoded(a) for name, a in results.items()
    }
    gots = inner | {name: value for name, value in outputs.items() if name not in inner}
    forced = {**feeds, **original.feedable({name: wants[name] for name in inner})}

    def is_rounded(part: Comparison) -> bool:
        region = original.cone([part.name], forced)
        return any(quantises(node) or rounds_activations(node) for node in region)

    by_dtype = Tolerance(precision=precision)
    parts = compare_all(gots, wants, by_dtype, allow_finite=True)
    left = [c for c in parts if c.problem and not (is_one_step(c) and is_rounded(c))]
    noise = Sensitivity(
        original, forced, (c.name for c in left), by_dtype, allow_finite=True, as_written=True
    )
    is_complete, as_written = bool(inner), _AsWritten(original.model, original.scratch)
    for part in left:
        got, want = gots[part.name], wants[part.name]
        if not noise.explains(part.name, got, want):
            region = [n for n in original.cone([part.name], forced) if n.op != "DequantizeLinear"]
            nodes = text.listing(map(named, region), 4)
            return Outcome(wrong=f"on the original's values, the kernel of {nodes}: {part.problem}")
        if noise.is_slight(got, want) or (is_rounded(part) and _is_small(part, got, want)):
            continue
        # Outliers make the rounding that an accuracy_level allows large, but alike in any runtime.
        others = {name: array for name, array in forced.items() if name != part.name}
        is_complete &= is_rounded(part) and _is_small(
            part, got, as_written.run(others, [part.name])[part.name]
        )
    return Outcome(len(inner), "", is_complete)


def _is_small(part: Comparison, got: Any, want: Any) -> bool:
    got, want = joined(got), joined(want)
    if got.shape != want.shape or (want.dtype.kind != "f" and part.error == 1):
        return bool(got.shape == want.shape)
    finite = want[np.isfinite(want)].astype("float64")
    spread = np.linalg.norm(finite - finite.mean())
    return bool(np.linalg.norm(distance(got, want, allow_finite=True)) <= _MOST_NOISE * spread)
