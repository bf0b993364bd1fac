"""What differs between TVM's releases and its vendors' builds."""

from __future__ import annotations

import platform
import sys
from importlib import import_module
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


def tells_cpu_features() -> bool:
    """As Relay's TVM does from 0.14 on."""
    from tvm.target import codegen

    return hasattr(codegen, "llvm_get_cpu_features")


def numpy_cpu_features() -> dict[str, bool]:
    import numpy as np

    core = "core" if np.__version__.startswith("1.") else "_core"
    return dict(import_module(f"numpy.{core}._multiarray_umath").__cpu_features__)


def name_of(var: Any) -> str:
    return str(getattr(var, "name_hint", None) or var.name)


def parameter_names(mod: Any) -> list[str]:
    return list(map(name_of, mod["main"].params))


def gives_tensors(expr: Any) -> bool:
    """Of an expression in Relax: one, or a tuple, and no shape or number."""
    return type(type_of(expr)).__name__.startswith(("Tensor", "Tuple"))


def type_of(expr: Any) -> Any:
    return expr.ty if hasattr(expr, "ty") else expr.struct_info


def result_type(function: Any) -> Any:
    return function.ret_ty if hasattr(function, "ret_ty") else function.ret_struct_info


def number_in(expr: Any) -> Any:
    return expr.value if type(expr).__name__ == "PrimValue" else expr


def pure_call(name: str, args: Any, result: Any) -> Any:
    from tvm import relax

    keyword = "sinfo_args" if hasattr(relax, "PrimValue") else "ty_args"
    return relax.call_pure_packed(name, *args, **{keyword: [result]})


def register(name: str, function: Any) -> None:
    """In place of the global function of that name."""
    import tvm

    (tvm.register_func if importer() == "relay" else tvm.register_global_func)(name, function, True)


def cpu() -> Any:
    import tvm

    return tvm.cpu()


def view(array: Any) -> Any:
    """A tensor over the array's own memory."""
    import tvm

    return (tvm.nd if importer() == "relay" else tvm.runtime).from_dlpack(array)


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
