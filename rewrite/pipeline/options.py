"""What the user asks of a rewrite, checked and normalised. Imports nothing heavy."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx_rewrite.base.errors import UsageError

_BETWEEN_DIMS = re.compile(r"\s*[,*\u00d7]\s*|(?<=[\d?])\s*[xX]\s*|\s+")
_AT_MOST = "<="
PinnedShape = tuple[int | None, ...]  # None leaves a dim as it is


@dataclass(frozen=True)
class Options:
    shapes: Mapping[str, PinnedShape] = field(default_factory=dict)
    dims: Mapping[str, int | str] = field(default_factory=dict)  # a size, or a bound as "<=N"
    rules: Any = "default"
    skip: Sequence[str] = ()
    target: str | os.PathLike[str] = "tvm"
    outputs: Sequence[str] = ()
    allow: Sequence[str] = ()
    append_softmax: bool | Sequence[str] = False
    external_data: str = "auto"
    data_dir: str | os.PathLike[str] | None = None
    pins_from: str = ""  # the settings file that gave shapes or dims, for messages

    @property
    def pins(self) -> dict[str, int]:
        return {name: size for name, size in self.dims.items() if isinstance(size, int)}

    @property
    def bounds(self) -> dict[str, int]:
        texts = ((name, size) for name, size in self.dims.items() if isinstance(size, str))
        return {name: int(text.removeprefix(_AT_MOST)) for name, text in texts}

    def as_json(self) -> dict[str, Any]:
        """What decides the result, for the trace."""
        rules = self.rules if isinstance(self.rules, list | tuple) else [self.rules]
        return {
            "rules": [os.fspath(r) if isinstance(r, str | os.PathLike) else r.name for r in rules],
            "skip": list(self.skip),
            "target": os.fspath(self.target),
            "shapes": {name: list(shape) for name, shape in self.shapes.items()},
            "dims": dict(self.dims),
            "outputs": list(self.outputs),
            "allow": list(self.allow),
            "append_softmax": self.append_softmax,
        }


def names(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """Names as a list, or as text with commas."""
    listed = [given] if isinstance(given, str) else given or ()
    return tuple(filter(None, (part.strip() for item in listed for part in item.split(","))))


def size(given: Any, what: str) -> int:
    try:
        if isinstance(given, bool):
            raise TypeError
        number = int(given) if isinstance(given, str) else operator.index(given)
    except (TypeError, ValueError):
        raise UsageError(f"{what}: {given!r} is not a whole number") from None
    if not 0 <= number < 2**63:
        raise UsageError(f"{what}: {number} is not a size")
    return number


def dim(given: Any, name: str) -> int | str:
    """A size, or a bound as "<=N"."""
    if not (isinstance(given, str) and given.strip().startswith(_AT_MOST)):
        return size(given, f"the dim {name!r}")
    bound = size(given.strip().removeprefix(_AT_MOST), f"the bound of the dim {name!r}")
    if not 0 < bound < 2**31 - 1:
        raise UsageError(f"the bound of the dim {name!r} must be from 1 to {2**31 - 2:,}")
    return f"{_AT_MOST}{bound}"


def shape(given: Any, name: str) -> PinnedShape:
    """From a sequence, or from text such as 1,3,224,224 or 1x3x224x224 or [1, 3, ?, ?]."""
    if isinstance(given, str):
        inner = given.strip().strip("[]()").strip().removesuffix(",")
        given = _BETWEEN_DIMS.split(inner) if inner else []
    if not isinstance(given, Iterable) or isinstance(given, Mapping | bytes):
        raise UsageError(f"the shape of {name!r} must be a list of dims, not {given!r}")
    return tuple(
        None
        if dim is None or dim in (-1, "-1", "?", "None")
        else size(dim, f"the shape of {name!r}")
        for dim in given
    )


def parse_shape(argument: str) -> tuple[str, PinnedShape]:
    """`x=1,3` or `x:1x3`. The name may hold colons itself, as `input:0` does."""
    name, separator, dims = argument.rpartition("=" if "=" in argument else ":")
    if not separator or not name.strip():
        raise UsageError(f"--shape takes INPUT=1,3,224,224, not {argument!r}")
    return name.strip(), shape(dims, name.strip())


def parse_dim(argument: str) -> tuple[str, int | str]:
    """`n=1`, `n:1` or `n<=16`."""
    name, separator, number = argument.rpartition("=" if "=" in argument else ":")
    if separator == "=" and name.endswith("<"):
        name, number = name[:-1], _AT_MOST + number
    if not separator or not name.strip():
        raise UsageError(f"--dim takes NAME=1 or 'NAME<=16', not {argument!r}")
    return name.strip(), dim(number, name.strip())
