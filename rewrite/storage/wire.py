"""Find big tensors in protobuf's wire format, so that their bytes never pass through a parser.

Reading swaps each payload for a short token and notes where it was. Writing does the reverse.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from onnx_rewrite.base import limits
from onnx_rewrite.graph.unknown_fields import varint

# The fields that lead from a model to its tensors: message -> field number -> message.
_PATHS = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
}
DATA_TYPE, FLOAT_DATA, RAW_DATA, DOUBLE_DATA = 2, 4, 9, 10
_LISTS = (7, 8, 9)  # of an attribute: floats, ints and strings, a field for each item
_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_BLOCK = 1 << 16

Read = Callable[[int, int], bytes]


class WireError(Exception):
    """The bytes are not a protobuf message, or stop in the middle of one."""


class NestingError(WireError):
    """The message may be whole, but is past our limit."""


class Field(NamedTuple):
    number: int
    is_delimited: bool
    start: int  # of its tag
    content: int  # where a delimited field's payload starts; the value of a varint
    end: int


class Span(NamedTuple):
    """Bytes of the source that are kept as they are."""

    start: int
    nbytes: int


def header(number: int, length: int) -> bytes:
    return varint(number << 3 | _DELIMITED) + varint(length)


def fields(read: Read, start: int, end: int, least: int = 0) -> Iterator[Field]:
    """The fields of the message at start:end that take at least `least` bytes."""
    block, base, at = b"", start, start
    while at < end:
        if at + 20 > base + len(block) < end:
            block, base = read(at, min(_BLOCK, end - at)), at
        tag, i = _varint_at(block, at - base)
        kind, content = tag & 7, 0
        if kind in (_VARINT, _DELIMITED):
            content, i = _varint_at(block, i)
            stop = base + i
            if kind == _DELIMITED:
                content, stop = stop, stop + content
        elif kind in _FIXED_WIDTHS:
            stop = base + i + _FIXED_WIDTHS[kind]
        else:
            raise WireError(f"no field can start at byte {at:,}")
        if stop > end or tag < 8:
            raise WireError(f"the field at byte {at:,} does not end within its message")
        if stop - at >= least:
            yield Field(tag >> 3, kind == _DELIMITED, at, content, stop)
        at = stop


def _varint_at(block: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while at < len(block) and shift < 70:
        byte = block[at]
        number, shift, at = number | (byte & 0x7F) << shift, shift + 7, at + 1
        if byte < 0x80:
            return number, at
    raise WireError("a number is cut short")


def length(pieces: list[Any]) -> int:
    return sum(len(piece) if isinstance(piece, bytes) else piece.nbytes for piece in pieces)


def splice(
    read: Read,
    size: int,
    least: int,
    wanted: Callable[[Field], bool],
    edit_tensor: Callable[[int, int], list[Any] | None],
) -> list[Any]:
    """A model as pieces (bytes, spans, whatever `edit_tensor` gives), with some tensors edited.

    Only fields of `least` bytes for which `wanted` holds are entered.
    """

    def edit(kind: str, start: int, end: int, depth: int) -> list[Any] | None:
        if kind == "tensor":
            return edit_tensor(start, end)
        if kind == "graph" and depth > 3 * limits.NESTING + 1:
            raise NestingError(f"subgraphs are nested deeper than the limit of {limits.NESTING}")
        pieces: list[Any] = []
        kept = start
        found = fields(read, start, end, 0 if kind == "attribute" else least)
        if kind == "attribute":  # a tree ensemble has millions of items, and no tensor among them
            found = itertools.takewhile(lambda field: field.number not in _LISTS, found)
        for field in found:
            inner = _PATHS[kind].get(field.number) if field.is_delimited else None
            edited = (
                edit(inner, field.content, field.end, depth + 1)
                if inner and wanted(field)
                else None
            )
            if edited is not None:
                pieces += [
                    Span(kept, field.start - kept),
                    header(field.number, length(edited)),
                    *edited,
                ]
                kept = field.end
        return [*pieces, Span(kept, end - kept)] if pieces else None

    return edit("model", 0, size, 0) or [Span(0, size)]


def with_raw_data(start: int, end: int, field: Field, payload: Any) -> list[Any]:
    """The tensor at start:end, with `payload` as its raw data in place of `field`."""
    before, after = Span(start, field.start - start), Span(field.end, end - field.end)
    return [before, header(RAW_DATA, length([payload])), payload, after]
