"""The one way from a model to a library, for `compile`, the probe and `verify`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from onnx_rewrite.backends.releases import Release
from onnx_rewrite.engine import rulesets
from onnx_rewrite.graph.model import Model
from onnx_rewrite.pipeline import verdicts
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.targets import builtin

_FAST = "-fast"  # a build target is named after the target of the stock pipeline
# The rules whose ops our kernels know.
_SETS = {"relax": ("fuse", "select"), "relay": ("compute-float16-in-float32",)}
_DONE_BY_RELAX = "check-shared-dims"  # its VM compares the dims of one name as a run starts


def is_build_target(name: str) -> bool:
    return name in builtin.names() and name.endswith(_FAST)


@dataclass(frozen=True)
class Recipe:
    release: Release
    pipeline: str  # fast or stock

    def options(self, asked: Options) -> Options:
        """The target and the rules to rewrite with. A target that the user wrote stands, and
        whoever leaves the default rules out gets no more."""
        target, rules = self.release.refine(asked.target), rulesets.split(asked.rules)
        if self.release.importer == "relax" and _DONE_BY_RELAX not in asked.skip:
            asked = replace(asked, skip=(*asked.skip, _DONE_BY_RELAX))
        if self.pipeline != "fast":
            if isinstance(target, str) and is_build_target(target):
                target = target.removesuffix(_FAST)
            return replace(asked, target=target)
        if target == self.release.nearest_target and is_build_target(f"{target}{_FAST}"):
            target = f"{target}{_FAST}"
        added = [name for name in _SETS[self.release.importer] if name not in rules]
        if not added or "default" not in rules:
            return replace(asked, target=target)
        place = rules.index("default")
        return replace(asked, target=target, rules=[*rules[:place], *added, *rules[place:]])

    def executor(self, model: Model) -> str:
        if self.release.importer == "relax":
            return "relax_vm"
        return "relay_vm" if verdicts.needs_vm(model) else "graph"
