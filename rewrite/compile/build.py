"""From a rewritten model to a library that has been checked."""

from __future__ import annotations

import functools
import itertools
import os
import re
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from onnx_rewrite.backends import gate
from onnx_rewrite.backends.process import JobError, saved_arrays
from onnx_rewrite.backends.recipe import Recipe
from onnx_rewrite.base.errors import TVMError
from onnx_rewrite.compile import manifest, outputs
from onnx_rewrite.compile.guards import placing
from onnx_rewrite.compile.jobs import Jobs
from onnx_rewrite.compile.reference import Reference, Verdict
from onnx_rewrite.compile.settings import Settings
from onnx_rewrite.graph.model import Model
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.storage.save import save
from onnx_rewrite.tvm_side import records, timing
from onnx_rewrite.tvm_side.records import Library, Source
from onnx_rewrite.verify import inputs
from onnx_rewrite.verify.runtime import Values

_TURNS = 3
_RACE_SECONDS = 6  # a slow model has fewer turns
_MOST_HELD_TWICE = 768 << 20  # bytes of weights; to take turns, both runtimes hold them


class WrongLibraryError(TVMError):
    """The library does not compute what the model does."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause}; nothing was written{advice and '; '}{advice}")
        self.cause = cause


class WrongKernelError(WrongLibraryError):
    """Found by the check of each kernel. The stock pipeline has none, so cannot step in."""


def _name_apart(model: Model) -> None:
    """Sibling subgraphs may use one name, but guards and kernels know a node by its result's."""
    seen: set[str] = set()
    for graph in model.graph.graphs():
        for value in (*graph.inputs, *graph.initializers, *(v for n in graph for v in n.outputs)):
            if value.name in seen and value.name:
                value.name = model.fresh_name(value.name)
            seen.add(value.name)


class Rewritten:
    """A model as one recipe rewrites it, in a folder of its own for TVM."""

    def __init__(self, record: Record, recipe: Recipe, settings: Settings, jobs: Jobs) -> None:
        self.record, self.recipe = record, recipe
        self.folder = Path(tempfile.mkdtemp(dir=jobs.tvm.folder))
        jobs.status("writing the model for TVM")
        _name_apart(record.model)
        path = save(record.model, record.loaded, self.folder / "model.onnx", "always")[0]
        self.source = Source(
            str(path), recipe.executor(record.model), recipe.pipeline,
            weights_apart=outputs.has_weights_apart(record), profiled=settings.profile,
            guards=placing.guards(record, shares_dims=recipe.release.importer == "relax"),
        )  # fmt: skip


@dataclass
class Built:
    model: Rewritten
    library: Library
    verdict: Verdict = field(default_factory=lambda: Verdict([]))
    was_run: bool = False
    is_cross: bool = False  # it is for a machine that is out of reach


def _best_turns(racers: Sequence[Callable[[], dict[str, float]]], limit: float) -> dict[str, float]:
    turns, deadline = list[dict[str, float]](), time.monotonic() + limit
    while not turns or (len(turns) < _TURNS and time.monotonic() < deadline):
        turns.append({name: seconds for racer in racers for name, seconds in racer().items()})
    return {name: min(turn[name] for turn in turns) for name in turns[0]}


