"""Normalisations."""

from __future__ import annotations

from onnx_rewrite.probe.sketch import Sketch, generates


def _image(s: Sketch, channels: int, least: int = 1) -> list[int]:
    """Enough elements for a variance that is not mostly rounding."""
    only_batch = s.chance()
    sizes = [s.between(3, 5) if only_batch else s.dim(3, 5) for _ in range(s.between(least, 3))]
    return [s.dim(2, 3), channels, *sizes]


@generates("BatchNormalization", cases=16)
def batch_norm(s: Sketch) -> None:
    shape, dtype = _image(s, s.between(1, 3), least=0), s.dtype(usual=0.7)
    spatial, trains = s.maybe(0, 1) if s.opset < 9 else None, s.opset >= 14 and s.chance(0.3)
    each = shape[1:] if spatial == 0 else shape[1:2]
    s.node(
        s.input(shape, dtype),
        *(s.weight(each, dtype, 0.5, 2) for _ in range(4)),
        outputs=3 if trains else 1,
        training_mode=1 if trains else s.maybe(0),
        spatial=spatial,
        epsilon=s.maybe(0.1),
        momentum=s.maybe(0.7),
    )


@generates("InstanceNormalization GroupNormalization")
def instance_norm(s: Sketch) -> None:
    dtype, groups = s.dtype(), s.pick(1, 2, 4)
    count = groups if s.op == "GroupNormalization" and s.opset < 21 else 4
    x, scale, bias = (
        s.input(_image(s, 4), dtype),
        s.weight([count], dtype),
        s.weight([count], dtype),
    )
    s.node(x, scale, bias, num_groups=groups, epsilon=s.maybe(0.1))


@generates("LayerNormalization RMSNormalization", cases=16)
def layer_norm(s: Sketch) -> None:
    dtype, is_layer = s.dtype(), s.op == "LayerNormalization"
    outer, inner = s.shape(0, 2), [s.between(3, 5) for _ in range(s.pick(1, 1, 2))]
    each = s.pick(inner, inner, inner[-1:], [1])
    s.node(
        s.input(outer + inner, dtype),
        s.weight(each, dtype),
        s.weight(each, dtype) if is_layer and s.chance() else None,
        outputs=s.pick(1, 1, 2, 3) if is_layer else 1,
        axis=s.pick(len(outer), -len(inner)),
        epsilon=s.maybe(0.1),
        stash_type=s.maybe(1),
    )


@generates("LpNormalization", cases=8)
def lp_norm(s: Sketch) -> None:
    shape = s.shape(1, 4)
    x = s.feed(s.array(shape, s.dtype()).round())  # so that some norms are zero
    s.node(x, axis=s.maybe(s.axis(len(shape))), p=s.maybe(1, 2))


@generates("MeanVarianceNormalization", cases=8)
def mean_variance_norm(s: Sketch) -> None:
    x = s.input([s.dim(), s.dim(), s.dim(3, 4), s.dim(3, 4)])
    s.node(x, axes=s.maybe([2, 3], [1, 2, 3], [0, 2, 3]), epsilon=s.maybe(0.1))


@generates("LRN", cases=8)
def lrn(s: Sketch) -> None:
    x = s.input([s.dim(), s.dim(3, 6), s.dim(), s.dim()], s.dtype(usual=0.7))
    s.node(x, size=s.pick(1, 3, 5), alpha=s.maybe(0.5), beta=s.maybe(0.4), bias=s.maybe(2.0))
