"""Name a user's function, and report its failure in a line."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable
from typing import Any

from onnx_rewrite.base.errors import RuleError


def described(function: Callable[..., Any]) -> dict[str, Any]:
    """The name, doc and source of the rule that is made of it."""
    function = getattr(function, "func", function)  # of a functools.partial
    name = getattr(function, "__name__", type(function).__name__)
    code = getattr(function, "__code__", None)
    source = f"{code.co_filename}:{code.co_firstlineno}" if code else function.__module__
    if name == "<lambda>" and code:
        name = f"lambda-{code.co_firstlineno}"
    doc = " ".join((inspect.getdoc(function) or "").split())
    return {"name": name.strip("_").replace("_", "-"), "doc": doc, "source": source}


def failure(function: Callable[..., Any], error: Exception, where: str = "") -> RuleError:
    about = described(function)
    file = about["source"].rpartition(":")[0]
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    place = f"{file}:{lines[-1]}" if lines else about["source"]
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    return RuleError(f"{place}: the pass {about['name']!r} failed{where}: {cause}")
