"""Match the TVM that the user has with the target that describes it."""

from __future__ import annotations

import os
from typing import NamedTuple

from onnx_rewrite.targets import builtin
from onnx_rewrite.targets.target import Targets


class Release(NamedTuple):
    importer: str
    version: str
    device_kind: str = "llvm"  # of the `tvm.target.Target`

    @property
    def nearest_target(self) -> str:
        """Its own, else that of its release on the CPU, else its importer's."""
        return (
            builtin.for_tvm(*self) or builtin.for_tvm(self.importer, self.version) or self.importer
        )

    def refine(self, asked: str | os.PathLike[str]) -> str | os.PathLike[str]:
        """The target to rewrite for. Only one that names no release or device is replaced."""
        return self.nearest_target if asked in ("tvm", self.importer) else asked

    def is_judged_by(self, targets: Targets) -> bool:
        """A user's own file for this importer stands, whatever release it names."""
        own = (t for t in targets if t.name not in builtin.names())
        return targets.covers(self.nearest_target) or any(
            self.importer in (target.importer, target.data.family) for target in own
        )

    def warning(self, targets: Targets) -> str:
        """Empty if a target describes this TVM."""
        if builtin.for_tvm(*self) or targets.describes(*self):
            return ""
        device = "" if builtin.for_tvm(*self[:2]) is None else f" on {self.device_kind}"
        return (
            f"no target describes {self.importer.capitalize()} of TVM {self.version}{device}, "
            "which may have defects that we do not know; `onnx-rewrite probe` looks for them, and "
            "its --write-target makes a target"
        )
