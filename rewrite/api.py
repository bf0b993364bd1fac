"""The library's way in."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from onnx_rewrite import options as spelled
from onnx_rewrite import pipeline, surprises
from onnx_rewrite.engine import rulesets
from onnx_rewrite.engine.driver import Declined, Progress
from onnx_rewrite.engine.target import Targets
from onnx_rewrite.errors import UsageError
from onnx_rewrite.options import Options
from onnx_rewrite.result import Result
from onnx_rewrite.storage.load import load


def rewrite(
    model: Any,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    *,
    rules: Any = "default",
    skip: str | Iterable[str] = (),
    target: str | os.PathLike[str] = "tvm",
    dims: Mapping[str, int] | None = None,
    outputs: str | Iterable[str] | None = None,
    allow: str | Iterable[str] = (),
    append_softmax: bool | str | Iterable[str] = False,
    external_data: str = "auto",
    data_dir: str | os.PathLike[str] | None = None,
) -> Result:
    """Rewrite a model for TVM. The model itself is left untouched.

    `model` is a path, an `onnx.ModelProto`, an `onnx_ir.Model` or a GraphSurgeon `Graph`. `shapes`
    pins inputs, by name. The rest mirror the command's flags; see `docs/usage.md`.
    """
    if not isinstance(shapes or {}, Mapping) or not isinstance(dims or {}, Mapping):
        raise UsageError("shapes and dims are dicts, such as {'x': (1, 3)} and {'batch': 1}")
    options = Options(
        shapes={name: spelled.shape(shape, name) for name, shape in (shapes or {}).items()},
        dims={name: spelled.size(size, f"the dim {name!r}") for name, size in (dims or {}).items()},
        rules=_with_passes(rules),
        skip=spelled.names(skip),
        target=target,
        outputs=spelled.names(outputs) if isinstance(outputs, str) else tuple(outputs or ()),
        allow=spelled.names(allow),
        append_softmax=(
            append_softmax if isinstance(append_softmax, bool) else spelled.names(append_softmax)
        ),
        external_data=external_data,
        data_dir=data_dir,
    )
    return run(model, options)


def _with_passes(rules: Any) -> Any:
    """A bare function among the rules is one on a GraphSurgeon graph."""
    listed = rules if isinstance(rules, list | tuple) else [rules]
    if not any(map(callable, listed)):
        return rules
    from onnx_rewrite.extending.graphsurgeon import graphsurgeon_pass

    return [graphsurgeon_pass(rule) if callable(rule) else rule for rule in listed]


def run(
    model: Any, options: Options, progress: Progress | None = None, declined: Declined | None = None
) -> Result:
    """`rewrite` for the command and our other tools, which hold the options already."""
    with _without_collector(), surprises.as_errors():
        rules = rulesets.select(options.rules, options.skip)
        targets = Targets.named(options.target, options.allow)
        loaded = load(model, options.data_dir)
        graph = loaded.read()
        nodes_before = sum(1 for _ in graph.graph.walk())
        outcome = pipeline.run(graph, options, rules, targets, progress, declined)
        return Result(loaded, outcome, options, nodes_before)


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
