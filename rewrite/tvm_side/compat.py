"""What differs between TVM's releases and its vendors' builds."""

from __future__ import annotations

import platform
import sys
from importlib.util import find_spec
from typing import Any


def importer() -> str:
    """Relay where this TVM has it, as the Relax beside it is an early one."""
    return "relay" if find_spec("tvm.relay") else "relax"


def has_shared_expressions() -> bool:
    """Whether Relax's expressions are in `tvm.ir`, as from 0.27 on. Our schedules need that."""
    import tvm

    return hasattr(tvm.ir, "GenericConst")


def host_target() -> str:
    """A vendor's build may default to its own chip, so name this machine's."""
    return f"llvm -mtriple={platform.machine()}-linux-gnu" if sys.platform == "linux" else "llvm"


def parameter_names(mod: Any) -> list[str]:
    return [str(getattr(var, "name_hint", None) or var.name) for var in mod["main"].params]


def tensor(array: Any, device: Any) -> Any:
    import tvm

    return (tvm.nd.array if importer() == "relay" else tvm.runtime.tensor)(array, device)


def flatten(result: Any) -> list[Any]:
    """The arrays in what a model returns."""
    import numpy as np

    if hasattr(result, "numpy"):
        return [result.numpy()]
    if isinstance(result, (int, float)) or "Shape" in type(result).__name__:
        return [np.array(result if np.isscalar(result) else list(result))]
    return [array for item in result for array in flatten(item)]


def preload(importer: str) -> None:
    """Pay once for what each job would otherwise load again in its fork."""
    import tvm

    if importer == "relay":  # its first exception, even a caught one, loads the backtrace symbols
        import tvm.relay

        hasattr(tvm.tir.Var("n", "int32"), "no_such_field")
    else:
        import tvm.relax.frontend.onnx
