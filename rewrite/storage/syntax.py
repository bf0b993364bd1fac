"""Models in ONNX's text syntax."""

from __future__ import annotations

import itertools
import re

from onnx_rewrite.base import limits, text
from onnx_rewrite.base.errors import ModelError
from onnx_rewrite.graph.protos import ModelProto
from onnx_rewrite.graph.reader import read_model
from onnx_rewrite.graph.writer import write_model

SUFFIXES = (".onnxtxt", ".onnxtext")
_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*"?|#[^\n]*|=>|[(){}<>]', re.DOTALL)
_STEPS = dict.fromkeys("({<", 1) | dict.fromkeys(")}>", -1)


def parse_text(data: bytes, name: str) -> ModelProto:
    from google.protobuf.message import DecodeError
    from onnx import parser

    try:
        source = text.decode(data)
        depths = itertools.accumulate(_STEPS.get(word, 0) for word in _BRACKETS.findall(source))
        if max(depths, default=0) > 2 * limits.NESTING + 8:  # the parser would overflow its stack
            raise ModelError(f"{name} is nested deeper than the limit of {limits.NESTING}")
        return parser.parse_model(source)
    except (parser.ParseError, DecodeError, ValueError, RuntimeError, IndexError) as error:
        cause = error.args[0] if error.args and isinstance(error.args[0], bytes) else None
        words = " ".join((cause.decode(errors="replace") if cause else str(error)).split())
        shown = words if len(words) < 300 else f"{words[:180]} ... {words[-100:]}"
        raise ModelError(f"{name} is not in ONNX's text syntax: {shown}") from None


def exact_text(proto: ModelProto) -> str | None:
    """The model as text, or None if that would not read back as the same model."""
    from onnx import printer

    printed = printer.to_text(proto) + "\n"
    try:
        back = parse_text(printed.encode(), "the text")
        return printed if _normal(back) == _normal(proto) else None
    except ModelError:
        return None


def _normal(proto: ModelProto) -> bytes:
    return bytes(write_model(read_model(proto)).SerializeToString(deterministic=True))


def comments(source: str) -> str:
    """The comments of a text, a line each. The printer cannot keep them in their places."""
    return "".join(f"{word}\n" for word in _BRACKETS.findall(source) if word.startswith("#"))
