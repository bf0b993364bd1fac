"""Rules assume a valid model. What a bug or an invalid model makes them raise is one error."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from onnx_rewrite.base.errors import ModelError, RewriteError
from onnx_rewrite.graph import skeleton
from onnx_rewrite.graph.model import Model, Node
from onnx_rewrite.graph.tensor import SMALL_BYTES

EXPECTED = (RewriteError, MemoryError)


class InternalError(ModelError):
    def __init__(self, message: str, subject: str = "the model") -> None:
        super().__init__(message)
        self.subject = subject


def of(cause: Exception, node: Node | None = None, rule: str = "") -> InternalError:
    source = node and (node.origin or node)
    subject = f"{source.kind} {source.label!r}" if source else "the model"
    place, way_round = (f" in {rule}", f", and --skip {rule} may avoid it") if rule else ("", "")
    return InternalError(
        f"cannot rewrite {subject}: internal error{place} ({type(cause).__name__}: "
        f"{str(cause)[:200]}); if onnxruntime runs this model, that is our bug{way_round}",
        subject,
    )


@contextmanager
def reported(rule: str = "") -> Iterator[None]:
    try:
        yield
    except EXPECTED:
        raise
    except Exception as error:
        raise of(error, rule=rule) from error


def checker_objection(model: Model) -> str:
    """What ONNX's checker has against the nodes of a model that is freshly read, if anything."""
    from onnx import checker, shape_inference

    proto = skeleton.with_inputs_for(model, skeleton.big_weights(model, SMALL_BYTES + 1))
    del proto.graph.output[:], proto.graph.value_info[:]  # what they declare misleads no rule
    try:
        checker.check_model(proto, full_check=True)
    except (checker.ValidationError, shape_inference.InferenceError, ValueError) as error:
        return " ".join(str(error).split())[:300]
    return ""
