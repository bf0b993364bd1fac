"""The ways in which a file breaks ONNX's rules and can still be read. Reading repairs them."""

from __future__ import annotations

from enum import Enum


class Flaw(Enum):
    """Each with what it is found on, what is wrong, and its repair."""

    OLD_IR = "model", "its IR version is missing, or below 3", "raised"
    OPSET_REPEATED = "opset", "it is imported more than once", "imported once"
    OPSET_SUPERSEDED = "opset", "an older version of it is imported first", "the newest counts"
    OPSET_DISPUTED = "opset", "a newer version of it is imported first", "the last import counts"
    OPSET_MISSING = "opset", "the standard opset is not imported", "imported"
    DOMAIN_MISSING = "opset", "it is used, but not imported", "imported"
    METADATA_REPEATED = "metadata", "its key is repeated", "the earlier entries are renamed"
    GRAPH_NAMELESS = "graph", "it has no name", "named"
    UNSORTED = "node", "it stands before a node that it reads", "sorted"
    LONG_DOMAIN = "node", "its domain is written ai.onnx", "written as empty"
    NAME_SHADOWED = "value", "it has the name of a value of an outer graph", "renamed"
    OUTER_OUTPUT = "value", "a subgraph returns it, but does not make it", "given an Identity"
    WEIGHT_NAMELESS = "weight", "its name is blank", "named"
    WEIGHT_REPEATED = "weight", "it is stored more than once", "stored once"
    WEIGHT_DISPUTED = "weight", "it is stored twice, with different data", "the last counts"
    WEIGHT_NO_INPUT = "weight", "before IR version 4 it had to be an input", "the version is raised"
    DATA_REPEATED = "weight", "it has both raw and typed data", "the raw data counts"
    ATTRIBUTE_UNTYPED = "attribute", "it does not state its type", "typed"
    ATTRIBUTE_MISTYPED = "attribute", "it is not of the type that the op has for it", "converted"
    ATTRIBUTE_UNSET = "attribute", "its value is left out, which means zero", "written out"
    ATTRIBUTE_OVERFULL = "attribute", "it has values of several types", "its own type counts"
    ATTRIBUTE_REPEATED = "attribute", "it is given more than once", "given once"
    ATTRIBUTE_DANGLING = "attribute", "it is a reference outside a function", "left out"

    def __init__(self, subject: str, problem: str, repair: str) -> None:
        self.subject, self.problem, self.repair = subject, problem, repair

    @property
    def is_ambiguous(self) -> bool:
        """Whether the repair has to choose a meaning."""
        return self in (
            Flaw.OPSET_DISPUTED, Flaw.OPSET_MISSING, Flaw.WEIGHT_DISPUTED, Flaw.ATTRIBUTE_DANGLING,
        )  # fmt: skip


class Flaws(dict[Flaw, list[str]]):
    """Those of one file, each with the names of what has it."""

    def add(self, flaw: Flaw, name: str) -> None:
        self.setdefault(flaw, []).append(name)
