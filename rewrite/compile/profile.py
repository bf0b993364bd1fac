"""A library's kernels in terms of the user's own model, by the trace."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from onnx_rewrite.base import text
from onnx_rewrite.compile.outputs import Compiled, Kernel, Unscheduled
from onnx_rewrite.pipeline.provenance import Provenance
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.tvm_side.records import Library

_SLOW = 1.5
_LEAST_SECONDS = 1e-3  # below that, the cost of a call counts as much as the kernels
_KERNELS_NAMED = 3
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


def lag(made: Compiled) -> float | None:
    """The library's time over onnxruntime's, if that is worth a word."""
    ours, peer = (
        made.latency.get(n) for n in ("tuned" if made.is_tuned else "untuned", "onnxruntime")
    )
    if ours is None or not peer or ours < max(_SLOW * peer, _LEAST_SECONDS):
        return None
    return ours / peer


def cause_of(lag: float, slowest: Sequence[Kernel]) -> str:
    """The nodes that take as much time as the library loses."""
    named, share = [], 0.0
    for kernel in slowest[:_KERNELS_NAMED]:
        if share < 1 - 1 / lag:
            nodes = text.listing(kernel.nodes, 2) or f"the kernel {kernel.name}"
            named.append(f"{kernel.share:.0%} goes to {nodes}")
            share += kernel.share
    return "; ".join(
        [f"it takes {lag:.1f} times onnxruntime's time", *named, "--profile shows more"]
    )


def unscheduled(record: Record, library: Library) -> list[Unscheduled]:
    if not library.unscheduled:
        return []
    origins = _Origins(record, library)
    return [Unscheduled(name, origins.of(name), why) for name, why in library.unscheduled.items()]
