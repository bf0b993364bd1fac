"""A whole verification: of a rewrite that was just made, or of model files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from onnx_rewrite.backends.process import TVMProcess
from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.base.records import Step
from onnx_rewrite.graph.fingerprint import fingerprint
from onnx_rewrite.graph.model import Model, Value
from onnx_rewrite.pipeline import bounds, stages
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.pipeline.trace import Trace
from onnx_rewrite.storage.load import Loaded
from onnx_rewrite.verify import inputs, nonfinite, pieces, seeding
from onnx_rewrite.verify.compare import Tolerance, compare_all, precision
from onnx_rewrite.verify.findings import Findings, shapes_of
from onnx_rewrite.verify.in_runtime import Comparer
from onnx_rewrite.verify.in_tvm import InTVM
from onnx_rewrite.verify.inputs import Feeds
from onnx_rewrite.verify.runtime import RunError, Runnable, Values
from onnx_rewrite.verify.scratch import scratch_folder

Status = Callable[[str], None]


@dataclass(frozen=True)
class Request:
    inputs: Path | None = None
    expect: Path | None = None
    rtol: float | None = None
    atol: float | None = None
    in_tvm: bool = False
    tvm_python: str | None = None
    repro: Path | None = None
    timeout: int = 600
    tvm_target: str | None = None


def of_record(record: Record, request: Request, status: Status = lambda _: None) -> Findings:
    options = record.options

    def rewrite_without(rule: str) -> Model:
        status(f"rewriting again without {rule}")
        source = record.loaded.file.path if record.loaded.file else record.loaded.proto
        return rewrite_model(source, replace(options, skip=[*options.skip, rule])).model

    original = as_requested(record.loaded, options, record.model)
    _take_new_inputs(original, record.model)
    return _verify(original, record.model, request, status, record.trace, rewrite_without)


def of_files(
    original: Loaded,
    rewritten: Loaded | None,
    options: Options,
    request: Request,
    trace: Trace | None = None,
    status: Status = lambda _: None,
) -> Findings:
    """`options` holds what was requested of the rewrite. A single model is judged as it is."""
    if rewritten is None:
        model = as_requested(original, options)
        is_untouched = not (options.shapes or options.dims or options.outputs or options.data_dir)
        path = _readable_path(original) if is_untouched and not options.append_softmax else None
        return _verify(model, model, request, status, path=path)
    if trace is not None:
        if trace.hashes() != (fingerprint(original.read()), fingerprint(rewritten.read())):
            raise UsageError("the trace is not that of these two models")
        asked = ("shapes", "dims", "outputs", "append_softmax", "rules", "skip")
        options = replace(options, **{key: trace.options[key] for key in asked})
    after = as_requested(rewritten, Options())
    before = as_requested(original, options, after)
    if trace is not None:
        _take_new_inputs(before, after)
    if problem := _interface_problem(before, after):
        findings = Findings()
        findings.add("wrong", problem)
        return findings
    if pins := _pins(before, after):
        options = replace(options, shapes=pins | dict(options.shapes))
        before = as_requested(original, options, after)
        _take_new_inputs(before, after)
    bounds.record(before, bounds.stated(before) | bounds.stated(after))
    return _verify(before, after, request, status, trace, path=_readable_path(rewritten))


def as_requested(loaded: Loaded, options: Options, rewritten: Model | None = None) -> Model:
    """The model with its types inferred, and with the interface that the user asked for."""
    return stages.as_requested(loaded.read(), options, rewritten)


def _take_new_inputs(original: Model, rewritten: Model) -> None:
    """Those of an unrolled loop's random ops, so that one set of inputs serves both models."""
    own = {value.name for value in original.graph.inputs}
    for new in (value for value in inputs.fed(rewritten) if value.name not in own):
        value = Value(new.name, original.graph)
        value.dtype, value.shape, value.info = new.dtype, new.shape, new.info
        original.graph.inputs.append(value)


def _readable_path(loaded: Loaded) -> Path | None:
    return loaded.file.path if loaded.file and not loaded.is_text else None


def _interface_problem(original: Model, rewritten: Model) -> str:
    known = {value.name: value for value in inputs.fed(original)}
    for value in inputs.fed(rewritten):
        if (old := known.get(value.name)) is None:
            return (
                f"the rewritten model takes an input {value.name!r}, and the original does not; "
                "if random-as-inputs made it, give the rewrite's --trace"
            )
        sizes = zip(old.shape or (), value.shape or (), strict=False)
        is_reshaped = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes)
        ranks = {len(v.shape) for v in (old, value) if v.shape is not None}
        if old.dtype != value.dtype or is_reshaped or len(ranks) > 1:
            return f"the input {old!r} of the original is {value!r} in the rewritten model"
    values = pieces.Parts(original).values
    for value in rewritten.graph.outputs:
        if value.name not in values:
            return f"the rewritten model gives {value.name!r}, and the original has no such value"
    return ""


def _pins(original: Model, rewritten: Model) -> dict[str, tuple[int | None, ...]]:
    """The shapes of the inputs that are more definite in the rewritten model."""
    known = {value.name: value.shape for value in original.graph.inputs}
    return {
        value.name: tuple(dim if isinstance(dim, int) else None for dim in value.shape)
        for value in inputs.fed(rewritten)
        if value.shape is not None
        and (
            (old := known[value.name]) is None
            or any(isinstance(b, int) and a != b for a, b in zip(old, value.shape, strict=True))
        )
    }


