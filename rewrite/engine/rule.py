"""What a rule is, whether a YAML pattern or a Python pass made it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx_rewrite.base.errors import RuleError
from onnx_rewrite.base.records import EXACTNESS
from onnx_rewrite.engine.legality import Defect, Legality
from onnx_rewrite.engine.pattern import Pattern, is_namesake
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.model import Node

NODE_STAGES = ("convert", "simplify", "fuse", "legalise", "harden", "cut")
# First; after simplifying and legalising; once the graph has settled; last.
MODEL_STAGES = ("prepare", "tidy", "guard", "finish")
ANY_OP = "*"


class Site(Builder):
    """The builder that a rule gets, which can also ask the targets."""

    def __init__(
        self,
        root: Node,
        targets: Legality,
        memory: dict[Any, Any],
        legalisers: Callable[[str], Sequence[Rule]] = lambda kind: (),
        lowering: tuple[str, ...] = (),
    ) -> None:
        super().__init__(root.graph, root)
        self.targets = targets
        self.memory = memory  # lasts for the whole rewrite
        self.legalisers = legalisers  # the legalising rules for an op
        self.lowering = lowering  # in a look ahead, the ops whose replacements led to the root
        self.root_defects: list[Defect] | None = None  # where the caller has judged it already

    def is_only_for(self, importer: str) -> bool:
        return list(self.targets.families) == [importer]

    def has_corner(self, node: Node, *names: str) -> bool:
        return any(defect.matches(*names) for defect in self.targets.corners(node))

    def defects(self, node: Node) -> list[Defect]:
        """What the targets have against a node of the graph or of this builder."""
        for built in self.nodes:
            self.targets.note(built)
        if node is self.root and self.root_defects is not None:
            return self.root_defects
        return self.targets.defects(node)


# Gives what replaces the node's outputs: a value or a list. None, or raising Unknown, declines.
Apply = Callable[[Site, Node], Any]
Run = Callable[[Editor, "Rule", Legality], None]


@dataclass(eq=False)
class Rule:
    name: str
    doc: str
    exactness: str
    stage: str
    ops: tuple[str, ...] = ()
    apply: Apply | None = None  # of a rule on nodes
    may_match: Callable[[Node], bool] | None = None  # a quick look that spares most tries
    run: Run | None = None  # of a pass over the whole model
    fires: Sequence[str] = ()  # examples, in ONNX's text syntax
    stays: Sequence[str] = ()
    since: int = 0  # it reads ops as they are from this opset on; an older model is raised to it
    only_if_fit: bool = False  # it fires only if the targets take all that it makes
    hazard: bool = False  # what it replaces goes wrong in any runtime, so `check` reports it
    waives: Sequence[str] = ()  # the kinds of corner that the user gives up with it
    source: str = ""
    text: dict[str, str] = field(default_factory=dict)  # match, when and replace as written
    pattern: Callable[[], Pattern] | None = None  # gives its `match`, parsed
    guards: Sequence[str] = ()
    is_legacy: bool = False  # it is for an op that ONNX does not define at the model's opset
    is_built_in: bool = False

    def __post_init__(self) -> None:
        if self.exactness not in EXACTNESS:
            raise RuleError(f"{self.name}: exactness is one of {', '.join(EXACTNESS)}")
        stages = MODEL_STAGES if self.run else NODE_STAGES
        if self.stage not in stages:
            raise RuleError(f"{self.name}: stage is one of {', '.join(stages)}")


def _is_ours(function: Any) -> bool:
    return str(function.__module__).startswith("onnx_rewrite.")


def _from_function(function: Any, **fields: Any) -> Rule:
    return Rule(
        function.__name__.strip("_").replace("_", "-"),
        " ".join((inspect.getdoc(function) or "").split()),
        source=function.__module__,
        is_built_in=_is_ours(function),
        **fields,
    )


def node_pass(
    ops: str, stage: str = "convert", exactness: str = "exact", **options: Any
) -> Callable[[Apply], Rule]:
    """Make a rule of `function(builder, node)`, with the function's name and docstring."""
    if stage == "fuse":
        raise RuleError("the stage fuse is for rule files; a pass takes convert, with only_if_fit")
    kinds = tuple(ops.split())

    def make(function: Apply) -> Rule:
        is_by_name = ANY_OP not in kinds and _is_ours(function)
        apply = _not_on_namesakes(function) if is_by_name else function
        fields = {"ops": kinds, "stage": stage, "exactness": exactness, "apply": apply}
        return _from_function(function, **fields, **options)

    return make


def _not_on_namesakes(function: Apply) -> Apply:
    return lambda b, node: None if is_namesake(node) else function(b, node)


def model_pass(stage: str, exactness: str = "exact", **options: Any) -> Callable[[Run], Rule]:
    """Make a rule of `function(editor, rule, targets)`, which sees the whole model once."""
    return lambda function: _from_function(
        function, stage=stage, exactness=exactness, run=function, **options
    )
