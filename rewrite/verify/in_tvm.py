"""Run a model in the real TVM, and find the first node that it gets wrong."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnx_rewrite.backends.modes import MODES
from onnx_rewrite.backends.process import Run, TVMProcess
from onnx_rewrite.backends.recipe import Recipe
from onnx_rewrite.backends.releases import Release
from onnx_rewrite.base import text
from onnx_rewrite.base.errors import ModelError
from onnx_rewrite.base.records import Blocker
from onnx_rewrite.engine import rulesets
from onnx_rewrite.graph import dtypes, skeleton
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.graph.protos import ModelProto, ValueInfoProto
from onnx_rewrite.pipeline import stages, verdicts
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.targets.relax.symbolic import symbolic
from onnx_rewrite.targets.target import Targets
from onnx_rewrite.tvm_side.records import Describe, Description, Platform
from onnx_rewrite.verify import inputs, pieces, repro
from onnx_rewrite.verify.compare import Comparison, Tolerance, compare_all, not_finite, tensors_in
from onnx_rewrite.verify.divergence import is_one_step
from onnx_rewrite.verify.findings import Findings, named, shapes_of
from onnx_rewrite.verify.in_runtime import cast_like, show
from onnx_rewrite.verify.inputs import Feeds
from onnx_rewrite.verify.noise import quantises
from onnx_rewrite.verify.runtime import RunError, Runnable, Values
from onnx_rewrite.verify.sensitivity import SLIGHT, Sensitivity

_FAILURES = {"import": "cannot import", "compile": "cannot compile", "run": "fails to run"}


class Failure(NamedTuple):
    stage: str  # import, compile, run, or wrong
    cause: str

    def is_like(self, other: Failure | None) -> bool:
        """A piece may fail just for being cut out, which must not be taken for the failure."""
        if other is None or other.stage != self.stage:
            return False
        gists = [re.sub(r"[\d\W]+", "", failure.cause)[:30] for failure in (self, other)]
        return self.stage == "wrong" or gists[0] == gists[1]


class Trial(NamedTuple):
    """A piece with its inputs, and the right answers as far as they are known."""

    proto: ModelProto
    feeds: Feeds
    wants: Values


class InTVM:
    def __init__(
        self,
        tvm: TVMProcess,
        model: Runnable,
        tolerance: Tolerance,
        findings: Findings,
        timeout: int,
        status: Callable[[str], None],
        target: str | None = None,
    ) -> None:
        self.target = target
        self.tvm, self.model, self.tolerance = tvm, model, tolerance
        self.findings, self.timeout, self.status = findings, timeout, status
        self.mode = "vm"
        self._blockers: list[Blocker] = []
        self._drawn = model.downstream(model.random)  # TVM has random numbers of its own
        # The importers work these out themselves, so they are never cut off from their readers.
        self._structural: set[Value] = set()
        for node in model.nodes:
            is_fixed = all(v.const or v in self._structural for v in pieces.reads(node))
            self._structural.update(
                value
                for value in node.outputs
                if (is_fixed and value.name not in self._drawn)
                or value.sym is not None
                or symbolic(value)
            )

    def check(
        self, path: Path | None, feeds: Sequence[Feeds], expected: Values, save_to: Path | None
    ) -> None:
        """`path` is the model's own file, if TVM can read it."""
        model = self.model
        outputs = [value.name for value in model.model.graph.outputs]
        path = path or model.scratch.write(self._piece(model.nodes, outputs, self._own_inputs()))
        feeds = [{v.name: each[v.name] for v in inputs.fed(model.model)} for each in feeds]
        machine = self.tvm.do(Describe(Platform(self.target)))
        self._release = Release(self.tvm.importer, self.tvm.version, machine.device_kind)
        self._meet(self._release)
        for mode in self._modes(machine):
            self.mode = mode
            self._check_mode(path, feeds, outputs, expected, save_to)
            if self.findings.failed:
                break
        if self.findings.failed and MODES[self.tvm.importer][self.mode].pipeline == "fast":
            self.findings.add(
                "note", "TVM's own pipeline has no such error, and `compile` falls back on that"
            )
        if MODES[self.tvm.importer][self.mode].until != "run" and not self.findings.failed:
            self.findings.add("gap", f"compiled, but not run: {machine.out_of_reach}")

    def _meet(self, release: Release) -> None:
        """Judge the model for this very TVM, whatever it was rewritten for."""
        name = release.nearest_target
        targets = Targets.named(name)
        frozen = rulesets.select("freeze-weight-inputs")  # as the importers do themselves
        outcome = stages.run(skeleton.reread(self.model.model), Options(), frozen, targets)
        self._blockers = outcome.blockers
        self.findings.add("heading", f"{self._title}, which is judged as the target {name}")
        if warning := release.warning(targets):
            self.findings.add("note", warning)
        if blockers := self._blockers:
            self.findings.add(
                "note",
                f"the model has {text.plural(len(blockers), 'blocker')} there, such as "
                f"{blockers[0].op} {blockers[0].node!r}; rewrite it with --target {name}",
            )

    @property
    def _title(self) -> str:
        target = f" for {self.target}" if self.target else ""
        return f"{self.tvm.importer.capitalize()} of TVM {self.tvm.version}{target}"

    def _modes(self, machine: Description) -> list[str]:
        """TVM's own ways first, and last the one that `compile` ships."""
        stock, fast = ["vm"], "fast"
        if self.tvm.importer == "relay":
            if not verdicts.needs_vm(self.model.model):
                stock, fast = ["vm", "build"], "fast-build"
        elif machine.device_kind == "cuda":
            ending = "-build" if machine.out_of_reach else ""
            stock, fast = [f"cuda{ending}"], f"cuda-fast{ending}"
        return [*stock, fast] if machine.has_schedules else stock

    def _in_tvm(self, path: Path, feeds: Sequence[Feeds], only_import: bool = False) -> Run:
        """The fast pipeline gets the model as `compile` would rewrite it."""
        if MODES[self.tvm.importer][self.mode].pipeline == "fast":
            try:
                record = rewrite_model(path, Recipe(self._release, "fast").options(Options()))
            except ModelError as error:
                return Run([], "import", str(error))
            path = record.save(self.model.scratch.folder / "fast.onnx")[0]
        return self.tvm.run(path, feeds, self.mode, self.timeout, only_import, target=self.target)

    def _check_mode(
        self, path: Path, feeds: Sequence[Feeds], outputs: list[str], expected: Values,
        save_to: Path | None,
    ) -> None:  # fmt: skip
        mode = MODES[self.tvm.importer][self.mode]
        how = "relay.build" if mode.executor == "graph" else "the VM"
        title = f"{self._title}, with {'the fast pipeline' if mode.pipeline == 'fast' else how}"
        self.status(f"compiling in {title}")
        run = self._in_tvm(path, feeds)
        if run.stage:
            self.findings.add("heading", title)
            self._report_failure(Failure(run.stage, run.cause), feeds, save_to)
            return
        for each, arrays in zip(feeds, run.outputs, strict=False):  # none, if it only compiles
            self.findings.add("heading", f"{title}, on {shapes_of(each)}")
            self._judge(each, outputs, arrays, expected, save_to)
            if self.findings.failed:
                return

    def _judge(
        self, feeds: Feeds, names: list[str], arrays: list[np.ndarray], expected: Values,
        save_to: Path | None,
    ) -> None:  # fmt: skip
        wants = self._answers(feeds, names)
        gots = _by_name(names, arrays, wants)
        if gots is None:
            self.findings.add("wrong", f"TVM gives {len(arrays)} tensors for {len(names)} outputs")
            return
        standard = wants | cast_like(gots, expected)
        comparisons = compare_all(gots, standard, self.tolerance)
        comparisons = [c for c in comparisons if not (c.problem and c.name in self._drawn)]
        for name in (name for name in gots if all(c.name != name for c in comparisons)):
            why = "random ops feed it" if name in self._drawn else "onnxruntime cannot compute it"
            bad = ", and it holds NaN or Inf" * any(not_finite(gots[name]))
            self.findings.add("gap", f"{name}: TVM gives an answer, but {why}{bad}")
        differing = {c.name: gots[c.name] for c in comparisons if c.problem}
        if not differing:
            show(self.findings, comparisons)
            return
        self.status("measuring how much the model amplifies rounding")
        noise = Sensitivity(self.model, feeds, differing, self.tolerance, as_written=True)
        is_explained = noise.explains_all(differing, standard)
        wrong = [c.name for c in compare_all(differing, wants, self.tolerance) if c.problem]
        is_unstable = is_explained or any(map(noise.is_unstable, wrong))
        apart = self._wrong_apart(feeds, wrong) if wrong and is_unstable else None
        is_slight = all(noise.is_slight(got, standard[name]) for name, got in differing.items())
        if is_explained and not apart and is_slight:
            show(self.findings, comparisons, "note")
            self.findings.add("note", SLIGHT)
        elif is_explained and not apart:
            show(self.findings, comparisons, "gap")
            rest = "; on onnxruntime's values, TVM gets each node right" * (apart is not None)
            self.findings.add("gap", noise.account(next(iter(differing))) + rest)
        elif not wrong:  # only the expected outputs differ
            in_runtime = compare_all(wants, standard, self.tolerance)
            is_known = set(differing) <= {c.name for c in in_runtime if c.problem}  # and explained
            show(self.findings, comparisons, "gap" if is_known else "wrong")
        else:
            show(self.findings, comparisons)
            node, difference = apart[0] if apart else self._first_wrong(feeds, wrong)
            failure = Failure("wrong", difference)
            trial = self._isolate(node, feeds, failure) if node else None
            self._name(node, failure, trial, save_to)

    def _wrong_apart(
        self, feeds: Feeds, outputs: list[str]
    ) -> list[tuple[Node | None, str]] | None:
        """What TVM gets wrong when each node has onnxruntime's operands, so that no rounding is
        handed on. That takes one compilation; None if it fails."""
        self.status("running each node in TVM on onnxruntime's values")
        nodes, values = self.model.cone(outputs), self.model.values
        names = [n for n in pieces.computed(nodes) if n in outputs or self._is_plain(values[n])]
        wants = self._answers(feeds, names)
        forced = self.model.feedable({n: a for n, a in wants.items() if self._is_plain(values[n])})
        read = {value.name for node in nodes for value in pieces.reads(node)}
        given = {name: array for name, array in (feeds | forced).items() if name in read}
        infos = [pieces.declare(name, a.dtype.name, a.shape) for name, a in given.items()]
        path = self.model.scratch.write(self._piece(nodes, list(wants), infos))
        run = self._in_tvm(path, [given])
        if run.stage or (gots := _by_name(list(wants), run.outputs[0], wants)) is None:
            return None
        # The user's tolerance is meant for the outputs.
        by_dtype = Tolerance(precision=self.tolerance.precision)
        parts = [
            c
            for c in compare_all(gots, wants, by_dtype)
            if c.problem
            and not (is_one_step(c) and any(map(quantises, self.model.cone([c.name], given))))
        ]
        within = Sensitivity(
            self.model, feeds | forced, (c.name for c in parts), by_dtype, as_written=True
        )
        return [
            (values[c.name].producer, c.problem)
            for c in parts
            if not within.explains(c.name, gots[c.name], wants[c.name])
        ]

    def _report_failure(
        self, failure: Failure, feeds: Sequence[Feeds], save_to: Path | None
    ) -> None:
        words = f"TVM {_FAILURES[failure.stage]} the model: {failure.cause}"
        if failure.cause.startswith("no answer in"):
            self.findings.add("gap", f"{words}; --timeout gives it longer")
            return
        self.findings.add("wrong", words)
        node = trial = None
        for each in (feeds if failure.stage == "run" else feeds[:1]) or [{}]:
            if node := self._first_failing(each, failure):
                trial = self._isolate(node, each, failure)
                break
        self._name(node, Failure(failure.stage, ""), trial, save_to)

    def _name(
        self, node: Node | None, failure: Failure, trial: Trial | None, save_to: Path | None
    ) -> None:
        if node is None:
            self.findings.add("wrong", "no single node fails: it takes the file as it stands")
            for flaw, names in self.model.model.flaws.items():
                words = f"{flaw.subject} {names[0]!r}: {flaw.problem}; a rewrite repairs that"
                self.findings.add("note", words)
        else:
            cause = f": {failure.cause}" if failure.cause else ""
            self.findings.add("wrong", f"the first node that goes wrong is {named(node)}{cause}")
            places = {(inner.label, inner.kind) for inner in pieces.with_inner([node])}
            if known := next((b for b in self._blockers if (b.node, b.op) in places), None):
                self.findings.add("note", f"this defect is known: {known.reason}")
        if trial is None:
            if save_to:
                self.findings.add("note", f"{save_to} is not written: no part alone fails alike")
            return
        count = sum(written.op_type != "Constant" for written in trial.proto.graph.node)
        if count > 1:
            self.findings.add("note", f"it shows with {text.plural(count - 1, 'node')} before it")
        if save_to:
            piece = self.model.scratch.write(trial.proto)
            self.findings.add("note", repro.write(piece, trial.feeds, trial.wants, save_to))

    def _answers(self, feeds: Feeds, names: Sequence[str]) -> Values:
        """From onnxruntime, as far as it has them."""
        if any(value.name not in feeds for value in inputs.fed(self.model.model)):
            return {}
        try:
            return self.model.run(feeds, self.model.computable(names))
        except RunError:
            return {}

    def _own_inputs(self) -> list[ValueInfoProto]:
        return [value.info for value in inputs.fed(self.model.model) if value.info]

    def _piece(
        self, nodes: Sequence[Node], outputs: Sequence[str], infos: Sequence[ValueInfoProto]
    ) -> ModelProto:
        return pieces.piece(self.model, nodes, outputs, infos, self.model.scratch)

    def _run(self, trial: Trial, only_import: bool = False) -> Failure | list[Comparison]:
        path = self.model.scratch.write(trial.proto)
        has_all = all(info.name in trial.feeds for info in trial.proto.graph.input)
        run = self._in_tvm(path, [trial.feeds] * has_all, only_import)
        if run.stage:
            return Failure(run.stage, run.cause)
        names = [output.name for output in trial.proto.graph.output]
        gots = _by_name(names, run.outputs[0], trial.wants) if run.outputs else None
        wants = {name: want for name, want in trial.wants.items() if name not in self._drawn}
        return compare_all(gots or {}, wants, self.tolerance)

    def _shows(self, trial: Trial, failure: Failure) -> bool:
        outcome = self._run(trial, only_import=failure.stage == "import")
        if isinstance(outcome, Failure):
            return failure.is_like(outcome)
        return failure.stage == "wrong" and any(c.problem for c in outcome)

    def _is_plain(self, value: Value) -> bool:
        return value not in self._structural and value.dtype in {"", *dtypes.PLAIN}

    def _first_wrong(self, feeds: Feeds, wrong: list[str]) -> tuple[Node | None, str]:
        """One more compilation, with every value as an output, mostly shows it."""
        self.status("looking for the first value that TVM gets wrong")
        nodes, values = self.model.cone(wrong), self.model.values
        names = [n for n in pieces.computed(nodes) if n in wrong or self._is_plain(values[n])]
        proto = self._piece(nodes, names, self._own_inputs())
        outcome = self._run(Trial(proto, feeds, self._answers(feeds, names))) if names else []
        if not isinstance(outcome, Failure):
            for comparison in (c for c in outcome if c.problem):
                return values[comparison.name].producer, comparison.problem
        return self._first_failing(feeds, Failure("wrong", "")), ""  # it takes fused nodes

    def _first_failing(self, feeds: Feeds, failure: Failure) -> Node | None:
        """The node that makes the shortest start of the model fail."""
        nodes = self.model.nodes

        def fails(count: int) -> bool:
            self.status(f"trying the first {count:,} of {len(nodes):,} nodes in TVM")
            ends = [v for v in self.model.frontier(count) if v.is_output or self._is_plain(v)]
            last = [value for value in nodes[count - 1].outputs if value.name]
            names = [value.name for value in ends or last]
            wants = self._answers(feeds, names) if failure.stage == "wrong" else {}
            proto = self._piece(nodes[:count], names, self._own_inputs())
            return self._shows(Trial(proto, feeds, wants), failure)

        place = bisect.bisect_left(range(1, len(nodes) + 1), True, key=fails)
        return nodes[place] if place < len(nodes) else None

    def _isolate(self, node: Node, feeds: Feeds, failure: Failure) -> Trial | None:
        """The node alone on its real inputs, or with as few before it as it takes to fail."""
        names = pieces.computed([node]) or [node.y.name]
        wants, size = self._answers(feeds, names), 0
        for depth in (2**power for power in itertools.count()):
            nodes, edge = self._surroundings(node, depth)
            if len(nodes) == size:
                break
            size = len(nodes)
            self.status(f"trying {named(node)} with {size - 1:,} other nodes in TVM")
            known = self._answers(feeds, [value.name for value in edge]) | wants
            if not all(isinstance(known.get(value.name), np.ndarray) for value in edge):
                continue
            proto = self._piece(nodes, names, [])
            repro.declare(proto, self.model, edge, known)
            trial = Trial(proto, {value.name: known[value.name] for value in edge}, wants)
            if self._shows(trial, failure):
                return trial
        return None

    def _surroundings(self, node: Node, depth: int) -> tuple[list[Node], list[Value]]:
        """The nodes up to `depth` before this one, and the values that have to be fed to them."""
        found, todo = {node}, [(node, 1)]
        for current, distance in todo:
            for value in pieces.reads(current):
                is_free = not self._is_plain(value)
                if value.producer and value.producer not in found and (is_free or distance < depth):
                    found.add(value.producer)
                    todo.append((value.producer, distance + (not is_free)))
        nodes = self.model.ordered(found)
        read = dict.fromkeys(value for inner in nodes for value in pieces.reads(inner))
        return nodes, [v for v in read if v.producer not in found and not (v.const or v.default)]


def _by_name(names: Sequence[str], arrays: list[np.ndarray], wants: Values) -> Values | None:
    """TVM's tensors come as one flat list, in which a sequence takes several places."""
    counts = [len(tensors_in(wants[name])) if name in wants else 1 for name in names]
    if sum(counts) != len(arrays):
        return None
    ends = itertools.accumulate(counts)
    return {
        name: arrays[end - 1] if count == 1 else arrays[end - count : end]
        for name, count, end in zip(names, counts, ends, strict=True)
    }
