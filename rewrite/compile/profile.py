"""A library's kernels in terms of the user's own model, by the trace."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from onnx_rewrite.compile.outputs import Kernel, Unscheduled
from onnx_rewrite.pipeline.provenance import Provenance
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.tvm_side.records import Library

_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")  # need no kernel of their own


class _Origins:
    def __init__(self, record: Record, library: Library) -> None:
        nodes = list(record.model.graph.walk())
        self._by_kernel, self._provenance = library.origins, Provenance(record.steps)
        self._makers = {value.name: node.id for node in nodes for value in node.outputs}
        self._named = {node.id: (node.kind, node.label) for node in nodes}
        self._named |= {id_: (node.op, node.name) for id_, node in self._provenance.records.items()}

    def of(self, kernel: str) -> tuple[str, ...]:
        made = (
            self._makers[name] for name in self._by_kernel.get(kernel, ()) if name in self._makers
        )
        ids: Iterable[int] = dict.fromkeys(
            i for node in made for i in self._provenance.origins(node)
        )
        nodes = sorted(
            (self._named[i] for i in ids if i in self._named), key=lambda n: n[0] in _VIEWS
        )
        return tuple(f"{kind} {label!r}" for kind, label in nodes if kind != "Constant")


def kernels(calls: Sequence[tuple[str, float]], record: Record, library: Library) -> list[Kernel]:
    """The slowest first."""
    times: dict[str, list[float]] = {}
    for name, seconds in calls:
        times.setdefault(name, []).append(seconds)
    origins, total = _Origins(record, library), sum(seconds for _, seconds in calls) or 1
    found = [
        Kernel(
            name.replace("tvmgen_default_", ""),
            sum(own),
            sum(own) / total,
            len(own),
            origins.of(name),
        )
        for name, own in times.items()
    ]
    return sorted(found, key=lambda kernel: -kernel.seconds)


def unscheduled(record: Record, library: Library) -> list[Unscheduled]:
    if not library.unscheduled:
        return []
    origins = _Origins(record, library)
    return [Unscheduled(name, origins.of(name), why) for name, why in library.unscheduled.items()]
