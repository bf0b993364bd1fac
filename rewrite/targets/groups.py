"""The groups of ops that TVM's FuseOps may compile as one kernel.

A group is seen from one of its values. It errs on the large side: FuseOps may end it sooner.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from enum import IntEnum

from onnx_rewrite.graph.infer.tensors import BROADCASTING, UNARY
from onnx_rewrite.graph.model import Node, Value

MOST_FUSED = 256  # the limit that FuseOps has on the ops of a group


class Pattern(IntEnum):
    """TVM's OpPatternKind, of what an importer makes of the op."""

    ELEMENTWISE = 0
    BROADCAST = 1
    INJECTIVE = 2
    PRODUCT = 4  # elementwise ops join its output


_OPS = {
    Pattern.ELEMENTWISE: f"{UNARY} Dropout Trilu",
    Pattern.BROADCAST: f"{BROADCASTING} BatchNormalization DequantizeLinear PRelu QuantizeLinear",
    Pattern.INJECTIVE: """Concat DepthToSpace Expand Flatten Gather GatherElements GatherND OneHot
        Pad Range Reshape Resize Slice SpaceToDepth Split Squeeze Tile Transpose Unsqueeze""",
    Pattern.PRODUCT: "Conv ConvTranspose Gemm MatMul MatMulInteger",
}


def ops_of(*patterns: Pattern) -> frozenset[str]:
    return frozenset(op for pattern in patterns for op in _OPS[pattern].split())


POINTWISE = ops_of(Pattern.ELEMENTWISE, Pattern.BROADCAST)


def _always(_: object) -> bool:
    return True


class FusionGroups:
    """Of one importer. `apart` are the ops that it fuses with no reader, despite their pattern."""

    def __init__(self, apart: Collection[str] = ()) -> None:
        self.fusable = (POINTWISE | ops_of(Pattern.INJECTIVE)).difference(apart)

    def inlined(self, value: Value) -> Node | None:
        """The node that computes it, if that may be in the kernel of a reader."""
        node = value.producer
        return node if node and node.kind in self.fusable and value.const is None else None

    def upstream(
        self,
        value: Value,
        admits: Callable[[Value], object] = _always,
        passes: Callable[[Node], object] = _always,
    ) -> Iterator[Value]:
        """The value, those that its group computes it from, and those that the group loads.

        Only the values that `admits` takes count, and only the nodes that `passes` takes are
        looked into.
        """
        todo, seen = [value], {value}
        for item in todo:
            if not admits(item):
                continue
            yield item
            if len(todo) < MOST_FUSED and (node := self.inlined(item)) and passes(node):
                for operand in node.operands:
                    if operand not in seen:
                        seen.add(operand)
                        todo.append(operand)

    def downstream(self, value: Value) -> Iterator[Node]:
        """Its readers, and the ops that may be fused with one of them."""
        todo, seen = list(value.uses), set(value.uses)
        for node in todo:
            yield node
            if node.kind in self.fusable and len(todo) < MOST_FUSED + len(value.uses):
                for user in node.y.uses:
                    if user.kind in self.fusable and user not in seen:
                        seen.add(user)
                        todo.append(user)


RELAX = FusionGroups()
RELAY = FusionGroups(apart=["Range"])
