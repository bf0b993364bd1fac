"""Say which nodes an importer would still get wrong, why, and what to do."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

from onnx_rewrite.base.records import Blocker
from onnx_rewrite.engine.legality import CORNERS, Defect
from onnx_rewrite.graph import dims, dtypes, interface, schema
from onnx_rewrite.graph.model import Model, Node, Value
from onnx_rewrite.graph.tensor import Tensor
from onnx_rewrite.targets import dim_names
from onnx_rewrite.targets.erasure import erased
from onnx_rewrite.targets.target import Targets

_FRAME = re.compile(r'File "([^"]+)", line (\d+)|^(\S+\.py)\((\d+)\)', re.MULTILINE)
# With an upper bound on its dynamic dims, each of these is unrolled or padded.
TAKE_BOUNDS = frozenset({
    "GRU", "LSTM", "Loop", "NonMaxSuppression", "RNN", "Scan", "TopK",
    "com.microsoft.DynamicQuantizeLSTM",
})  # fmt: skip
NOTED = "nonfinite"  # the kind of corner that is told of, and blocks nothing
PIN_HINT = "pin the dynamic dims with"
_AT_ANY_SIZE = frozenset({*schema.RANDOM_OPS, "CastMap", "DictVectorizer", "Dropout", "ZipMap"})


def find(
    model: Model,
    targets: Targets,
    judged: Mapping[Node, list[Defect]],
    refusals: Mapping[Node, str],
) -> list[Blocker]:
    """`judged` has the defects that are already known, and `refusals` why rules declined. The types
    must be up to date."""
    found = list(_of_model(model, targets)) if targets else []
    for node in model.graph.walk() if targets else ():
        defects = judged[node] if node in judged else targets.defects(node)
        corners = [each for each in targets.corners(node) if each.kind != NOTED]
        if corners := targets.fusion_defects(node) + corners:
            refusing = {defect.importer for defect in defects}
            defects = [*defects, *(each for each in corners if each.importer not in refusing)]
        for reason in dict.fromkeys(defect.reason for defect in defects):
            alike = [defect for defect in defects if defect.reason == reason]
            hint = _hint(node, alike[0], targets)
            if node in refusals and alike[0].kind in ("foreign", "missing", "attribute"):
                reason = f"{reason}, and {refusals[node]}"
            origin = node.origin or node
            importers = tuple(defect.importer for defect in alike)
            found.append(Blocker(node.label, node.kind, reason, hint, importers, location(origin)))
    blocked = {importer for blocker in found for importer in blocker.importers}
    if fit := next((t.importer for t in targets if t.importer not in blocked), None):
        way_out = f"; {fit.capitalize()} takes the model, with --target {fit}"
        return [replace(blocker, hint=blocker.hint + way_out) for blocker in found]
    return found


def _of_model(model: Model, targets: Targets) -> Iterator[Blocker]:
    everyone = tuple(target.importer for target in targets)
    newest = schema.newest_opsets()[""]
    if model.opset > newest:
        reason = f"opset {model.opset} is newer than the installed onnx knows ({newest})"
        hint = "rewrite the model where a newer onnx is installed, and bring the output over"
        yield Blocker("(model)", "opset", reason, hint, everyone)
    for value in model.graph.inputs:
        if value.default is not None:
            continue
        refusing = tuple(t.importer for t in targets if value.dtype not in t.data.dtypes)
        if refusing:
            kind = (
                f"{value.dtype} tensors" if value.dtype in dtypes.CODES else "anything but tensors"
            )
            hint = "export the model with inputs of a plain numeric type"
            yield Blocker(value.name, "input", f"the importer cannot be fed {kind}", hint, refusing)
        elif value.shape is None:
            hint = f"give its shape with --shape {value.name}=..."
            yield Blocker(value.name, "input", "its rank is not declared", hint, everyone)
        elif any(isinstance(dim, int) and dim >= dims.ENDLESS for dim in value.shape):
            reason = 'a dim reaches 2^31 - 1, which TVM and these rules take for "to the end"'
            yield Blocker(value.name, "input", reason, "feed it in smaller parts", everyone)
    for value, axis, problem, by_all in dim_names.misread(model):
        if refusing := everyone if by_all else tuple(targets.symbolic_importers):
            hint = "pin it with --shape, or let the rule name-dims rename it"
            yield Blocker(value.name, "input", f"dim {axis} {problem}", hint, refusing)
    yield from _of_weights(model, targets)
    for value in model.graph.outputs:
        declared = dtypes.NAMES.get(value.info.type.tensor_type.elem_type) if value.info else None
        if declared and value.dtype in dtypes.CODES and value.dtype != declared:
            reason = f"it is declared as {declared}, but the graph gives {value.dtype}"
            hint = "export the model again, or end it with a Cast"
            yield Blocker(value.name, "output", reason, hint, everyone)


def _of_weights(model: Model, targets: Targets) -> Iterator[Blocker]:
    everyone = tuple(target.importer for target in targets)
    for value in (value for graph in model.graph.graphs() for value in graph.initializers):
        if value.const and value.const.sparse is not None:
            hint = "let the rule densify-weights store it densely"
            yield Blocker(value.name, "weight", "the importer skips sparse weights", hint, everyone)
        elif value.uses and not value.is_output:
            continue  # the nodes that read it are judged
        elif refusing := tuple(t.importer for t in targets if value.dtype not in t.data.dtypes):
            reason = f"the importer loads every weight, and does not support {value.dtype}"
            hint = "let the rule remove-dead-code remove it, or export the model without it"
            yield Blocker(value.name, "weight", reason, hint, refusing)


def _hint(node: Node, defect: Defect, targets: Targets) -> str:
    if defect.kind == "invalid":
        return "check the shapes given to the model, or export it again"
    if defect.kind in CORNERS:
        way_out = ", or add fast-math to them to give that up" * (defect.kind == "rounding")
        return f"rewrite it with all of the default rules{way_out}"
    if defect.kind == "foreign" and not any(value.used for value in node.outputs):
        return "nothing reads it, so if it has no side effect, pass --rules default,prune"
    if defect.kind == "foreign" and not (node.kind in TAKE_BOUNDS and _has_dynamic_length(node)):
        return (
            f"say what it computes in a rule file for --rules: {rule_sketch(node)}; "
            f"or, if your TVM has it, pass --allow {node.kind}"
        )
    model, values = node.graph.model, [*node.operands, *node.outputs]
    special = next((t.data.hints[node.kind] for t in targets if node.kind in t.data.hints), "")
    if not special and any(value.dtype == "string" for value in node.outputs):
        return (
            "TVM has no strings: for a classifier's label, pass --rules default,tensor-outputs; "
            "otherwise cut the model before it with --outputs"
        )
    is_computed = defect.kind == "const" and node.operand(defect.operand).sym is None
    if is_computed and not (node.kind == "TopK" and not node.x.static):
        return f"export the model with {node.operand(defect.operand).name!r} as a constant"
    has_shapes = any(erased(value) or value.sym is not None for value in values)
    if has_shapes or node.subgraphs or is_computed:
        values += model.graph.inputs
    has_strings = any(value.dtype == "string" for value in values)
    at_any_size = (
        node.op in _AT_ANY_SIZE or has_strings or (node.domain and defect.kind == "attribute")
    )
    if not at_any_size and (pins := pin_flags(model, values)):
        bounds = " ".join(map(bound_flag, _bounded_names(node, values)))
        ways = f"{pins}; or keep them dynamic up to a bound, with {bounds}" if bounds else pins
        return f"{PIN_HINT} {ways}" + (f"; {special}" if special else "")
    return special or "cut the model before it with --outputs, or replace it by a rule of your own"


def _has_dynamic_length(node: Node) -> bool:
    return any(not dims.is_static((value.shape or ())[:1]) for value in node.operands[:1])


def _dim_names(model: Model, values: list[Value]) -> Iterator[tuple[Value, list[str]]]:
    """For each input, the names of its dims that decide those of the values; empty if unnamed.

    They are for the model as it came, which knows none of the names that we gave its dims.
    """
    wanted = {atom for value in values for dim in value.shape or () for atom in dims.symbols(dim)}
    given = {info.name for info in model.proto.graph.input}
    for value in (value for value in model.graph.inputs if value.name in given):
        named = zip(interface.declared_names(value), value.shape or (), strict=False)
        deciding = (name for name, dim in named if not wanted.isdisjoint(dims.symbols(dim)))
        yield value, [model.first_dim_names.get(name, name) for name in deciding]


def pin_flags(model: Model, values: list[Value]) -> str:
    """The flags that would make these values' dims static, as far as the inputs decide them."""
    flags: dict[str, None] = {}
    for value, names in _dim_names(model, values):
        if all(names):
            flags |= dict.fromkeys(f"--dim {shlex.quote(f'{name}=N')}" for name in names)
        else:
            shape = ",".join(str(dim) if isinstance(dim, int) else "N" for dim in value.dims)
            flags[f"--shape {shlex.quote(f'{value.name}={shape}')}"] = None
    return " ".join(flags)


