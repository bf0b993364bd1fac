"""The instructions that do a product's sums, by the type of its operands and the CPU's features."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Microkernel:
    """Adds `terms` products of a `left` and a `right` to each lane of a vector of `total`."""

    operands: str  # what a weight format asks for
    left: str
    right: str
    total: str
    terms: int = 1
    features: tuple[str, ...] = ()  # that the CPU needs
    vector_bits: int = 0  # of the intrinsic
    intrinsic: str = ""  # without one, LLVM finds the instructions
    accumulates: bool = True

    @property
    def spare(self) -> int:
        """The registers that it needs for a product that is yet to be added."""
        return 0 if self.accumulates else self.terms // 2

    def reads_like(self, other: Microkernel) -> bool:
        return (self.left, self.right, self.terms) == (other.left, other.right, other.terms)


def _bytes(features: str, bits: int, intrinsic: str, left: str) -> Microkernel:
    needs = tuple(features.split())
    return Microkernel("int8", left, "int8", "int32", 4, needs, bits, f"llvm.{intrinsic}")


def _shorts(features: str, bits: int, intrinsic: str) -> Microkernel:
    needs = tuple(features.split())
    return Microkernel(
        "int8", "int16", "int16", "int32", 2, needs, bits, f"llvm.{intrinsic}", False
    )


def _split_bytes(features: str, bits: int, intrinsic: str) -> Microkernel:
    """For weights that were packed for VNNI: the even bytes, and then the odd ones."""
    return replace(_bytes(features, bits, intrinsic, "uint8"), accumulates=False)


# The best first. pmaddubsw would be faster than pmaddwd, but it saturates.
MICROKERNELS = {
    "float32": Microkernel("float32", "float32", "float32", "float32"),
    "int32": Microkernel("int32", "int32", "int32", "int32"),
    "avx512vnni": _bytes("avx512vnni avx512bw", 512, "x86.avx512.vpdpbusd.512", "uint8"),
    "avx512bw": _shorts("avx512bw", 512, "x86.avx512.pmaddw.d.512"),
    "avxvnni": _bytes("avxvnni", 256, "x86.avx512.vpdpbusd.256", "uint8"),
    "avx2": _shorts("avx2", 256, "x86.avx2.pmadd.wd"),
    "sse2": _shorts("sse2", 128, "x86.sse2.pmadd.wd"),
    "dotprod": _bytes("dotprod", 128, "aarch64.neon.sdot", "int8"),
    "widening": Microkernel("int8", "int16", "int16", "int32", accumulates=False),
    "avx512bw split": _split_bytes("avx512bw", 512, "x86.avx512.pmaddw.d.512"),
    "avx2 split": _split_bytes("avx2", 256, "x86.avx2.pmadd.wd"),
    "sse2 split": _split_bytes("sse2", 128, "x86.sse2.pmadd.wd"),
}
