"""What stands between a rewritten model and one TVM."""

from __future__ import annotations

from onnx_rewrite.backends.releases import Release
from onnx_rewrite.base import text
from onnx_rewrite.base.errors import BlockedError
from onnx_rewrite.base.records import Blocker
from onnx_rewrite.graph import skeleton
from onnx_rewrite.pipeline import stages
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.targets.target import Targets


def input_names(record: Record) -> list[str]:
    """Those that TVM has to be fed."""
    return [value.name for value in record.model.graph.inputs if value.default is None]


def blockers(record: Record, release: Release) -> list[Blocker]:
    if release.is_judged_by(record.targets):
        own = {t.importer for t in record.targets if t.data.family == release.importer}
        return [blocker for blocker in record.blockers if own.intersection(blocker.importers)]
    # It was rewritten for another target, so its lack of blockers says nothing about this one.
    targets = Targets.named(release.nearest_target, record.options.allow)
    targets.waive(record.targets.waived)
    return stages.run(skeleton.reread(record.model), Options(), [], targets).blockers


def refuse_blockers(record: Record, release: Release, way_round: str) -> None:
    if found := blockers(record, release):
        if not release.is_judged_by(record.targets):
            way_round = f"rewrite it for the target {release.nearest_target!r}, or {way_round}"
        raise blocked(found, release.importer.capitalize(), way_round)


def blocked(found: list[Blocker], where: str, way_round: str) -> BlockedError:
    lines = [f"the model has {text.plural(len(found), 'blocker')} in {where}; {way_round}"]
    lines += [f"  {blocker}" for blocker in found[:10]]
    if len(found) > 10:
        lines.append(f"  and {len(found) - 10:,} more")
    return BlockedError("\n".join(lines), found)