def _bounded_names(node: Node, values: list[Value]) -> list[str]:
    if node.kind not in TAKE_BOUNDS:
        return []
    names = [name for _, each in _dim_names(node.graph.model, values) for name in each]
    return list(dict.fromkeys(names)) if all(names) else []


def bound_flag(name: str) -> str:
    return f"--dim {shlex.quote(f'{name}<=N')}"


def rule_sketch(node: Node) -> str:
    inputs = ["x"] if len(node.inputs) == 1 else [f"x{i}" for i in range(len(node.inputs))]
    words = [
        f"{name}={name}" for name, content in node.attrs.items() if not isinstance(content, Tensor)
    ]
    words += ["**rest"] * (len(words) < len(node.attrs))
    is_dotted = "." in node.kind and all(part.isidentifier() for part in node.kind.split("."))
    op = node.kind if is_dotted else f"op({node.kind!r})"
    match = f"{op}({', '.join(inputs + words)})"
    return (
        f'- {{name: convert-{node.op.lower()}, match: "{match}", replace: "...", exactness: exact}}'
    )


def location(node: Node) -> str:
    """The line of the user's own code that the exporter made the node from."""
    if node.proto is None:
        return ""
    traces = [entry.value for entry in node.proto.metadata_props if "stack_trace" in entry.key]
    found = _FRAME.findall("\n".join([*traces, node.proto.doc_string]))
    frames = [f"{a or c}:{b or d}" for a, b, c, d in found]
    if found and found[0][0]:  # a Python traceback has the innermost frame last
        frames.reverse()
    own = (frame for frame in frames if not re.search(r"[/\\]torch[/\\]", frame))
    return next(own, frames[0] if frames else "")
