"""A user's pass on our builder: a function that replaces one node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from onnx_rewrite.base.errors import RewriteError, UsageError
from onnx_rewrite.engine.rule import Apply, Rule, Site
from onnx_rewrite.extending import foreign_code
from onnx_rewrite.graph.editor import needed
from onnx_rewrite.graph.emit import NeedsOpset
from onnx_rewrite.graph.model import Node, Unknown, Value


def node_pass(
    ops: str,
    *,
    exactness: str = "exact",
    stage: str = "convert",
    fires: Sequence[str] = (),
    stays: Sequence[str] = (),
) -> Callable[[Apply], Rule]:
    """Make a pass of `function(b, node)`, which is called on each node of these ops.

    It gives what replaces the node's outputs, made with the builder `b`, or None to leave it.
    """
    if not isinstance(ops, str) or not ops.split():
        raise UsageError('node_pass takes the ops to visit, as in @node_pass("Relu acme.Swish")')

    def decorate(function: Apply) -> Rule:
        def apply(b: Site, node: Node) -> Any:
            try:
                return _checked(function(b, node), b, node)
            except (Unknown, NeedsOpset, RewriteError, MemoryError):
                raise
            except Exception as error:
                where = f" on {node.kind} {node.label!r}"
                raise foreign_code.failure(function, error, where) from error

        return Rule(
            **foreign_code.described(function),
            exactness=exactness,
            stage=stage,
            ops=tuple(ops.split()),
            apply=apply,
            fires=fires,
            stays=stays,
        )

    return decorate


def _checked(made: Any, b: Site, node: Node) -> list[Value | None] | None:
    """Catch the mistakes that a pattern cannot make, and that the engine does not look for."""
    if made is None:
        return None
    listed = list(made) if isinstance(made, list | tuple) else [made]
    if len(listed) > len(node.outputs):
        raise ValueError(f"it gave {len(listed)} values for {len(node.outputs)} outputs")
    for item in listed:
        if item is not None and not isinstance(item, Value):
            raise TypeError(f"it gave a {type(item).__name__}, not a value or None")
    own = set(b.nodes)
    read = [value for built in needed(b.nodes, listed) for value in built.operands]
    for value in (*read, *filter(None, listed)):
        source = value.producer
        if source is None or source in own or source is node:
            continue
        if source.removed or source.passed != b.model.sweep:
            raise ValueError(f"it reads {value.name!r}, which is not computed before the node")
    return listed
