"""What the tiles depend on: a CPU's vectors, its registers and its microkernels."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from tvm.target import Target, codegen

from .microkernels import MICROKERNELS, Microkernel


@dataclass(frozen=True)
class Processor:
    vector_bits: int
    registers: int
    features: frozenset[str]  # those that our kernels ask for
    is_arm: bool

    @property
    def lanes(self) -> int:
        """Of float32 or int32."""
        return self.vector_bits // 32

    def lanes_dividing(self, count: int) -> int:
        """The widest vector that `count` elements fill a whole number of."""
        return math.gcd(count, self.lanes)

    def holds(self, rows: int, vectors: int, spare: int = 0, weights: int = 1) -> bool:
        """Whether the registers take a tile of sums, a row of weights and an operand."""
        return (rows + weights) * vectors + 1 + spare + self.is_arm <= self.registers

    def microkernel(self, operands: str) -> str:
        """The name of the best one."""
        return next(
            name
            for name, kernel in MICROKERNELS.items()
            if kernel.operands == operands and self.features.issuperset(kernel.features)
        )

    def in_place_of(self, planned: str, width: int) -> str | None:
        """The best instruction for panels that were packed for that one, maybe on another CPU."""
        fitting = (
            name
            for name, kernel in MICROKERNELS.items()
            if kernel.intrinsic
            and kernel.reads_like(MICROKERNELS[planned])
            and self.features.issuperset(kernel.features)
            and width % (kernel.vector_bits // 32) == 0
        )
        return next(fitting, None)

    def running(self, kernel: Microkernel) -> Processor:
        """As that microkernel sees it: AVX-512 without its byte instructions has those of AVX2."""
        if kernel.vector_bits in (0, self.vector_bits):
            return self
        return replace(self, vector_bits=kernel.vector_bits, registers=16)

    @staticmethod
    def of(target: Target) -> Processor:
        def has(feature: str) -> bool:
            return bool(codegen.target_has_features(feature, target))

        triple = str(target.attrs.get("mtriple") or codegen.llvm_get_system_triple())
        is_arm = triple.startswith(("aarch64", "arm64"))
        if not is_arm and not triple.startswith("x86_64"):
            return Processor(128, 16, frozenset(), is_arm=False)
        wanted = {feature for kernel in MICROKERNELS.values() for feature in kernel.features}
        wanted |= {"f16c", "ssse3"}
        features = frozenset(filter(has, wanted))
        bits = 512 if has("avx512f") else 256 if has("avx") else 128
        return Processor(bits, 32 if is_arm or bits == 512 else 16, features, is_arm)