class Check:
    """Holds libraries against onnxruntime."""

    def __init__(self, model: Rewritten, settings: Settings, jobs: Jobs) -> None:
        self.jobs = jobs
        self.reference = Reference(model.record, settings.inputs, settings.rtol, settings.atol)
        self.feeds: list[str] = []
        self._is_large = outputs.bytes_of_weights(model.record) > _MOST_HELD_TWICE
        self._too_long: dict[str, str] = {}  # by a bounded dim, inputs that pass its bound
        self.errors: dict[str, float] = {}  # by output, the largest norm on the first inputs
        if jobs.machine.out_of_reach and settings.bundle is None:
            return
        jobs.status("running onnxruntime")
        self.reference.compute()
        names, numbers = gate.input_names(model.record), itertools.count()

        def saved(feeds: inputs.Feeds) -> str:
            path = str(model.folder / f"inputs{next(numbers)}.npz")
            np.savez(path, *(feeds[name] for name in names))
            return path

        self.feeds = list(map(saved, self.reference.feeds))
        self._too_long = {dim: saved(f) for dim, f in inputs.over_a_bound(model.record.model)}

    def verdict(self, model: Rewritten, library: Library) -> Verdict:
        about = manifest.content(
            model.record, library, self.jobs.describe(), Path(library.path).name
        )
        Path(f"{library.path}.json").write_text(about)
        verdict = self._judged(library)
        for cpu in () if self.jobs.platform.tracker else library.usable[1:]:
            if not verdict.wrong and (other := self._judged(library, cpu)).wrong:
                verdict = other._replace(wrong=f"with its kernels for {cpu}, {other.wrong}")
        for dim, feeds in self._too_long.items():
            if not verdict.wrong and not self._stops(library, feeds):
                wrong = f"it answers where {dim} is over its bound, and has to stop"
                verdict = Verdict(verdict.checks, wrong=wrong, by_rule=True)
        return verdict

    def _judged(self, library: Library, cpu: str = "") -> Verdict:
        jobs = self.jobs
        jobs.do(records.Run(jobs.platform, [library], self.feeds, False, jobs.runtime, cpu))
        runs = [saved_arrays(records.Run.outputs(library, i)) for i in range(len(self.feeds))]
        calls = (call for each in library.results.values() for call in each)
        held = [] if jobs.platform.tracker else [name for call in calls for name, _ in call]
        verdict = self.reference.judge(runs, held, functools.partial(self._forced, library, cpu))
        for name, error in () if verdict.wrong else self.reference.errors(runs[0]).items():
            self.errors[name] = max(error, self.errors.get(name, 0))
        return verdict

    def latency(self, libraries: Mapping[str, Library], number: int = 0) -> dict[str, float]:
        """On the inputs of that number, the best turn of onnxruntime and of each of these, which
        have had their verdicts."""

        def ours() -> dict[str, float]:
            seconds = self._run(list(libraries.values()), [self.feeds[number]], is_timed=True)
            return dict(zip(libraries, seconds, strict=True))

        def theirs() -> dict[str, float]:
            self.jobs.status("timing onnxruntime")
            feeds = self.reference.feeds[number]
            return {"onnxruntime": timing.seconds(functools.partial(peer, feeds))} if peer else {}

        limit = _RACE_SECONDS * len(libraries)
        alone = _best_turns([ours], limit) if self._is_large else {}
        self.jobs.status("loading onnxruntime")
        peer = self.reference.peer(self.jobs.tvm.folder)
        return alone | _best_turns([theirs] if alone else [ours, theirs], limit)

    def _run(
        self, libraries: list[Library], feeds: list[str], is_timed: bool = False
    ) -> list[float]:
        jobs = self.jobs
        return jobs.do(records.Run(jobs.platform, libraries, feeds, is_timed, jobs.runtime))

    def _forced(
        self, library: Library, cpu: str, number: int, given: Values
    ) -> tuple[Values, list[Any]]:
        values, made = (f"{library.path}.{name}.npz" for name in ("given", "made"))
        np.savez(values, *given.values())
        job = records.Force(
            self.jobs.platform, library, self.feeds[number], [*given], values, made, cpu
        )
        names, arrays = self.jobs.do(job), saved_arrays(made)
        return dict(zip(names, arrays, strict=False)), arrays[len(names) :]

    def _stops(self, library: Library, feeds: str) -> bool:
        try:
            self._run([library], [feeds])
        except JobError:
            return True
        return False


def build(model: Rewritten, check: Check, suffix: str) -> Built:
    """The untuned library. Raises if it is wrong."""
    jobs, reference = check.jobs, check.reference
    path = os.fspath(model.folder / f"untuned{suffix}")
    platform = jobs.platform if model.recipe.pipeline == "fast" else jobs.stock_platform
    library = jobs.do(records.Build(platform, model.source, path))

    def not_run(why: str, is_cross: bool = False) -> Built:
        verdict = Verdict([f"the library was not run, as {why}"])
        return Built(model, library, verdict, is_cross=is_cross)

    if why := jobs.machine.out_of_reach:
        return not_run(why, is_cross=True)
    if not reference.feeds:
        return not_run(reference.gap)
    try:
        verdict = check.verdict(model, library)
    except JobError as error:
        if error.stage != "run":
            raise
        if jobs.machine.lacking and re.search("SIGILL|this CPU lacks", error.cause):
            return not_run(f"this CPU lacks {', '.join(jobs.machine.lacking)}", is_cross=True)
        if (
            not reference.answers[0] and model.recipe.pipeline == "stock"
        ):  # the inputs may be invalid
            return Built(model, library, Verdict([f"{reference.gap}, and {error}"]))
        raise WrongLibraryError(str(error)) from None
    if verdict.by_kernel:
        raise WrongKernelError(
            f"the library differs from {reference.subject} in onnxruntime: {verdict.wrong}",
            "`--pipeline stock` builds it with TVM's own kernels",
        )
    if verdict.wrong:
        raise WrongLibraryError(
            f"the library differs from {reference.subject} in onnxruntime: {verdict.wrong}",
            "" if verdict.by_rule else "`onnx-rewrite verify --in-tvm` finds the node",
        )
    return Built(model, library, verdict, was_run=True)
