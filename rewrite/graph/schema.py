"""What the installed onnx says about each op, in the form that we look it up."""

from __future__ import annotations

from functools import cache
from typing import Any

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.protos import AttributeProto, registry

RANDOM_OPS = frozenset({
    "Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform",
    "RandomUniformLike",
})  # fmt: skip
SOFTMAX_OPS = frozenset({"Softmax", "LogSoftmax", "Hardmax"})  # these flatten before opset 13
COMMUTATIVE_OPS = frozenset({
    "Add", "Mul", "And", "Or", "Xor", "Equal", "Min", "Max", "Sum", "Mean",
    "BitwiseAnd", "BitwiseOr", "BitwiseXor",
})  # fmt: skip

# An operand that was renamed, perhaps as it turned from an attribute into an input.
_OLD_NAMES = {
    ("Pad", "constant_value"): "value",
    ("TopK", "K"): "k",
    ("BatchNormalization", "input_mean"): "mean",
    ("BatchNormalization", "input_var"): "var",
}


class Schema:
    """One version of an op."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.op: str = raw.name
        self.version: int = raw.since_version
        self.deprecated: bool = raw.deprecated
        self.inputs: list[str] = [formal.name for formal in raw.inputs]
        self.input_types: list[str] = [formal.type_str for formal in raw.inputs]
        self.output_types: list[str] = [formal.type_str for formal in raw.outputs]
        self.required = [i for i, formal in enumerate(raw.inputs) if formal.option.name == "Single"]
        self.min_inputs: int = raw.min_input
        self.max_inputs: int = raw.max_input
        self.max_outputs: int = raw.max_output
        self.allowed = {
            constraint.type_param_str: frozenset(
                map(dtypes.from_schema, constraint.allowed_type_strs)
            )
            for constraint in raw.type_constraints
        }
        attributes = raw.attributes
        self.attribute_types = {name: int(a.type.value) for name, a in attributes.items()}
        self.required_attributes = sorted(name for name, a in attributes.items() if a.required)
        self.defaults: dict[str, Any] = {}
        for name, attribute in attributes.items():
            default = AttributeProto.FromString(attribute._default_value)
            if default.type in PLAIN_ATTRIBUTES:
                self.defaults[name] = PLAIN_ATTRIBUTES[default.type](default)

    def own_name(self, name: str) -> str | None:
        """What this version calls an attribute or input; None if it has none such."""
        for candidate in (name, _OLD_NAMES.get((self.op, name))):
            if candidate in self.attribute_types or candidate in self.inputs:
                return candidate
        return None

    def current_name(self, name: str) -> str:
        renamed = (new for (op, new), old in _OLD_NAMES.items() if (op, old) == (self.op, name))
        return next(renamed, name)

    def input_type(self, index: int) -> str:
        return self.input_types[min(index, len(self.input_types) - 1)]

    def dtypes_of(self, type_name: str) -> frozenset[str]:
        return self.allowed.get(type_name) or frozenset({dtypes.from_schema(type_name)})


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


PLAIN_ATTRIBUTES: dict[int, Any] = {
    AttributeProto.INT: lambda a: a.i,
    AttributeProto.FLOAT: lambda a: a.f,
    AttributeProto.STRING: lambda a: _text(a.s),
    AttributeProto.INTS: lambda a: list(a.ints),
    AttributeProto.FLOATS: lambda a: list(a.floats),
    AttributeProto.STRINGS: lambda a: [_text(s) for s in a.strings],
}


@cache
def find(domain: str, op: str, opset: int) -> Schema | None:
    """The version of the op that a model of this opset means."""
    try:
        raw = registry.get_schema(op, opset, domain)
    except (registry.SchemaError, TypeError):
        return None
    return Schema(raw) if raw.since_version == opset else find(domain, op, raw.since_version)


@cache
def newest_opsets() -> dict[str, int]:
    """For each standard domain, the newest opset that the installed onnx knows."""
    return {domain: last for domain, (_, last) in registry.schema_version_map().items()}


def newest(domain: str, op: str) -> Schema | None:
    return find(domain, op, newest_opsets().get(domain, 1))


def standard_ops() -> list[str]:
    return sorted({raw.name for raw in registry.get_all_schemas() if not raw.domain})


def ir_version_for(opset: int) -> int:
    """The oldest IR version that a model of this opset, with our initializers, can state."""
    first_opsets = {5: 10, 6: 11, 7: 12, 8: 15, 9: 19, 10: 21, 11: 23, 12: 24, 13: 25, 14: 28}
    return max((ir for ir, first in first_opsets.items() if opset >= first), default=4)


@cache
def operand_names(domain: str, op: str) -> frozenset[str]:
    """The attributes and inputs of all versions of an op."""
    names: set[str] = set()
    version = newest(domain, op)
    while version is not None:
        names.update(version.inputs, version.attribute_types)
        version = find(domain, op, version.version - 1)
    return frozenset(names)
