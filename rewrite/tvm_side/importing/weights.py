"""The big weights of a Relax module. Each is a variable until it is known which are read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

from .. import weights_file
from ..weights_file import LEAST_BYTES, STAMP, Handle


def as_constant(array: Any) -> relax.Expr:
    return relax.const(tvm.runtime.tensor(np.require(array, requirements="C")))


class Weights:
    def __init__(self, are_apart: bool = False) -> None:
        self.are_apart = are_apart  # from the library, whose last parameters they are then
        self.handles: dict[relax.Expr, Handle] = {}

    def declare(self, handle: Handle) -> relax.Expr:
        """A small one is a constant at once."""
        if handle.nbytes < LEAST_BYTES:
            return as_constant(handle.read())
        var = relax.Var(f"weight.{len(self.handles)}", relax.TensorType(handle.shape, handle.dtype))
        self.handles[var] = handle
        return var

    def settled(self, function: relax.Function) -> relax.Function:
        """With the weights that it reads as its last parameters, or else as constants."""
        return self._taking_weights(function) if self.are_apart else self.bound(function)

    def bound(self, function: relax.Function) -> relax.Function:
        function = self._taking_weights(function)
        values = {
            p: as_constant(self.handles[p].read()) for p in function.params if p in self.handles
        }
        return function.bind_params(values) if values else function

    def written(self, function: relax.Function, path: str) -> tuple[relax.Function, list[int]]:
        """Write its weights and its big constants to a file. Gives the file's stamp too, if any."""
        lifted: dict[relax.Expr, relax.Expr] = {}

        def lift(constant: Any) -> relax.Expr:
            if not isinstance(constant.value, tvm.runtime.Tensor):
                return constant
            array = np.from_dlpack(constant.value)
            if array.nbytes >= LEAST_BYTES and constant not in lifted:
                lifted[constant] = self.declare(
                    Handle(array.shape, array.dtype.name, lambda: [array])
                )
            return lifted.get(constant, constant)

        function = tvm_ffi.structural_map(function, (tvm.ir.GenericConst, lift))
        function = self._taking_weights(function)
        if not (handles := [self.handles[p] for p in function.params if p in self.handles]):
            return function, []
        stamp = weights_file.write(path, handles)
        last = relax.Var(STAMP, relax.TensorType(stamp, "uint8"))
        return _with_parameters(function, [*function.params, last]), stamp

    def _taking_weights(self, function: relax.Function) -> relax.Function:
        read = set(relax.analysis.free_vars(function.body))
        inputs = [var for var in function.params if var not in self.handles]
        parameters = [*inputs, *(var for var in self.handles if var in read)]
        return _with_parameters(function, parameters) if self.handles else function


def _with_parameters(function: relax.Function, parameters: Sequence[relax.Var]) -> relax.Function:
    """The VM checks the shapes of the first `num_input` only."""
    old = function
    function = relax.Function(list(parameters), old.body, old.ret_ty, old.is_pure, old.attrs)
    count = len(parameters)
    is_counted = "num_input" in old.attrs and int(old.attrs["num_input"]) == len(old.params)
    return function.with_attr("num_input", count) if is_counted else function
