"""Rules assume a valid model. What an invalid one makes them raise becomes an error of ours."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from onnx_rewrite.base.errors import ModelError, RewriteError
from onnx_rewrite.graph.model import Node


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except (RewriteError, MemoryError):
        raise
    except Exception as error:
        raise ModelError(_describe(error)) from error


def _describe(error: Exception) -> str:
    node, place, frames = None, "", error.__traceback__
    while frames is not None:
        frame = frames.tb_frame
        place = f"{os.path.basename(frame.f_code.co_filename)}:{frames.tb_lineno}"
        if node is None and isinstance(found := frame.f_locals.get("node"), Node):
            node = found.origin or found
        frames = frames.tb_next
    subject = f"{node.kind} {node.label!r}" if node else "the model"
    return (
        f"cannot rewrite {subject}: unexpected {type(error).__name__} at {place} "
        f"({str(error)[:200]}); if onnxruntime runs this model, that is a bug in a rule"
    )
