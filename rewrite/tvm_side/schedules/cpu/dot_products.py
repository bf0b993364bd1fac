"""The instructions that multiply small integers and add them up in lanes of int32."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class DotProduct:
    left: str
    right: str
    terms: int  # in one lane
    intrinsic: str = ""
    accumulates: bool = True

    @property
    def spare(self) -> int:
        """The registers that it needs for a product that is yet to be added."""
        return 0 if self.accumulates else 1


# By the CPU's feature, the best first. pmaddubsw would be faster than pmaddwd, but it saturates.
INSTRUCTIONS = {
    "avx512vnni": DotProduct("uint8", "int8", 4, "llvm.x86.avx512.vpdpbusd.512"),
    "avx512bw": DotProduct("int16", "int16", 2, "llvm.x86.avx512.pmaddw.d.512", False),
    "avxvnni": DotProduct("uint8", "int8", 4, "llvm.x86.avx512.vpdpbusd.256"),
    "avx2": DotProduct("int16", "int16", 2, "llvm.x86.avx2.pmadd.wd", False),
    "dotprod": DotProduct("int8", "int8", 4, "llvm.aarch64.neon.sdot"),
}
# For any other CPU: LLVM finds the multiplication that widens.
WIDENING = DotProduct("int16", "int16", 1, accumulates=False)
