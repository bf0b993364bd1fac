"""What stands between a result and one importer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from onnx_rewrite import pipeline, text
from onnx_rewrite.engine.target import Targets
from onnx_rewrite.errors import BlockedError
from onnx_rewrite.graph import skeleton
from onnx_rewrite.options import Options
from onnx_rewrite.trace import Blocker

if TYPE_CHECKING:
    from onnx_rewrite.result import Result


def input_names(result: Result) -> list[str]:
    """Those that TVM has to be fed."""
    return [value.name for value in result._outcome.model.graph.inputs if value.default is None]


def is_judged(result: Result, importer: str) -> bool:
    return any(target.importer == importer for target in result._outcome.targets)


def blockers(result: Result, importer: str) -> list[Blocker]:
    if is_judged(result, importer):
        return [blocker for blocker in result.blockers if importer in blocker.importers]
    # It was rewritten for another target, so its lack of blockers says nothing about this one.
    targets = Targets.named(importer, result._options.allow)
    return pipeline.run(skeleton.reread(result._outcome.model), Options(), [], targets).blockers


def refuse_blockers(result: Result, importer: str, way_round: str) -> None:
    if found := blockers(result, importer):
        if not is_judged(result, importer):
            way_round = f"rewrite it for the target {importer!r}, or {way_round}"
        raise blocked(found, importer.capitalize(), way_round)


def blocked(found: list[Blocker], where: str, way_round: str) -> BlockedError:
    lines = [f"the model has {text.plural(len(found), 'blocker')} in {where}; {way_round}"]
    lines += [f"  {blocker}" for blocker in found[:10]]
    if len(found) > 10:
        lines.append(f"  and {len(found) - 10:,} more")
    return BlockedError("\n".join(lines), found)
