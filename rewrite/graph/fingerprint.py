"""Hash a graph's structure and small constants. A big weight counts by name, dtype and shape."""

from __future__ import annotations

import hashlib

from onnx_rewrite.graph.model import Model
from onnx_rewrite.graph.writer import write_model


def fingerprint(model: Model) -> str:
    """The model must be freshly read, so that nothing inferred goes into the hash."""
    proto = write_model(model, lambda *_: None)
    proto.DiscardUnknownFields()
    digest = hashlib.sha256(repr(sorted(model.opsets.items())).encode())
    for part in (proto.graph, *proto.functions):
        digest.update(part.SerializeToString(deterministic=True))
    return f"sha256:{digest.hexdigest()}"
