"""Give dlight, which schedules Relax's kernels on a GPU, only kernels that it gets right."""

from __future__ import annotations

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.infer.tensors import reduced_axes
from onnx_rewrite.graph.infer.windows import windows
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.nn.convolution import widths_of
from onnx_rewrite.passes.parts.shaping import pad
from onnx_rewrite.targets.relax.dlight import EPILOGUE_OPS, fills_tiles, unfit_epilogue


def _has_defect(b: Site, node: Node, name: str) -> bool:
    return any(defect.matches(name) for defect in b.defects(node))


def _copied(b: Site, x: Value) -> Value:
    """By a Gather, with which Relax fuses nothing."""
    return b.Gather(b.Unsqueeze(x, [0]), 0)


@node_pass(
    " ".join(sorted(EPILOGUE_OPS)),
    "cut",
    fires=[
        "target relax-cuda (float[2,3] a, float[3,4] w, bool[2,4] keep, float[4] fill) => (y) "
        "{ p = MatMul(a, w) y = Where(keep, p, fill) }",
        "target relax-cuda (float[1,4,8,8] x, float[4,4,1,1] k) => (y) "
        "<int64[8] ends = {0, 0, 0, 0, 0, 0, 1, 1}> { c = Conv(x, k) y = Pad(c, ends) }",
    ],
)
def end_product_kernel(b: Site, node: Node) -> list[Value] | None:
    """On a GPU, TVM fails where it fuses a product or a convolution with an op that selects, or
    that changes the shape. Put a Gather of the whole tensor between them, which ends the kernel."""
    if not _has_defect(b, node, "cuda-epilogue"):
        return None
    apart = {value: _copied(b, value) for value in unfit_epilogue(node)}
    return b.remake(node, *(apart.get(value, value) if value else None for value in node.inputs))


@node_pass(
    "ReduceSum",
    "legalise",
    "close",
    fires=[
        "target relax-cuda (float[n,3,4] x, float[n,1,4] m) => (y) <int64[1] a = {1}> "
        "{ d = Sub(x, m) y = ReduceSum(d, a) }",
    ],
)
def sum_by_matmul(b: Site, node: Node) -> Value | None:
    """On a GPU, TVM takes a sum over a fused broadcast for a product, and fails. It fuses nothing
    into a real product, so multiply by ones."""
    if not _has_defect(b, node, "cuda-sum-of-broadcast"):
        return None
    x, summed = node.x, reduced_axes(node)
    kept = [axis for axis in range(x.rank) if axis not in summed]
    rows, depth = (dims.product([x.dims[axis] for axis in axes]) for axes in (kept, summed))
    if depth == 1 and x.sym is None:  # it may be there to end a kernel; a copy of dims is folded
        return b.reshape(_copied(b, x), node.y.dims)
    matrix = b.reshape(b.transpose(x, [*kept, *summed]), [rows, depth])
    return b.reshape(b.MatMul(matrix, b.full([depth, 1], 1, x.dtype)), node.y.dims)


@node_pass(
    "Conv ConvTranspose",
    "legalise",
    fires=[
        f"""target relax-cuda (float[n,4,h,w] z, float[4,4,2,2] k) => (y)
          <float[4] s = {{1, 1, 8, 8}}> {{
          p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(z) x = Resize(p, , s) y = {op} }}"""
        for op in ("Conv<pads = [1, 1, 0, 0]>(x, k)", "ConvTranspose<strides = [2, 2]>(x, k)")
    ],
)
def convolve_one_more_pixel(b: Site, node: Node) -> Value | None:
    """On a GPU, TVM fails on a convolution whose dynamic number of pixels is a multiple of its
    tile, as after upsampling by 8. Pad the input at the end of each axis, and crop the result."""
    if not _has_defect(b, node, "cuda-convolution") or not fills_tiles(node.y):
        return None
    if node.arg("auto_pad") != "NOTSET" or "output_shape" in node.attrs:
        return None
    axes = dict(enumerate(windows(node), 2))
    steps = {axis: (0, w.stride if node.op == "Conv" else 1) for axis, w in axes.items()}
    (y,) = b.remake(node, pad(b, node.x, steps))
    if fills_tiles(y):
        return None
    surplus = [1 if node.op == "Conv" else w.stride for w in axes.values()]
    return pad(b, y, {axis: (0, -count) for axis, count in zip(axes, surplus, strict=True)})


@node_pass(
    "Conv",
    "legalise",
    "close",
    fires=[
        "target relax-cuda (float[n,4,7] x, float[6,2,3] w, float[6] bias) => (y) "
        "{ y = Conv<group = 2, strides = [2], dilations = [2]>(x, w, bias) }",
    ],
)
def conv_by_matmul(b: Site, node: Node) -> Value | None:
    """On a GPU, TVM's schedules fail on some convolutions. Gather the windows, and multiply."""
    if not _has_defect(b, node, "cuda-convolution"):
        return None
    axes, groups, weight = windows(node), node.arg("group"), node.input(1)
    x = pad(b, node.x, widths_of(axes))
    for axis, w in reversed(list(enumerate(axes, 2))):
        taps = b.const(np.arange(w.kernel, dtype=np.int64)[:, None] * w.dilation)
        x = b.Gather(x, taps + b.ramp(w.out) * w.stride, axis=axis)
    x = b.transpose(x, [0, 1, *range(2, x.rank, 2), *range(3, x.rank, 2)])
    batch, filters, *pixels = node.y.dims
    depth = dims.product(weight.dims[1:])
    columns = b.reshape(x, [batch, groups, depth, dims.product(pixels)])
    y = b.reshape(
        b.MatMul(b.reshape(weight, [groups, weight.size(0) // groups, depth]), columns), node.y.dims
    )
    bias = node.optional(2)
    return y if bias is None else y + b.reshape(bias, [filters, *[1] * len(pixels)])
