"""Find options that clear every blocker, by rewriting the model again with them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from onnx_rewrite.base.errors import RewriteError
from onnx_rewrite.engine import rulesets
from onnx_rewrite.graph import interface
from onnx_rewrite.pipeline.options import Options, PinnedShape
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.targets import blockers
from onnx_rewrite.verify import inputs, sizing

_SIZES_TRIED = 3  # where a model refuses the first
_BOUND = 64


@dataclass(frozen=True)
class Remedy:
    """What to add to the options. Its sizes are examples."""

    sets: tuple[str, ...] = ()
    dims: Mapping[str, int | str] = field(default_factory=dict)
    shapes: Mapping[str, PinnedShape] = field(default_factory=dict)
    target: str = ""

    def added_to(self, options: Options) -> Options:
        return replace(
            options,
            rules=[*rulesets.split(options.rules), *self.sets],
            dims={**options.dims, **self.dims},
            shapes={**options.shapes, **self.shapes},
            target=self.target or options.target,
        )


def find(record: Record, may_change_target: bool = True) -> Remedy | None:
    """The one that gives up least: first no size and no importer, then a size, then an importer."""
    hints = " ".join(blocker.hint for blocker in record.blockers)
    if "--allow" in hints:  # only the user knows what that op computes
        return None
    sets = tuple(name for name in rulesets.set_names() if f"--rules default,{name}" in hints)
    is_for_both = may_change_target and len(record.targets) > 1
    for target in ("", *(("relax", "relay") if is_for_both else ())):
        plain = Remedy(sets, target=target)
        if (sets or target) and not _needs_sizes(record, target) and _clears(record, plain):
            return plain
        if not target or "--dim" in hints or "--shape" in hints:
            for remedy in _with_sizes(record, plain):
                is_clear = _clears(record, remedy)
                if is_clear:
                    return remedy
                if is_clear is False and not any(isinstance(n, str) for n in remedy.dims.values()):
                    break
    return None


def _needs_sizes(record: Record, target: str) -> bool:
    """Each try is a whole rewrite, so spare those that the hints rule out."""
    return any(
        blocker.hint.startswith(blockers.PIN_HINT) and "--rules" not in blocker.hint
        for blocker in record.blockers
        if not target or target in blocker.importers
    )


def _clears(record: Record, remedy: Remedy) -> bool | None:
    """None if the model refuses those sizes."""
    try:
        return not rewrite_model(record.loaded, remedy.added_to(record.options)).blockers
    except RewriteError:
        return None


def _with_sizes(record: Record, plain: Remedy) -> Iterator[Remedy]:
    """With bounds, where those may be enough; then with every dim pinned."""
    model = record.model
    given = {value.name for value in record.loaded.proto.graph.input}
    dynamic = [v for v in inputs.fed(model) if v.name in given and v.shape and not v.static]
    places = {
        (value.name, axis): model.first_dim_names.get(name, name)
        for value in dynamic
        for axis, name in enumerate(interface.declared_names(value))
        if not isinstance(value.dims[axis], int)
    }
    if any(blocker.op in blockers.TAKE_BOUNDS for blocker in record.blockers):
        hints = " ".join(blocker.hint for blocker in record.blockers)
        named = [name for name in places.values() if name and blockers.bound_flag(name) in hints]
        if named:
            yield replace(plain, dims=dict.fromkeys(named, f"<={_BOUND}"))
    for sizes in itertools.islice(sizing.candidates(dynamic, 0) if dynamic else (), _SIZES_TRIED):
        unnamed = {value for (value, _), name in places.items() if not name}
        yield replace(
            plain,
            dims={name: sizes[v][axis] for (v, axis), name in places.items() if v not in unnamed},
            shapes={value: shape for value, shape in sizes.items() if value in unnamed},
        )
