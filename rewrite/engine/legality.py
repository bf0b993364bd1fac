"""What the engine asks of the targets that it legalises for."""

from __future__ import annotations

from collections.abc import Collection
from contextvars import ContextVar
from typing import NamedTuple, Protocol

from onnx_rewrite.graph.model import Model, Node, Value

# In the order in which they are judged. As `dynamic` is last, it means that pinning is enough.
KINDS = (
    "invalid", "foreign", "missing", "version", "attribute", "dtype", "outputs", "const",
    "symbolic", "empty", "need", "rank", "dynamic",
)  # fmt: skip
# The kinds of a defect that only unusual values show: NaN or infinity; long sums of float16 and
# exact ties; the ends of a type's range. The node is legal, and is hardened after all legalising.
CORNERS = ("nonfinite", "rounding", "extreme")
FUSION = "fusion"  # the kind that only fusing with other nodes shows; such groups are cut last


class Defect(NamedTuple):
    """Why a node is illegal for one importer: the first reason, where it has several."""

    importer: str
    family: str  # the built-in importer that a user's own derives from; else the same
    kind: str
    id: str  # as the target file names it; the kind, for what a key of the op rules out
    reason: str
    operand: str = ""  # the attribute or input concerned, if it is one

    def matches(self, *names: str) -> bool:
        """A name is an id or a kind, with or without `importer/` before it, or an importer."""
        for name in names:
            importer, _, what = name.rpartition("/")
            if importer in ("", self.family) and what in (self.id, self.kind, self.family):
                return True
        return False


class Legality(Protocol):
    """The targets of one rewrite. False if there are none."""

    def __len__(self) -> int: ...

    @property
    def families(self) -> Collection[str]:
        """The importers, each as the built-in one that it derives from."""

    @property
    def symbolic_importers(self) -> Collection[str]:
        """Those that keep a computed shape symbolic."""

    @property
    def is_build_target(self) -> bool:
        """Whether they are for our CPU pipeline, which takes a Loop of any length and shapes."""

    def attach(self, model: Model) -> None:
        """Have inference run the importers' analyses on this model."""

    def note(self, node: Node) -> bool:
        """Work out whose static dims an importer erases at this node. True if that is news."""

    def defects(self, node: Node) -> list[Defect]:
        """One for each importer that gets the node wrong."""

    def corners(self, node: Node, with_waived: bool = False) -> list[Defect]:
        """The defects of a legal node that only unusual values show."""

    def fusion_defects(self, node: Node) -> list[Defect]:
        """Those of the kernel that TVM would make of this node and the ones before it."""

    def waive(self, corners: Collection[str]) -> None:
        """From now on, overlook these kinds of corner."""

    def have_op(self, node: Node) -> bool:
        """Whether an importer has a converter for the op, or the user says so."""

    def loses_shapes(self, old: Value, new: Value) -> bool:
        """Whether an importer would know less of shapes with `new` in the place of `old`."""

    def is_barrier(self, value: Value) -> bool:
        """Whether the node that makes it is there to keep a compiler from an unsound rewrite."""

    def constant_operands(self, kind: str) -> Collection[str]:
        """The inputs of the op whose values an importer reads where they are constant."""

    def shape_operands(self, kind: str) -> Collection[str]:
        """Those that may also be symbolic shapes."""


# Set while the driver runs, so that a rule's guard can ask for a node's defects.
current: ContextVar[Legality] = ContextVar("legality")
