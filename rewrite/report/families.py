"""Sort the built-in rules into families, by the name of the file that lists them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from onnx_rewrite.engine import rulesets
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.engine.yamlfile import BUILT_IN


class Family(NamedTuple):
    name: str
    title: str
    files: str  # without folder or ending


_MODEL = Family("model", "the model as a whole, and what flags ask for", "model")
_OPT_IN = Family("opt-in", "the sets that are not in the default", "")
_FAMILIES = (
    _MODEL,
    Family("folding", "constants, duplicates and nodes that do nothing", "folding noops"),
    Family("any-op", "attributes, outputs, dtypes and versions of any op", "signatures fallbacks"),
    Family("shapes", "dynamic dims, bounds and barriers", "shapes bounded"),
    Family("elementwise", "arithmetic, activations and casts", "elementwise dynamic_math"),
    Family("movement", "reshaping, slicing and transposing", "movement"),
    Family("indexing", "gathers, scatters, sorting, masks and running totals", "indexing"),
    Family("reductions", "reductions, softmax and losses", "reductions softmax losses"),
    Family("linear", "matrix products and Fourier transforms", "linear signal"),
    Family("convolution", "convolutions, pools and padding", "convolution"),
    Family("transformers", "normalisations and attention", "normalisation attention"),
    Family("vision", "resizing, sampling, regions and suppression", "resize vision"),
    Family("control", "branches, loops, sequences and RNNs", "control sequences recurrent"),
    Family("quantised", "quantised weights and activations", "quantised"),
    Family("onnxruntime", "onnxruntime's own ops, and the experimental ones", "microsoft legacy"),
    Family("ml", "the ops of ai.onnx.ml", "ml"),
    Family("releases", "what only another release or device gets wrong", "releases gpu"),
    Family("strict", "NaN, infinity, float16 sums, ties and extremes", "strict"),
    _OPT_IN,
)


def group(rules: Iterable[Rule]) -> dict[Family, list[Rule]]:
    """A file that no family names is a family of its own."""
    by_file = {file: family for family in _FAMILIES for file in family.files.split()}
    by_rule = dict.fromkeys(rulesets.built_in_rules(), _OPT_IN)
    for stage in ("convert", "simplify", "legalise"):
        for path in sorted((BUILT_IN / stage).glob("*.yaml")):
            family = by_file.get(path.stem) or Family(path.stem, path.stem, path.stem)
            by_rule |= {rule.name: family for rule in rulesets.resolve(path)[0].rules}
    by_rule |= {rule.name: by_file["strict"] for rule in rulesets.select("strict")}
    grouped: dict[Family, list[Rule]] = {family: [] for family in _FAMILIES}
    for rule in rules:
        grouped.setdefault(by_rule.get(rule.name, _MODEL), []).append(rule)
    return {family: members for family, members in grouped.items() if members}
