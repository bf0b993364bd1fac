"""The right answers for a small model, and how far others may be from them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onnx_rewrite.graph.protos import ModelProto
from onnx_rewrite.graph.runtime import session
from onnx_rewrite.graph.tensor import Array

Feeds = Mapping[str, Array]
# What onnxruntime says when the model may be fine and the lack is its own.
_GAPS = (
    "NOT_IMPLEMENTED",
    "under development",
    "official released",
    "IR version",
    "not a registered",
)


class NoAnswer(Exception):  # noqa: N818
    """The model did not run."""


def in_onnxruntime(model: ModelProto, feeds: Sequence[Feeds]) -> list[list[Any]]:
    try:
        runner = session(model.SerializeToString())
        return [runner.run(None, dict(each)) for each in feeds]
    except Exception as error:
        raise NoAnswer(" ".join(str(error).split())) from None


def in_reference(model: ModelProto, feeds: Sequence[Feeds]) -> list[list[Any]]:
    from onnx.reference import ReferenceEvaluator

    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            runner = ReferenceEvaluator(model)
            return [[np.asarray(out) for out in runner.run(None, dict(each))] for each in feeds]
    except Exception as error:
        raise NoAnswer(" ".join(f"{type(error).__name__}: {error}".split())) from None


def answers(model: ModelProto, feeds: Sequence[Feeds]) -> tuple[list[list[Any]], bool]:
    """The outputs for each set of inputs, and whether onnxruntime, not onnx.reference, gave
    them."""
    try:
        return in_onnxruntime(model, feeds), True
    except NoAnswer as refusal:
        if not any(gap in str(refusal) for gap in _GAPS):
            raise
    return in_reference(model, feeds), False


def mismatch(gots: Sequence[Any], wants: Sequence[Any], exact: bool = False, steps: int = 0) -> str:
    """How the outputs differ; empty if they do not. Integers may be `steps` apart."""
    if len(gots) != len(wants):
        return f"{len(gots)} outputs, not {len(wants)}"
    for index, (got, want) in enumerate(zip(gots, wants, strict=True)):
        if got.shape != want.shape or got.dtype != want.dtype:
            found, wanted = (f"{array.dtype}{list(array.shape)}" for array in (got, want))
            return f"output {index} is {found}, not {wanted}"
        if want.dtype.kind == "f" and not exact:
            rtol, atol = (1e-2, 1e-2) if want.dtype == np.float16 else (1e-3, 1e-5)
            close = np.isclose(got, want, rtol, atol, equal_nan=True)
        elif steps and want.dtype.kind in "iu":
            close = np.abs(got.astype(np.int64) - want) <= steps
        else:
            close = np.asarray((got == want) | ((got != got) & (want != want)))
        if not close.all():
            first = tuple(np.argwhere(~close)[0].tolist()) if close.ndim else ()
            return (
                f"{(~close).sum()} of {close.size} values of output {index} differ: "
                f"{got[first]} at {list(first)}, not {want[first]}"
            )
    return ""
