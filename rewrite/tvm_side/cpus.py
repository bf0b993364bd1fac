"""What LLVM knows of a CPU, and what this one really has.

LLVM goes by a CPU's name. It calls one that is newer than itself `generic`, and a virtual machine
may mask features of one that it knows. numpy has asked the CPU and the system for each feature.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from . import compat, cpu_features

_AVX512 = "F CD VL BW DQ VNNI IFMA VBMI VBMI2 BITALG VPOPCNTDQ BF16 FP16"
# LLVM's name for each of numpy's.
_FEATURES = {
    **{name: name.lower() for name in ("SSE3", "SSSE3", "POPCNT", "AVX", "F16C", "AVX2", "SVE")},
    **{f"AVX512{name}": f"avx512{name.lower()}" for name in _AVX512.split()},
    "SSE41": "sse4.1",
    "SSE42": "sse4.2",
    "FMA3": "fma",
    "FMA4": "fma4",
    "XOP": "xop",
    "ASIMDDP": "dotprod",
    "ASIMDHP": "fullfp16",
    "ASIMDFHM": "fp16fml",
}
# Linux's name for each of LLVM's that numpy does not ask about.
_IN_LINUX = {
    **{name: name for name in ("bmi2", "gfni", "movbe", "sse4a")},
    "bmi": "bmi1",
    "lzcnt": "abm",
    "avxvnni": "avx_vnni",
}


class Cpu(NamedTuple):
    """One that a library has kernels for."""

    name: str
    target: Any
    needs: frozenset[str]  # the features that a running library asks for


def needs(target: Any, architecture: str) -> frozenset[str]:
    from tvm.target import codegen

    known = cpu_features.BY_ARCHITECTURE.get(architecture) if compat.tells_cpu_features() else None
    return (
        frozenset(map(str, codegen.llvm_get_cpu_features(target))) & set(known)
        if known
        else frozenset()
    )


def _missing_in_linux() -> list[str]:
    with suppress(OSError), open("/proc/cpuinfo") as file:
        flags = next((line.split() for line in file if line.startswith("flags")), None)
        return [ours for ours, its in _IN_LINUX.items() if flags and its not in flags]
    return []


def _here(are_present: bool) -> list[str]:
    """Those that numpy does not know are neither."""
    found = compat.numpy_cpu_features()
    return [ours for name, ours in _FEATURES.items() if found.get(name) is are_present]


def lacking(config: Mapping[str, Any]) -> list[str]:
    """The features of an LLVM target that this CPU does not have."""
    from tvm.target import Target, codegen

    if not compat.tells_cpu_features():
        return []
    target = Target(dict(config))
    missing = [*_here(False), *_missing_in_linux()]
    return [name for name in missing if codegen.target_has_features(name, target)]


def native(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings for this CPU: by its name if that tells the truth, or else by its features."""
    from tvm.target import codegen

    named = {**config, "mcpu": str(codegen.llvm_get_system_cpu())}
    if named["mcpu"] != "generic" and not lacking({**named, "mattr": []}):
        return named
    features = [*(f"+{name}" for name in _here(True)), *config.get("mattr", ())]
    return {**config, "mcpu": "generic", "mattr": features}


def widest_vectors() -> str:
    present = _here(True)
    return "AVX-512" if "avx512f" in present else "AVX2" if "avx2" in present else ""


def exists(cpu: str, triple: str) -> bool:
    """LLVM's list leaves out aliases, such as apple-m1. For no CPU at all it takes a plain one."""
    from tvm.target import Target, codegen

    def features(name: str) -> set[str]:
        target = Target({"kind": "llvm", "mtriple": triple, "mcpu": name})
        return set(map(str, codegen.llvm_get_cpu_features(target)))

    if cpu in map(str, codegen.llvm_get_cpu_archlist(Target({"kind": "llvm", "mtriple": triple}))):
        return True
    try:
        return not features(cpu) <= features("generic")
    except RuntimeError:  # Relay's TVM refuses it
        return False
