"""The targets that come with the package, and which of them describes a given TVM."""

from __future__ import annotations

from onnx_rewrite.targets import targetfile
from onnx_rewrite.targets.description import KnownDefect, TargetData


def names() -> list[str]:
    return list(targetfile.built_in_names())


def for_tvm(importer: str, version: str, device_kind: str = "llvm") -> str | None:
    """The target for this `tvm.__version__` and kind of `tvm.target.Target`, if there is one."""
    alike = (name for name in names() if name.partition("-")[0] == importer)
    return next(
        (name for name in alike if targetfile.built_in(name).describes(version, device_kind)), None
    )


def having(importer: str, defect: KnownDefect) -> list[TargetData]:
    """The importer's targets, and so the releases and devices, that have the defect."""
    every = map(targetfile.built_in, names())
    return [
        data
        for data in every
        if data.importer == importer and data.defects.get(defect.id) == defect
    ]
