"""The targets that come with the package, and which of them describes a given TVM."""

from __future__ import annotations

from onnx_rewrite.targets import targetfile


def names() -> list[str]:
    return list(targetfile.built_in_names())


def for_tvm(importer: str, version: str, device_kind: str = "llvm") -> str | None:
    """The target for this `tvm.__version__` and kind of `tvm.target.Target`, if there is one."""
    alike = (name for name in names() if name.partition("-")[0] == importer)
    return next(
        (name for name in alike if targetfile.built_in(name).describes(version, device_kind)), None
    )


def defect_ids() -> set[str]:
    return {defect for name in names() for defect in targetfile.built_in(name).defects}


def affected_by(importer: str, defect: str) -> list[str]:
    """The importer's targets, and so the releases and devices, that have the defect of this id."""
    found = ((name, targetfile.built_in(name)) for name in names())
    return [name for name, data in found if data.importer == importer and defect in data.defects]
