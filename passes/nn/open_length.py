"""One-dimensional convolutions over a length that the data decides, as in speech synthesis."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.infer.windows import windows
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.indices import taps
from onnx_rewrite.passes.parts.shaping import pad

_CUT = """int64[1] more) => (y) <int64[1] start = {0}, int64[1] five = {5}, int64[1] axis = {2}> {
  end = Add(more, five) cut = Slice(x, start, end, axis)"""


@node_pass(
    "Conv ConvTranspose",
    "legalise",
    "close",
    fires=[
        f"""(float[2,2,9] x, float[4,2,3] w, float[4] bias, {_CUT}
          y = Conv<pads = [1, 2], strides = [2], dilations = [2]>(cut, w, bias) }}""",
        f"(float[2,2,9] x, float[4,1,3] w, {_CUT} y = Conv<group = 2>(cut, w) }}",
        f"""(float[2,2,9] x, float[2,3,5] w, {_CUT}
          y = ConvTranspose<pads = [1, 0], strides = [3], output_padding = [2]>(cut, w) }}""",
    ],
    stays=["(float[1,2,n] x, float[4,2,3] w) => (y) { y = Conv(x, w) }"],
)
def convolve_by_matmul(b: Site, node: Node) -> Value | None:
    """Relay convolves no dynamic length, and where the data decides it the user cannot pin it.
    Gather the windows, and multiply them by the kernel."""
    if node.x.rank != 3 or all(atom.name for atom in dims.symbols(node.x.dims[2])):
        return None
    if not any(defect.matches("relay/dynamic") for defect in b.defects(node)):
        return None
    y = _convolved(b, node) if node.op == "Conv" else _spread(b, node)
    return b.transpose(y if node.optional(2) is None else y + node.input(2), [0, 2, 1])


def _convolved(b: Site, node: Node) -> Value:
    x, (w,) = node.x, windows(node)
    if (w.kernel, w.stride, w.before, w.after) != (1, 1, 0, 0):
        index = taps(b, w.out, w.stride, w.kernel, w.dilation)
        x = b.Gather(pad(b, x, {2: (w.before, w.after)}), index, axis=2)
    return _weighed(b, x, node.input(1), node.arg("group"))


def _spread(b: Site, node: Node) -> Value:
    """A transposed convolution is an ordinary one for each place within its stride."""
    x, (w,), (taken, made, _) = node.x, windows(node), node.input(1).sizes
    if node.arg("group") != 1 or w.dilation != 1 or not dims.nonnegative(w.before):
        raise Unknown("it has groups, a dilation or negative padding")
    reach = -(-w.kernel // w.stride)
    kernel = pad(b, node.input(1), {2: (0, reach * w.stride - w.kernel)})
    kernel = b.Gather(
        b.reshape(kernel, [taken, made, reach, w.stride]), [*range(reach)][::-1], axis=2
    )
    kernel = b.reshape(b.transpose(kernel, [3, 1, 0, 2]), [w.stride * made, taken, reach])
    count = w.size + reach  # one more than overlap the input, for output_padding
    if not dims.at_most(w.before + w.out, count * w.stride):
        raise Unknown("its output_shape reaches past the last window")
    x = b.Gather(pad(b, x, {2: (reach - 1, reach)}), taps(b, count, 1, reach), axis=2)
    y = b.reshape(_weighed(b, x, kernel, 1), [x.dims[0], count * w.stride, made])
    return b.Gather(y, b.ramp(w.out) + w.before, axis=1)


def _weighed(b: Site, x: Value, kernel: Value, groups: int) -> Value:
    """From [batch, channels, windows] or [batch, channels, windows, taps], with channels last."""
    (batch, _, count, *_), (made, taken, size) = x.dims, kernel.sizes
    x, rows, width = b.transpose(x, [0, 2, 1, 3][: x.rank]), batch * count, taken * size
    if groups == 1:
        y = b.Gemm(b.reshape(x, [rows, width]), b.reshape(kernel, [made, width]), transB=1)
    else:
        kernel = b.transpose(b.reshape(kernel, [groups, made // groups, width]), [0, 2, 1])
        y = b.transpose(b.reshape(x, [rows, groups, width]), [1, 0, 2]) @ kernel
        y = b.transpose(y, [1, 0, 2])
    return b.reshape(y, [batch, count, made])
