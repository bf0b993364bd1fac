"""Inputs for a decoder: a prompt with empty caches, and a step on the caches that it makes itself.

Caches of noise are no test. A trained decoder amplifies rounding a thousandfold on them.
"""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from onnx_rewrite.graph.model import Model
from onnx_rewrite.verify import inputs, sizing
from onnx_rewrite.verify.inputs import Feeds
from onnx_rewrite.verify.runtime import RunError, Values

_PAST, _PRESENT = "past_key_values.", "present."
_NO_TOKENS = re.compile("encoder|mask|position|use_cache")
_LENGTH_AXIS = 2  # of [batch, heads, length, head size]


def caches(model: Model) -> dict[str, str]:
    """For each input that is a cache of dynamic length, the output that feeds it."""
    outputs = {value.name for value in model.graph.outputs}
    return {
        value.name: present
        for value in inputs.fed(model)
        if value.name.startswith(_PAST) and len(value.shape or ()) == 4
        if not isinstance(value.dims[_LENGTH_AXIS], int)
        if (present := _PRESENT + value.name.removeprefix(_PAST)) in outputs
    }


def seeded(model: Model, answer: Callable[[Feeds], Values]) -> list[Feeds]:
    """Empty if it is no decoder, or does not take such inputs."""
    if not (carried := caches(model)):
        return []
    try:
        first, longer = (_prompt(model, carried, variant) for variant in (0, 1))
        sets = [first, _step(model, carried, longer, answer(longer))]
        for feeds in sets:
            answer(feeds)
    except (RunError, KeyError):  # the latter where onnxruntime lacks an op
        return []
    return sets


def _prompt(model: Model, carried: dict[str, str], variant: int) -> Feeds:
    empty = {(name, _LENGTH_AXIS): 0 for name in carried}
    feeds = inputs.fill(model, sizing.small(inputs.fed(model), variant, empty), variant)
    for name, array in feeds.items():
        if "position" in name:
            feeds[name] = np.broadcast_to(np.arange(array.shape[-1]), array.shape).astype(
                array.dtype
            )
        elif "mask" in name or "use_cache" in name:
            feeds[name] = np.full_like(array, "mask" in name)
        elif "encoder" in name and array.dtype.kind == "f":
            feeds[name] = array / 8  # as T5's are; larger ones saturate its unscaled attention
    return feeds


def _step(model: Model, carried: dict[str, str], prompt: Feeds, outputs: Values) -> Feeds:
    """One token more, or as many as the model always takes."""
    feeds = dict(prompt)
    others = (value for value in inputs.fed(model) if value.name not in carried)
    tokens = next((value for value in others if not _NO_TOKENS.search(value.name)), None)
    length = tokens.dims[1] if tokens and tokens.rank > 1 else None
    count = length if isinstance(length, int) else 1
    for value in inputs.fed(model):
        array = prompt[value.name]
        if value.name in carried:
            feeds[value.name] = outputs[carried[value.name]]
        elif "use_cache" in value.name:
            feeds[value.name] = np.ones_like(array)
        elif "position" in value.name:
            feeds[value.name] = array[..., -count:] + count
        elif "mask" in value.name and "encoder" not in value.name:
            feeds[value.name] = np.concatenate([array, array[..., :count]], axis=-1)
        elif value is tokens:
            feeds[value.name] = np.ascontiguousarray(array[:, :count])
    return feeds
