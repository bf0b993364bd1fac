"""The ways in which a model can be put through each importer, by name."""

from __future__ import annotations

from typing import NamedTuple

NATIVE = "llvm -mcpu=native"
_ANY_GPU = "nvidia/nvidia-h100"  # for a build that is not run


class Mode(NamedTuple):
    """See `Source` and `Attempt` in `tvm_side/records.py`."""

    executor: str
    pipeline: str = "stock"
    target: str = "llvm"
    unfrozen: bool = False
    until: str = "run"

    @property
    def device_kind(self) -> str:
        return "llvm" if self.target.startswith("llvm") else "cuda"


MODES = {
    "relay": {
        "vm": Mode("relay_vm"),
        "build": Mode("graph"),
        "unfrozen": Mode("relay_vm", unfrozen=True),
        "fast": Mode("relay_vm", "fast", NATIVE),
        "fast-build": Mode("graph", "fast", NATIVE),
    },
    "relax": {
        "vm": Mode("relax_vm"),
        "fused": Mode("relax_vm", "fused"),
        "fast": Mode("relax_vm", "fast", NATIVE),
        "cuda": Mode("relax_vm", "stock", "cuda"),
        "cuda-build": Mode("relax_vm", "stock", _ANY_GPU, until="compile"),
        "cuda-fast": Mode("relax_vm", "fast", "cuda"),
        "cuda-fast-build": Mode("relax_vm", "fast", _ANY_GPU, until="compile"),
    },
}
