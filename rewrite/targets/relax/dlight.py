"""What Relax fuses on a GPU, as far as dlight's schedules then fail."""

from __future__ import annotations

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.infer.tensors import BROADCASTING
from onnx_rewrite.graph.infer.windows import windows
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.targets.groups import POINTWISE, RELAX, Pattern, ops_of

_PRODUCTS = ops_of(Pattern.PRODUCT)
_KEEP_AXES = frozenset({"Squeeze", "Transpose", "Unsqueeze"})
# TVM writes these with a Select, and its CUDA C for a vector of those does not compile.
_SELECTING = frozenset({
    "Celu", "Elu", "LeakyRelu", "Mod", "PRelu", "Selu", "Shrink", "Sign", "Softplus", "Trilu",
    "Where",
})  # fmt: skip
EPILOGUE_OPS = _SELECTING | {*BROADCASTING.split(), "Expand", "Pad", "Slice"}
_TILE_ROWS = 32


def _size(value: Value) -> dims.Dim:
    return dims.product(value.dims)


def _follows_product(value: Value) -> bool:
    """Whether an elementwise reader may join the kernel of a product or a convolution."""
    fused = RELAX.upstream(
        value,
        lambda item: not item.is_output and item.shape is not None,
        lambda node: node.kind in POINTWISE,
    )
    return any(item.made_by(*_PRODUCTS) for item in fused)


def unfit_epilogue(node: Node) -> list[Value]:
    """The operands with whose kernels the node must not be fused."""
    if node.y.shape is None:
        return []
    if node.kind in ("Expand", "Pad", "Slice"):
        starts = node.optional(1) if node.kind == "Slice" else None
        is_shifted = starts is not None and starts.const is not None and starts.numpy().any()
        suspects = [] if is_shifted else [node.x]  # a Slice from 0 passes for elementwise
    else:
        ranked = (v for v in dict.fromkeys(node.operands) if v.shape is not None)
        suspects = [v for v in ranked if node.kind in _SELECTING or _size(v) != _size(node.y)]
    return [value for value in suspects if _follows_product(value)]


def reads_plainly(value: Value) -> bool:
    """Whether a sum of this value, with all that is fused into it, reads each tensor along all of
    its axes. One that does not is taken for the product of a matrix and a vector."""
    return all(map(_is_plain, filter(None, map(RELAX.inlined, RELAX.upstream(value)))))


def _is_plain(node: Node) -> bool:
    if node.kind not in POINTWISE:
        return node.kind in _KEEP_AXES
    ranked = (v for v in node.operands if v.shape is not None and node.y.shape is not None)
    return all(_size(operand) in (1, _size(node.y)) for operand in ranked)


def fills_tiles(y: Value) -> bool:
    """Whether dlight pads no tile of this convolution's pixels, and yet cannot show that there is
    one. The size of the tile in shared memory is then dynamic."""
    count = dims.product([y.dims[0], *y.dims[2:]])
    if not isinstance(count, dims.Expr) or dims.exact_div(count, _TILE_ROWS) is None:
        return False
    return any(atom.args for atom in dims.atoms(count))


def is_fit_convolution(node: Node) -> bool:
    """False where one of dlight's rules would take this Conv or ConvTranspose, and then fail."""
    axes, groups, weight = windows(node), node.arg("group"), node.input(1)
    is_transposed = node.kind == "ConvTranspose"
    filters, pixels = node.y.dims[1], [node.y.dims[0], *node.y.dims[2:]]
    depth = [weight.size(0) // groups if is_transposed else weight.size(1), *weight.dims[2:]]
    dynamic = [w for w in axes if not isinstance(w.size, int)]
    # TVM cannot split a loop over `6 * (w - 2)` pixels, though it can one over `(h - 2) * (w - 2)`.
    is_shifted = any(
        w.before + w.after != w.reach - w.stride or dims.offset(w.out) < 0 for w in dynamic
    )
    if groups == 1 and filters != 1 and set(pixels) != {1} and set(depth) != {1}:
        is_split = not is_shifted or len(dynamic) > 1  # the rule for matrix products
        return is_split and not fills_tiles(node.y)
    loops = sum(dim != 1 for dim in (filters, *pixels, *depth))
    if loops <= 3:  # the rule for a matrix and a vector, which is right if they are just that
        return groups == 1 and set(pixels) == {1} and set(depth[1:]) == {1}
    is_unpadded = all(w.before == 0 for w in axes)  # then the rule for reductions takes it
    if groups > 1 and filters != groups and (is_transposed or is_unpadded):
        return False
    return not is_shifted or (len(dynamic) > 1 and not is_transposed and not is_unpadded)
