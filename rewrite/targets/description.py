"""What a target file says: an importer, a release and a device, and what that gets right."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from onnx_rewrite.engine.yamlfile import Text

_CPU_KINDS = ("llvm", "c")


@dataclass(frozen=True)
class Support:
    """The cases of an op that an importer gets right, but for its defects. All else is illegal."""

    since: int = 1  # versions of the op
    through: int = 1 << 30
    dtypes: frozenset[str] | None = None  # of the first input
    attrs: frozenset[str] = frozenset()  # that may be present
    const: tuple[str, ...] = ()  # inputs that must be constant
    reads: tuple[str, ...] = ()  # inputs that need not be, but whose value is read if they are
    outputs: int = 1
    shapes: Text | None = None  # when inputs may be symbolic shapes, where the importer has those
    empty: Text | None = None  # when tensors may have no elements
    dynamic: Text | None = None  # when dims may be dynamic
    erases: Text | None = None  # when the importer forgets the outputs' static dims

    def conditions(self) -> list[Text]:
        return list(filter(None, (self.shapes, self.empty, self.dynamic, self.erases)))


@dataclass(frozen=True)
class KnownDefect:
    """A case of some supported ops that the importer gets wrong."""

    id: str
    ops: tuple[str, ...]
    reason: str
    condition: Text
    affects: bool = False  # whether the condition holds for the nodes that have it, or for the rest
    let: Text | None = None
    corner: str = ""  # its kind, if only unusual values or fusion show it
    example: str = ""  # a model that shows it, in ONNX's text syntax
    issue: str = ""  # the address of the report upstream
    releases: tuple[str, ...] = ()  # where only some of the target's have it

    def sources(self) -> list[Text]:
        return [self.let, self.condition] if self.let else [self.condition]


@dataclass
class TargetData:
    importer: str = ""
    family: str = ""  # the built-in importer that it is or derives from; else the same
    releases: tuple[str, ...] = ()
    device: str = "cpu"
    opset: int = 0  # the newest whose ops were looked at
    dtypes: frozenset[str] = frozenset()
    symbolic_shapes: bool = False
    ops: dict[str, Support] = field(default_factory=dict)
    defects: dict[str, KnownDefect] = field(default_factory=dict)  # by id, as they are judged
    hints: dict[str, str] = field(default_factory=dict)
    helpers: dict[str, tuple[Text, Text]] = field(default_factory=dict)  # head and body, by name
    included: frozenset[str] = frozenset()

    def describes(self, version: str, device_kind: str) -> bool:
        device = "cpu" if device_kind in _CPU_KINDS else device_kind
        return device == self.device and release_of(version) in self.releases


def release_of(version: str) -> str:
    """`0.27.0.post1` is 0.27. `0.27.dev40` is some commit before that, so it is `0.27.dev`."""
    found = re.match(r"v?(\d+\.\d+)", version)
    return f"{found[1]}{'.dev' if 'dev' in version else ''}" if found else version
