"""What Relay fuses, as far as it then fails on dynamic dims or does not finish compiling."""

from __future__ import annotations

from onnx_rewrite.graph import flow
from onnx_rewrite.graph.infer.tensors import BROADCASTING
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.targets import arithmetic
from onnx_rewrite.targets.erasure import erased
from onnx_rewrite.targets.groups import MOST_FUSED, POINTWISE, RELAY, Pattern, ops_of
from onnx_rewrite.targets.relax.symbolic import symbolic

INLINED_DTYPES = ("float32", "float64", "int32", "int64", "bool")
_ELEMENTWISE = ops_of(Pattern.ELEMENTWISE)

# The importer ends these with elementwise ops on the operands from this place on.
_WITH_EPILOGUE = {
    "Conv": 2, "ConvTranspose": 2, "Gemm": 2, "BatchNormalization": 1, "InstanceNormalization": 1,
    "LayerNormalization": 1,
}  # fmt: skip
# Those that Relay can size inside a group, and those that it never fuses with a dynamic reader.
_SIZED = frozenset({
    "Add", "And", "Cast", "Ceil", "Concat", "Div", "Equal", "Exp", "Floor", "Gather", "Greater",
    "GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Log", "Max", "Min", "Mul", "Neg", "Not",
    "Or", "Relu", "Reshape", "Sigmoid", "Slice", "Sqrt", "Squeeze", "Sub", "Tanh", "Transpose",
    "Unsqueeze", "Where",
})  # fmt: skip
_STORED = frozenset({"ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "Shape"})
_RESHAPING = ("Flatten", "Reshape")
_ENDING = frozenset({"Conv", "Gemm", "LayerNormalization", "MatMul"})

# Relay writes a fused group as one expression, and its simplifier reads an operand about so many
# times (the last number is for all later operands). Nested, these multiply. Fitted to chains of
# such ops: 8,000 readings take a second, and 47,000 take seven.
_READINGS = {
    "Where": (16, 2), "Max": (3,), "Min": (3,), "Relu": (3,),
    **dict.fromkeys(("Clip", "Celu", "Elu", "HardSigmoid", "HardSwish", "Selu"), (9,)),
    **dict.fromkeys(("LeakyRelu", "PRelu", "Round", "Shrink", "Sign"), (20,)),
    **dict.fromkeys(("Gather", "GatherElements"), (1, 20)),
}  # fmt: skip
_INTEGER_READINGS = {"Div": (2,), "Mod": (4,)}
_MOST_READINGS = 4000
_FEW_READINGS = 20  # as of one op on stored values, which storing would hardly lessen
_ORDERING = frozenset({"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Sign"})
# The simplifier settles these by the bounds of their integer operands.
_BY_BOUNDS = _ORDERING | {
    "Abs", "Clip", "Div", "Equal", "Gather", "GatherElements", "Max", "Min", "Mod", "Relu",
}  # fmt: skip
FUSING_OPS = frozenset({
    *BROADCASTING.split(), *_READINGS, *_WITH_EPILOGUE, *_BY_BOUNDS, "ArgMax", "ArgMin", "Concat",
    "Cast", "Flatten", "GatherND", "Pad", "Reshape", "Resize", "Slice", "Split", "Tile",
})  # fmt: skip


def fuses_scalar(value: Value) -> bool:
    """Whether a reader of this value may end up in a group that takes a scalar from outside."""
    return any(map(_is_loaded_scalar, RELAY.upstream(value, lambda item: item.static)))


def _is_loaded_scalar(value: Value) -> bool:
    """A constant with one reader alone is written into the code."""
    is_written = value.const is not None and len(value.uses) < 2 and value.dtype in INLINED_DTYPES
    return not value.shape and not is_written


def fuses_unsized_op(value: Value) -> bool:
    """Whether a static value may bring an op into its reader's group that has no shape function.

    The VM sizes a dynamic group's result by those of all its ops, also of the static ones.
    """
    computed = RELAY.upstream(value, lambda item: item.const is None and not _is_dynamic(item))
    return any(_lacks_shape_function(item.producer) for item in computed if item.producer)


def _lacks_shape_function(node: Node) -> bool:
    if node.kind == "Add" and node.x is node.input(1):  # it becomes a product with a scalar
        return node.y.dtype not in INLINED_DTYPES
    return node.kind not in _SIZED and node.kind not in _STORED


def broadcasts_erased_dim(node: Node) -> bool:
    """Whether a dim of 1 is stretched that Relay holds for dynamic. It then reads past that dim
    where the operand is computed in the same group."""
    return any(
        size == 1 and wanted != 1 and not _is_reduced(value, ~back)
        for value in node.operands
        if "relay" in erased(value) and value.shape and node.y.shape
        for back, (size, wanted) in enumerate(
            zip(value.shape[::-1], node.y.shape[::-1], strict=False)
        )
    )


def _is_reduced(value: Value, axis: int) -> bool:
    """Whether this dim of 1 is one that a reduction kept, which Relay knows whatever its input."""
    while (node := value.producer) and node.kind in POINTWISE:
        computed = [operand for operand in node.operands if operand.const is None]
        if len(computed) != 1 or computed[0].shape != value.shape:
            return False
        value = computed[0]
    reduction = value.made_by("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")
    if reduction is None or len(reduction.x.shape or ()) != value.rank:
        return False
    return reduction.x.dims[axis] != 1


def _is_dynamic(value: Value) -> bool:
    return not value.static or bool(erased(value))


def meets_dynamic_dims(value: Value) -> bool:
    """Whether a reader of this value is dynamic, or may be fused with an op that is."""
    return any(_is_dynamic(node.y) for node in RELAY.downstream(value))


def _has_fusable_readers(value: Value) -> bool:
    """Ops fuse up to where their paths meet again, so not if one path soon ends its group."""
    if any(node.kind not in RELAY.fusable for node in value.uses):
        return False
    reshapes = (node for node in value.uses if node.kind == "Reshape")
    return len(value.uses) < 2 or not any(
        user.kind in _ENDING for node in reshapes for user in node.y.uses
    )


def fuses_reshape(value: Value) -> bool:
    """Whether a reader may be fused with a Reshape, which gives its dynamic dims new variables.

    Only the group's output binds those, so no op in the group may compute with them.
    """
    fused = RELAY.upstream(
        value,
        lambda item: RELAY.inlined(item) and _is_dynamic(item) and _has_fusable_readers(item),
        lambda node: node.kind not in _RESHAPING,
    )
    reshapes = filter(None, (item.made_by(*_RESHAPING) for item in fused))
    return any(all(operand.const for operand in node.operands[1:]) for node in reshapes)


def _may_fuse(value: Value) -> bool:
    """With its readers. If one of them takes no part, the value is stored for all."""
    return not value.is_output and not symbolic(value) and _has_fusable_readers(value)


def _readings(node: Node) -> tuple[int, ...]:
    is_index = node.kind in _INTEGER_READINGS and node.y.dtype in arithmetic.INDEX_DTYPES
    return (_INTEGER_READINGS if is_index else _READINGS).get(node.kind, (1,))


def _brought(value: Value, depth: int) -> int:
    """How many readings of stored values it brings into the expression of a reader."""
    if not (node := RELAY.inlined(value)) or depth == 0:
        return 1
    memo, key = value.graph.model.memo, ("readings", value)
    if key not in memo:
        memo[key] = sum(_shares(node, depth - 1).values()) or 1 if _may_fuse(value) else 1
    return int(memo[key])


def _shares(node: Node, depth: int) -> dict[Value, int]:
    """The readings in the node's expression, by operand."""
    factors = _readings(node)
    shares: dict[Value, int] = {}
    for index, value in enumerate(node.inputs):
        if value is not None and value.const is None:
            factor = factors[index] if index < len(factors) else factors[-1]
            shares[value] = shares.get(value, 0) + factor * _brought(value, depth)
    return shares


def _too_deep(node: Node) -> list[Value]:
    """The operands to store, so that the simplifier finishes."""
    shares = _shares(node, MOST_FUSED)
    if sum(shares.values()) <= _MOST_READINGS:
        return []
    if _readings(node) == (1,) and sum(value.const is None for value in node.operands) < 2:
        return []
    heavy = (value for value, count in shares.items() if count * len(shares) > _MOST_READINGS)
    return [value for value in heavy if _brought(value, MOST_FUSED) > _FEW_READINGS]


def _is_computed(value: Value) -> bool:
    """By any op but the one that ends a group, as an importer makes fusable ops of most."""
    return value.const is None and bool(value.producer) and not value.made_by("ReduceSum")


def hazards(node: Node) -> list[Value]:
    """The operands that must not be fused with the node."""
    if node.kind == "Cast":
        return [node.x] if arithmetic.cuts_bounds(node, RELAY) else []
    if node.kind in ("ArgMax", "ArgMin"):  # the simplifier garbles the comparison
        is_dynamic = not node.x.static or erased(node.x)
        is_garbled = is_dynamic and node.x.dtype in ("int32", "int64") and _is_computed(node.x)
        return [node.x] if is_garbled else []
    if node.kind in _WITH_EPILOGUE:
        later = node.operands[_WITH_EPILOGUE[node.kind] :] if _is_dynamic(node.y) else []
        return [value for value in later if fuses_unsized_op(value) or fuses_scalar(value)]
    return _misjudged(node) + _too_deep(node) + _with_dynamic_dims(node)


def _misjudged(node: Node) -> list[Value]:
    """The integers about which the simplifier would draw false conclusions."""
    if node.kind not in _BY_BOUNDS:
        return []
    scaled = arithmetic.scaled_sides(node, RELAY) if node.kind in _ORDERING else []
    return scaled + [v for v in node.operands if arithmetic.has_false_bounds(v, RELAY)]


def _with_dynamic_dims(node: Node) -> list[Value]:
    operands = node.operands
    if node.kind in _ELEMENTWISE or (node.y.static and not any(map(erased, operands))):
        return []
    is_moved = node.kind not in POINTWISE and not node.kind.startswith(("Concat", "Gather"))
    data = list(dict.fromkeys(operands[: 1 if is_moved else None]))
    if is_moved and node.kind != "Slice" and not all(v.const for v in operands[1:]):
        return []  # an op with a computed shape is never fused
    static = [value for value in data if value.static]
    found = [value for value in static if fuses_scalar(value) or fuses_unsized_op(value)]
    dynamic = [value for value in data if value not in static or erased(value)]
    if len(dynamic) > 1 or node.kind not in POINTWISE:
        found += (value for value in dynamic if fuses_reshape(value))
    fill = node.optional(2) if node.kind == "Pad" else None
    if fill and fill.const and fill.dtype in INLINED_DTYPES and fuses_scalar(fill):
        found.append(fill)
    if node.kind == "GatherND" and _is_computed(node.x):
        found.append(node.x)  # its shape function does not compile together with another
    return found


def risky_rows(loop: Node) -> list[int]:
    """The results of a Loop's body that bring a scalar into the group that appends them to a
    scan output, whose length is dynamic."""
    results = list(enumerate(loop.attrs["body"].outputs))[len(loop.inputs) - 1 :]
    return [index for index, value in results if value.shape and fuses_scalar(value)]


def has_barrier(value: Value) -> bool:
    """Whether only Slices that end where the data says read it. Relay fuses nothing with those."""
    return all(
        (node.kind == "Unsqueeze" and not value.shape and has_barrier(node.y))
        or (node.kind == "Slice" and len(node.inputs) > 2 and node.input(2).symbolic() is None)
        for node in value.uses
    )


def stays_static(value: Value) -> bool:
    later = (made for node in flow.dependents(value) for made in node.outputs)
    return not _is_dynamic(value) and not any(map(_is_dynamic, later))


def needs_int32_dims(value: Value) -> bool:
    """Whether its dims may end up beside dynamic ones, or give an ArgMax the type of its indices.
    A Reshape makes all its dims anew."""
    return any(
        node.kind in ("ArgMax", "ArgMin") or any(map(_is_dynamic, node.outputs))
        for node in flow.dependents(value, lambda node: node.kind not in ("Reshape", "Shape"))
    )
