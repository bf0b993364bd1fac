"""Everything the library raises. Each message names its cause and stands on its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx_rewrite.base.records import Blocker


class RewriteError(Exception):
    """The base of all our errors."""


class ModelError(RewriteError):
    """The model cannot be read, is not valid ONNX, or is past a limit."""


class UsageError(RewriteError):
    """An option is malformed, or names something that is not there."""


class RuleError(RewriteError):
    """A rule, rule set or target file is wrong."""


class SaveError(RewriteError):
    """A file could not be written. What was there before is untouched."""


class TVMError(RewriteError):
    """TVM is missing, is of the wrong kind, or failed."""


class BlockedError(RewriteError):
    """The model has nodes that the importer would get wrong."""

    def __init__(self, message: str, blockers: Sequence[Blocker] = ()) -> None:
        super().__init__(message)
        self.blockers = list(blockers)
