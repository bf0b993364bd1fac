"""What the tiles depend on: a CPU's vectors, its registers and its integer dot product."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tvm.target import Target, codegen

from .dot_products import INSTRUCTIONS


@dataclass(frozen=True)
class Processor:
    vector_bits: int
    registers: int
    dot_product: str | None
    is_arm: bool

    @property
    def lanes(self) -> int:
        """Of float32 or int32."""
        return self.vector_bits // 32

    def lanes_dividing(self, count: int) -> int:
        """The widest vector that `count` elements fill a whole number of."""
        return math.gcd(count, self.lanes)

    @staticmethod
    def of(target: Target) -> Processor:
        target = resolve_native(target)

        def has(feature: str) -> bool:
            return bool(codegen.target_has_features(feature, target))

        triple = str(target.attrs.get("mtriple") or codegen.llvm_get_system_triple())
        if triple.startswith(("aarch64", "arm64")):
            return Processor(128, 32, "dotprod" if has("dotprod") else None, is_arm=True)
        if not triple.startswith("x86_64"):
            return Processor(128, 16, None, is_arm=False)
        bits = 512 if has("avx512f") else 256 if has("avx") else 128
        dot_product = next(filter(has, INSTRUCTIONS), None)
        return Processor(bits, 32 if bits == 512 else 16, dot_product, is_arm=False)


def resolve_native(target: Target) -> Target:
    """TVM hands `native` to LLVM, which takes it for an unknown CPU."""
    if target.attrs.get("mcpu") != "native":
        return target
    return Target({**target.export(), "mcpu": str(codegen.llvm_get_system_cpu())})
