"""Mistakes in a user's expression that can be told when its file is loaded, without a model."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Container, Mapping
from typing import Any

from onnx_rewrite.base import limits, text
from onnx_rewrite.engine import vocabulary
from onnx_rewrite.engine.yamlfile import Text
from onnx_rewrite.graph import dtypes, schema
from onnx_rewrite.graph.protos import AttributeProto

_LIBRARIES = frozenset({"np", "numpy", "math", "torch", "F", "tf", "os", "sys"})
_DTYPE_OPERANDS = ("to", "dtype", "like")
_DTYPE_ALIASES = {"float": "float32", "double": "float64", "half": "float16", "long": "int64"}


def check_size(tree: ast.AST, source: Text) -> None:
    """Without recursion, so that whatever walks the tree afterwards may recurse."""
    todo = [(tree, 0)]
    while todo:
        node, depth = todo.pop()
        if depth > 3 * limits.RULE_FILE_DEPTH:
            raise source.error(f"nested deeper than the limit of {limits.RULE_FILE_DEPTH}")
        if isinstance(node, ast.Constant) and isinstance(node.value, int) and node.value >> 256:
            raise source.error("a number is too large", node.lineno - 1)
        todo += [(child, depth + 1) for child in ast.iter_child_nodes(node)]


def check_op(kind: str, keywords: list[str | None], source: Text, call: ast.Call) -> None:
    """Refuse a standard op that does not exist, or an operand that no version of it has."""
    domain, _, op = kind.rpartition(".")
    if source.is_built_in or domain not in schema.newest_opsets():
        return  # ours may name what only a newer onnx has
    if (version := schema.newest(domain, op)) is None:
        near = text.suggest(op, schema.standard_ops())
        raise source.error(f"unknown op {kind!r}{near}", call.lineno - 1)
    for name in filter(None, keywords):
        if name not in (known := schema.operand_names(domain, op)):
            near = text.suggest(name, sorted(known))
            raise source.error(f"{kind} has no operand {name!r}{near}", call.lineno - 1)
    most = 0
    while version is not None:
        most, version = max(most, version.max_inputs), schema.find(domain, op, version.version - 1)
    if sum(not isinstance(argument, ast.Starred) for argument in call.args) > most:
        problem = f"{kind} takes at most {text.plural(most, 'input')}; give attributes by name"
        raise source.error(problem, call.lineno - 1)


def check_new_node(kind: str, call: ast.Call, source: Text, bound: Container[str]) -> None:
    """What only holds for an op that a replacement makes."""
    domain, _, op = kind.rpartition(".")
    formal = schema.newest(domain, op) if domain in schema.newest_opsets() else None
    problem = ""
    if formal is None and isinstance(call.func, ast.Attribute):
        owner = domain.partition(".")[0]
        if owner in _LIBRARIES or owner in bound:
            problem = (
                f"{kind} is not available: a rule has ONNX's ops and the functions of the manual, "
                f'not Python; for a custom op of that name, write op("{kind}")'
            )
    elif formal is not None:
        problem = _operand_problem(formal, call)
    if problem:
        raise source.error(problem, call.lineno - 1)
    for word in call.keywords if formal else ():
        if word.arg in _DTYPE_OPERANDS:
            _check_dtype(word.value, source)


def _operand_problem(formal: schema.Schema, call: ast.Call) -> str:
    for word in call.keywords:
        kind = formal.attribute_types.get(word.arg or "")
        if isinstance(word.value, ast.Constant) and word.value.value is not None and kind:
            takes_text = kind in (AttributeProto.STRING, AttributeProto.STRINGS)
            if isinstance(word.value.value, str) != takes_text and word.arg not in _DTYPE_OPERANDS:
                return f"{word.arg} of {formal.op} takes {'text' if takes_text else 'no text'}"
    if is_spread(call):
        return ""
    given = {*formal.inputs[: len(call.args)], *(word.arg for word in call.keywords)}
    needed = [*(formal.inputs[i] for i in formal.required), *formal.required_attributes]
    missing = [name for name in needed if name not in given]
    return f"{formal.op} needs its operand {missing[0]!r}" if missing else ""


def is_spread(call: ast.Call) -> bool:
    return ast.Starred in map(type, call.args) or any(word.arg is None for word in call.keywords)


def check_call(name: str, functions: Mapping[str, Any], call: ast.Call, source: Text) -> None:
    """Refuse arguments that a function of the vocabulary does not take."""
    if is_spread(call):
        return
    builder = [None] * (name not in functions)
    try:
        signature = inspect.signature(functions.get(name) or vocabulary.BUILDING[name])
        bound = signature.bind(*builder, *call.args, **{str(w.arg): w.value for w in call.keywords})
    except TypeError as error:
        raise source.error(f"wrong arguments for {name}: {error}", call.lineno - 1) from None
    except ValueError:  # a built-in that does not tell
        return
    for operand in _DTYPE_OPERANDS:
        _check_dtype(bound.arguments.get(operand), source)


def check_comparison(node: ast.Compare, source: Text) -> None:
    """`dtype(x) == "float"` would be false for every model, without a word."""
    sides = [node.left, *node.comparators]
    calls = (side.func for side in sides if isinstance(side, ast.Call))
    if any(isinstance(name, ast.Name) and name.id == "dtype" for name in calls):
        for side in sides:
            for item in side.elts if isinstance(side, ast.List | ast.Tuple) else [side]:
                if not isinstance(node.ops[0], ast.In | ast.NotIn) or item is not node.left:
                    _check_dtype(item, source)


def _check_dtype(node: ast.expr | None, source: Text) -> None:
    name = node.value if isinstance(node, ast.Constant) else None
    if node and isinstance(name, str) and name not in (*dtypes.CODES, "seq", "optional"):
        near = text.suggest(_DTYPE_ALIASES.get(name.lower(), name), dtypes.CODES)
        raise source.error(f"unknown dtype {name!r}{near}", node.lineno - 1)
