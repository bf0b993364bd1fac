"""RoiAlign, with a vector along the channels, so that each sample's weights serve them all."""

from __future__ import annotations

from typing import Any, NamedTuple

from tvm import relax, tirx

from ....dims import dims_of
from ....importing.kernel_ops import AlignRegions
from .. import handwritten
from ..handwritten import Array, Code, index, spread
from ..views import Graph, View, channels_last

_VECTORS = 8  # of channels at a time
_MOST_SAMPLES = 2.0**20  # along one side of a bin, whatever number a region holds


class _Side(NamedTuple):
    """Of a region, along one axis."""

    start: Any
    bin_size: Any
    samples: Any


class _Neighbours(NamedTuple):
    places: tuple[Any, Any]
    weights: tuple[Any, Any]
    is_inside: Any


def align_regions(graph: Graph, op: AlignRegions, call: relax.Call) -> View:
    image = graph.stored(graph.view(op.x), channels_last(4))
    operands = [image, *(graph.tensor(graph.view(x)) for x in (op.regions, op.images))]
    scale, dims = graph.constants[op.scale].item(), dims_of(call)
    width = min(dims[1], graph.cpu.lanes * _VECTORS)

    def write(code: Code, x: Array, regions: Array, images: Array, result: Array) -> None:
        (count, channels, *bins), sizes = result.dims, x.dims[1:3]
        with code.loop(count, in_threads=True) as region:
            image = code.value(_within(images.load(region).astype("int64"), x.dims[0]))
            corners = [regions.load(region, i) * _float(scale) for i in range(4)]
            down, across = (
                _side(code, op, corners[1 - i], corners[3 - i], bins[i]) for i in range(2)
            )
            share = tirx.max(down.samples * across.samples, 1).astype("float32")
            means = code.array("float32", *bins, width)
            with code.loop(-(-channels // width)) as block:
                first = code.value(tirx.min(block * width, channels - width))
                with code.loop(bins[0]) as row, code.loop(bins[1]) as column:
                    total = code.variable(spread(0.0, width))
                    with code.loop(down.samples) as i, code.loop(across.samples) as j:
                        ys = _neighbours(code, down, row, i, sizes[0])
                        xs = _neighbours(code, across, column, j, sizes[1])
                        with code.when(tirx.And(ys.is_inside, xs.is_inside)):
                            for y, tall in zip(ys.places, ys.weights, strict=True):
                                for at, wide in zip(xs.places, xs.weights, strict=True):
                                    pixel = x.load(image, y, at, first, lanes=width)
                                    total.set(pixel * spread(tall * wide, width) + total.get())
                    means.store(total.get() / spread(share, width), row, column, 0)
                with code.loop(width) as c, code.loop(bins[0]) as row, code.loop(bins[1]) as column:
                    result.store(means.load(row, column, c), region, first + c, row, column)

    return View.of(handwritten.kernel(graph, "align_regions", write, operands, dims, "float32"))


def _float(number: float) -> Any:
    return tirx.const(number, "float32")


def _within(place: Any, size: Any) -> Any:
    return tirx.max(tirx.min(place, index(size) - 1), 0)


def _whole(number: Any, most: Any) -> Any:
    """Also of NaN and of what no integer holds."""
    is_plain = tirx.And(number >= _float(0), number <= most)
    return tirx.Select(is_plain, number, tirx.Select(number > most, most, _float(0))).astype(
        "int64"
    )


def _side(code: Code, op: AlignRegions, start: Any, end: Any, bins: int) -> _Side:
    start, end = (code.value(x - _float(0.5 * op.is_centred)) for x in (start, end))
    size = end - start if op.is_centred else tirx.max(_float(1), end - start)
    bin_size = code.value(size / code.value(_float(bins)))
    samples = (
        index(op.samples) if op.samples > 0 else _whole(tirx.ceil(bin_size), _float(_MOST_SAMPLES))
    )
    return _Side(start, bin_size, samples if op.samples > 0 else code.value(samples))


def _neighbours(code: Code, side: _Side, place: Any, sample: Any, size: Any) -> _Neighbours:
    within = (sample.astype("float32") + _float(0.5)) * side.bin_size
    at = (
        side.start
        + place.astype("float32") * side.bin_size
        + within / code.value(side.samples.astype("float32"))
    )
    at, last = code.value(at), code.value((index(size) - 1).astype("float32"))
    is_outside = tirx.Or(at < _float(-1), at > last + _float(1))
    at = code.value(tirx.min(last, tirx.max(_float(0), at)))
    low = code.value(_within(_whole(at, last), size))
    above = code.value(at - low.astype("float32"))
    is_inside = tirx.And(tirx.Select(is_outside, tirx.const(0), tirx.const(1)) > 0, index(size) > 0)
    return _Neighbours((low, _within(low + 1, size)), (_float(1) - above, above), is_inside)
