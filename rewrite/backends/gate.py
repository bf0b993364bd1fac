"""What stands between a result and one importer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import BlockedError
from onnx_rewrite.base.records import Blocker
from onnx_rewrite.graph import skeleton
from onnx_rewrite.pipeline import stages
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.targets.target import Targets

if TYPE_CHECKING:
    from onnx_rewrite.pipeline.record import Record


def input_names(record: Record) -> list[str]:
    """Those that TVM has to be fed."""
    return [value.name for value in record.model.graph.inputs if value.default is None]


def is_judged(record: Record, importer: str) -> bool:
    return any(target.importer == importer for target in record.targets)


def blockers(record: Record, importer: str) -> list[Blocker]:
    if is_judged(record, importer):
        return [blocker for blocker in record.blockers if importer in blocker.importers]
    # It was rewritten for another target, so its lack of blockers says nothing about this one.
    targets = Targets.named(importer, record.options.allow)
    return stages.run(skeleton.reread(record.model), Options(), [], targets).blockers


def refuse_blockers(record: Record, importer: str, way_round: str) -> None:
    if found := blockers(record, importer):
        if not is_judged(record, importer):
            way_round = f"rewrite it for the target {importer!r}, or {way_round}"
        raise blocked(found, importer.capitalize(), way_round)


def blocked(found: list[Blocker], where: str, way_round: str) -> BlockedError:
    lines = [f"the model has {text.plural(len(found), 'blocker')} in {where}; {way_round}"]
    lines += [f"  {blocker}" for blocker in found[:10]]
    if len(found) > 10:
        lines.append(f"  and {len(found) - 10:,} more")
    return BlockedError("\n".join(lines), found)
