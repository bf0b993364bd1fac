"""From a model and the user's options to the record of its rewrite."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from onnx_rewrite.base.errors import ModelError
from onnx_rewrite.engine import rulesets
from onnx_rewrite.engine.driver import Declined, Progress
from onnx_rewrite.graph import internal_errors
from onnx_rewrite.pipeline import stages
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.storage.load import Loaded, load
from onnx_rewrite.targets.target import Targets


def rewrite_model(
    source: Any,
    options: Options,
    progress: Progress | None = None,
    declined: Declined | None = None,
) -> Record:
    with _without_collector(), internal_errors.reported():
        rules = rulesets.select(options.rules, options.skip)
        targets = Targets.named(options.target, options.allow)
        loaded = source if isinstance(source, Loaded) else load(source, options.data_dir)
        model = loaded.read()
        nodes_before = sum(1 for _ in model.graph.walk())
        try:
            outcome = stages.run(model, options, rules, targets, progress, declined)
        except internal_errors.InternalError as error:
            if why := internal_errors.checker_objection(loaded.read()):
                problem = f"cannot rewrite {error.subject}, as the model is not valid ONNX: {why}"
                raise ModelError(problem) from error
            raise
        return Record(
            loaded, options, targets, model, outcome.steps, outcome.blockers, nodes_before
        )


@contextmanager
def _without_collector() -> Iterator[None]:
    """A rewrite makes many objects and frees few, so collecting meanwhile only costs time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