def _verify(
    before: Model,
    after: Model,
    request: Request,
    status: Status,
    steps: Sequence[Step] | None = None,
    rewrite_without: Callable[[str], Model] | None = None,
    path: Path | None = None,
) -> Findings:
    findings = Findings()
    tolerance = Tolerance(request.rtol, request.atol, precision(before, after))
    given = [inputs.from_file(request.inputs, before)] if request.inputs else []
    names = [value.name for value in after.graph.outputs]
    expected = inputs.expected(request.expect, names) if request.expect else {}
    with ExitStack() as stack:
        tvm = stack.enter_context(TVMProcess(request.tvm_python)) if request.in_tvm else None
        scratch = stack.enter_context(scratch_folder())
        original = Runnable(before, scratch)
        rewritten = original if after is before else Runnable(after, scratch)
        comparer = Comparer(
            original, rewritten, tolerance, findings, steps, rewrite_without, expected
        )
        if missing := [name for name in original.outputs if name not in rewritten.outputs]:
            findings.add(
                "gap",
                f"not verified: {text.listing(missing)}, which the rewritten model does not give; "
                "if it was cut, say so with --outputs",
            )
        status("running in onnxruntime")
        seeds = seeding.Seeds(given, [], None) if request.inputs else _seeds(comparer)
        for number, feeds in enumerate([] if seeds.refusal else [*seeds.sets, *seeds.wild], 1):
            heading = f"{request.inputs or f'seeded set {number}'}: {shapes_of(feeds)}"
            if any(feeds is wild for wild in seeds.wild):
                _check_wild(comparer, feeds, heading)
            else:
                _check(comparer, feeds, heading, in_tvm=tvm is not None)
            if findings.failed:
                break
        if not findings.failed and original is not rewritten:
            _check_bounds(comparer)
        if tvm and not findings.failed:
            judge = InTVM(
                tvm, rewritten, tolerance, findings, request.timeout, status, request.tvm_target
            )
            judge.check(path, seeds.sets, expected, request.repro)
        elif original is rewritten and not expected:
            findings.add(
                "gap", "nothing to compare with: give a second model, --expect or --in-tvm"
            )
        if seeds.unmoved and not findings.failed:
            findings.add(
                "note",
                f"both seeded sets give the same {text.listing(seeds.unmoved)}; if real inputs "
                "would not, verify on those with --inputs",
            )
    return findings


def _seeds(comparer: Comparer) -> seeding.Seeds:
    model = comparer.original.model
    if why := inputs.unfeedable(model):
        comparer.findings.add("gap", f"no inputs can be made up: {why}")
        return seeding.Seeds([], [], None)
    seeds = seeding.choose(model, comparer.reference)
    if refusal := seeds.refusal:
        hint = "; none of the seeded inputs fits, so give --inputs" if refusal.loaded else ""
        comparer.findings.add("gap", f"onnxruntime cannot run the original: {refusal}{hint}")
    return seeds


def _check(comparer: Comparer, feeds: Feeds, heading: str, in_tvm: bool) -> None:
    findings, model = comparer.findings, comparer.original
    if model is not comparer.rewritten:
        findings.add("heading", f"Against the original in onnxruntime, on {heading}")
        comparer.check(feeds)
    if comparer.expected:
        findings.add("heading", f"Against the expected outputs in onnxruntime, on {heading}")
        comparer.check_expected(feeds, in_tvm)
    elif model is comparer.rewritten:
        try:
            born = nonfinite.birth(model, feeds, comparer.reference(feeds))
        except RunError as error:
            findings.add("gap", f"onnxruntime cannot run the model: {error}")
            return
        if born or not in_tvm:
            findings.add("heading", f"In onnxruntime, on {heading}")
            findings.add("note", born or "no output holds a NaN or an Inf")


def _check_bounds(comparer: Comparer) -> None:
    """Past a bound, each output has to be refused, or right."""
    original, rewritten = comparer.original, comparer.rewritten
    for name, feeds in inputs.over_a_bound(rewritten.model):
        gots: Values = {}
        for output in rewritten.computable(rewritten.outputs):
            with suppress(RunError):
                gots |= rewritten.run(feeds, [output])
        try:
            wants = original.run(feeds, original.computable(gots))
        except RunError:
            continue
        if wrong := [c.name for c in compare_all(gots, wants, comparer.tolerance) if c.problem]:
            problem = f"{text.listing(wrong)} comes out wrong, where the run should stop"
            comparer.findings.add("wrong", f"with {name} one over its bound, {problem}")
        elif not gots:
            comparer.findings.add("agrees", f"with {name} one over its bound, the run stops")


def _check_wild(comparer: Comparer, feeds: Feeds, heading: str) -> None:
    """Inputs outside the model's domain still test the values that they leave finite."""
    outputs = comparer.reference(feeds)
    is_vacuous = any(comparison.vacuous for comparison in compare_all(outputs, outputs))
    if is_vacuous or comparer.original is comparer.rewritten:
        born = nonfinite.birth(comparer.original, feeds, outputs)
        comparer.findings.add("note", f"the inputs are positive, because with signed ones {born}")
    else:
        _check(comparer, feeds, heading, in_tvm=False)
