"""The features of a CPU that LLVM may use unasked, and how a running library asks for each."""

from __future__ import annotations

from typing import NamedTuple


class Feature(NamedTuple):
    leaf: int  # of CPUID
    subleaf: int
    word: int  # EAX to EDX; on Arm, which of the two HWCAPs
    bit: int
    registers: int = 0  # the bits of XCR0 that say that the system saves them


def _bits(
    listed: str, leaf: int, subleaf: int, word: int, registers: int = 0
) -> dict[str, Feature]:
    pairs = (each.split("=") for each in listed.split())
    return {name: Feature(leaf, subleaf, word, int(bit), registers) for name, bit in pairs}


_AVX, _AVX512, _APX, _EXTENDED = 0x6, 0xE6, 1 << 19, 0x80000001
# By LLVM's names.
BY_ARCHITECTURE = {
    "x86_64": {
        **_bits("sse3=0 ssse3=9 sse4.1=19 sse4.2=20 movbe=22 popcnt=23", 1, 0, 2),
        **_bits("avx=28 fma=12 f16c=29", 1, 0, 2, registers=_AVX),
        **_bits("bmi=3 bmi2=8", 7, 0, 1),
        **_bits("avx2=5", 7, 0, 1, registers=_AVX),
        **_bits("gfni=8", 7, 0, 2),
        **_bits("avx512f=16 avx512dq=17 avx512ifma=21", 7, 0, 1, registers=_AVX512),
        **_bits("avx512cd=28 avx512bw=30 avx512vl=31", 7, 0, 1, registers=_AVX512),
        **_bits("avx512vbmi=1 avx512vbmi2=6 avx512vnni=11", 7, 0, 2, registers=_AVX512),
        **_bits("avx512bitalg=12 avx512vpopcntdq=14", 7, 0, 2, registers=_AVX512),
        **_bits("avx512fp16=23", 7, 0, 3, registers=_AVX512),
        **_bits("avx512bf16=5", 7, 1, 0, registers=_AVX512),
        **_bits("avxvnni=4 avxifma=23", 7, 1, 0, registers=_AVX),
        **_bits("avxvnniint8=4 avxneconvert=5 avxvnniint16=10", 7, 1, 3, registers=_AVX),
        **_bits("egpr=21", 7, 1, 3, registers=_APX),
        **_bits("lzcnt=5 sse4a=6 tbm=21", _EXTENDED, 0, 2),
        **_bits("xop=11 fma4=16", _EXTENDED, 0, 2, registers=_AVX),
    },
    "aarch64": {
        **_bits("fullfp16=10 rdm=12 complxnum=14 sha3=17 dotprod=20 sve=22 fp16fml=23", 0, 0, 0),
        **_bits("sve2=1 i8mm=13 bf16=14", 0, 0, 1),
    },
}
