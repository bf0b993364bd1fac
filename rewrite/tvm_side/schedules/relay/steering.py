"""Turn Relay's heavy ops into those that our kernels take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm import relay
from tvm.relay import dataflow_pattern as pattern

from ..cpu.processor import Processor
from . import convolution, stages, tiles
from .stages import extents, round_up


class Products(pattern.DFPatternCallback):  # type: ignore[misc]
    """Constant weights are packed in panels; any other product becomes a batched one."""

    def __init__(self, cpu: Processor) -> None:
        super().__init__(require_type=True, rewrite_once=True)
        ops = pattern.is_op("nn.dense") | pattern.is_op("nn.matmul")
        self.pattern = (ops | pattern.is_op("nn.batch_matmul"))(
            pattern.wildcard(), pattern.wildcard()
        )
        self.cpu = cpu

    def callback(self, pre: Any, post: Any, _: Any) -> Any:
        types = [each.checked_type for each in (*pre.args, pre)]
        if not stages.are_static_floats(types):
            return post
        (left, right), shape, name = post.args, extents(types[2]), pre.op.name
        flips_left = name != "nn.dense" and bool(pre.attrs.transpose_a)
        flips_right = name == "nn.dense" or bool(pre.attrs.transpose_b)
        is_one_matrix = len(types[1].shape) == 2 or extents(types[1])[:-2] == [1]
        if isinstance(right, relay.Constant) and is_one_matrix and not flips_left:
            weight = right.data.numpy().reshape(extents(types[1])[-2:])
            return self._packed(left, weight.T if flips_right else weight, shape, pre.span)
        if [len(each.shape) for each in types] != [2, 2, 2]:
            return post
        left, right = (relay.expand_dims(each, 0) for each in (left, right))
        product = relay.nn.batch_matmul(left, right, "", flips_left, flips_right)
        return relay.reshape(_at(pre.span, product), shape)

    def _packed(self, left: Any, weight: Any, shape: Sequence[int], span: Any) -> Any:
        (depth, columns), rows = weight.shape, int(np.prod(shape[:-1]))
        width = tiles.tile_width(rows, columns, self.cpu)
        padded = round_up(columns, width)
        panels = np.pad(weight, ((0, 0), (0, padded - columns))).reshape(depth, -1, width)
        panels = relay.const(np.ascontiguousarray(panels.transpose(1, 0, 2)))
        left = relay.reshape(left, (rows, depth)) if len(shape) != 2 else left
        product = _at(span, relay.nn.contrib_dense_pack(left, panels, f"NC{width}n"))
        if padded != columns:
            product = relay.strided_slice(product, [0, 0], [rows, columns])
        return relay.reshape(product, shape) if len(shape) != 2 else product


class Convolutions(pattern.DFPatternCallback):  # type: ignore[misc]
    """A 1-D one, and a transposed one whose windows do not overlap, become plain 2-D ones."""

    def __init__(self, cpu: Processor) -> None:
        super().__init__(require_type=True, rewrite_once=True)
        ops = pattern.is_op("nn.conv1d") | pattern.is_op("nn.conv2d_transpose")
        self.pattern = ops(pattern.wildcard(), pattern.is_constant())
        self.cpu = cpu

    def callback(self, pre: Any, post: Any, _: Any) -> Any:
        if not stages.are_static_floats([each.checked_type for each in (*pre.args, pre)]):
            return post
        data, weight, attrs = post.args[0], post.args[1].data.numpy(), pre.attrs
        layouts = attrs.data_layout, attrs.kernel_layout, int(attrs.groups)
        if layouts == ("NCW", "OIW", 1):
            return self._of_one_row(data, weight, attrs, pre.span)
        if layouts != ("NCHW", "IOHW", 1):
            return post
        sizes = {*weight.shape[2:], *attrs.get_int_tuple("strides")}
        margins = (*attrs.get_int_tuple("padding"), *attrs.get_int_tuple("output_padding"))
        if len(sizes) > 1 or any(margins) or set(attrs.get_int_tuple("dilation")) != {1}:
            return post
        filters = weight.reshape(len(weight), -1).T[..., None, None]
        plain = relay.nn.conv2d(data, relay.const(filters), kernel_size=(1, 1))
        return relay.nn.depth_to_space(_at(pre.span, plain), sizes.pop(), mode="CRD")

    def _of_one_row(self, data: Any, weight: Any, attrs: Any, span: Any) -> Any:
        """Blocked here and now, as the VM's builds do not alter layouts."""
        filters, channels, length = weight.shape
        inner, outer = (convolution.channel_block(count, self.cpu) for count in (channels, filters))
        blocks = weight.reshape(-1, outer, channels // inner, inner, 1, length)
        padding = attrs.get_int_tuple("padding")
        blocked = relay.nn.contrib_conv2d_nchwc(
            relay.layout_transform(relay.expand_dims(data, 2), "NCHW", f"NCHW{inner}c"),
            relay.const(np.ascontiguousarray(blocks.transpose(0, 2, 4, 5, 3, 1))),
            strides=(1, *attrs.get_int_tuple("strides")),
            padding=(0, padding[0], 0, padding[-1]),
            dilation=(1, *attrs.get_int_tuple("dilation")),
            channels=filters,
            kernel_size=(1, length),
            data_layout=f"NCHW{inner}c",
            kernel_layout=f"OIHW{inner}i{outer}o",
            out_layout=f"NCHW{outer}c",
        )
        plain = relay.layout_transform(_at(span, blocked), f"NCHW{outer}c", "NCHW")
        return relay.squeeze(plain, [2])


class Squares(pattern.DFPatternCallback):  # type: ignore[misc]
    """Inside a reduction, as in a norm, a power is a call of libm for each element."""

    def __init__(self) -> None:
        super().__init__(require_type=True, rewrite_once=True)
        self.pattern = pattern.is_op("power")(pattern.wildcard(), pattern.is_constant())

    def callback(self, pre: Any, post: Any, _: Any) -> Any:
        x, exponent = post.args[0], post.args[1].data.numpy()
        is_square = not exponent.ndim and exponent == 2 and pre.checked_type.dtype == "float32"
        return _at(pre.span, relay.multiply(x, x)) if is_square else post


class Barriers(pattern.DFPatternCallback):  # type: ignore[misc]
    """ONNX ends a fused group by a sum over one element, which costs a copy and the blocks of the
    channels. Relay's own annotation costs neither."""

    def __init__(self) -> None:
        super().__init__(require_type=True, rewrite_once=True)
        self.pattern = pattern.is_op("sum")(pattern.is_op("expand_dims")(pattern.wildcard()))

    def callback(self, pre: Any, post: Any, _: Any) -> Any:
        column = pre.args[0]
        x, attrs = column.args[0].checked_type, pre.attrs
        if not stages.are_static_floats([x]) or attrs.keepdims or attrs.exclude:
            return post
        is_of_new_axis = [int(axis) for axis in attrs.axis or ()] == [int(column.attrs.axis)]
        if not is_of_new_axis or int(column.attrs.num_newaxis) != 1:
            return post
        return relay.annotation.stop_fusion(post.args[0].args[0])


def _at(span: Any, call: Any) -> Any:
    """The profile finds a kernel's nodes by the spans of its ops."""
    return relay.Call(call.op, call.args, call.attrs, call.type_args, span)


def blocked_convolution(
    attrs: Any, inputs: Sequence[Any], types: Sequence[Any], out_type: Any, cpu: Processor
) -> Any:
    """For AlterOpLayout. None if our kernels do not take it."""
    layouts = attrs.data_layout, attrs.kernel_layout
    if layouts != ("NCHW", "OIHW") or not stages.are_static_floats([*types, out_type]):
        return None
    channels, filters, groups = extents(types[0])[1], extents(types[1])[0], int(attrs.groups)
    if groups != 1 and not groups == channels == filters:
        return None
    inner, outer = (convolution.channel_block(count, cpu) for count in (channels, filters))
    make = relay.nn.contrib_conv2d_nchwc if groups == 1 else relay.nn.contrib_depthwise_conv2d_nchwc
    changes = {
        "channels": filters,
        "kernel_size": extents(types[1])[2:],
        "data_layout": f"NCHW{inner}c",
        "kernel_layout": f"OIHW{inner if groups == 1 else 1}i{outer}o",
        "out_layout": f"NCHW{outer}c",
    }
    return make(*inputs, **{name: attrs[name] for name in attrs.keys()} | changes)  # noqa: SIM118
