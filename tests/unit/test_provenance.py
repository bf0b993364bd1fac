"""Every node of the output can be followed back to nodes of the input."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import parse

from onnx_rewrite import Trace
from onnx_rewrite.engine import rulesets
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.provenance import Provenance
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.verify import examples

# Each takes the float[n,4] `{a}`, and perhaps `{b}`, to the float[n,4] `{v}`.
BLOCKS = [
    "{v} = Add({a}, {b})",
    "{v} = Identity({a})",
    "{v} = Softsign({a})",
    "{v} = LpNormalization({a})",
    "{v} = acme.CustomSoftmax({a})",
    "{v} = Reshape({a}, flat)",
    "{v}k = Sqrt(w) {v} = Mul({a}, {v}k)",
    "{v}s = Shape({b}) {v} = Expand({a}, {v}s)",
    "{v}t = Transpose({a}) {v} = Transpose({v}t)",
    "{v}e = Exp({a}) {v}s = ReduceSum({v}e, one) {v} = Div({v}e, {v}s)",
    "{v} = If(c) <then_branch = t () => ({v}p) {{ {v}p = Softsign({a}) }}, "
    "else_branch = e () => ({v}q) {{ {v}i = Identity({b}) {v}q = Neg({v}i) }}>",
]


def assert_traceable(record):
    before = {node.id for node in record.loaded.read().graph.walk()}
    after = {node.id for node in record.model.graph.walk()}
    provenance = Provenance(Trace.from_json(record.trace.to_json()))
    assert (before | set(provenance.added_by)) - set(provenance.removed_by) == after
    for node in after:
        origins = provenance.origins(node)
        assert origins and set(origins) <= before, provenance.records[node]
        assert node in provenance.heirs(origins[0])


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(BLOCKS), st.integers(0, 9)), min_size=1, max_size=8),
       st.booleans())  # fmt: skip
def test_in_random_graphs(blocks, softmax):
    lines = [
        block.format(v=f"v{i + 1}", a=f"v{i}", b=f"v{back % (i + 1)}")
        for i, (block, back) in enumerate(blocks)
    ]
    model = parse(f"""(float[n,4] v0, bool c) => (float[n,4] v{len(lines)})
        <int64[2] flat = {{-1, 4}}, int64[1] one = {{1}}, float[4] w = {{1, 2, 3, 4}}>
        {{ {" ".join(lines)} }}""")
    assert_traceable(rewrite_model(model, Options(append_softmax=softmax)))


@pytest.mark.slow
def test_in_an_example_of_every_rule():
    firing = [examples.of(rule)[0] for rule in rulesets.built_in_rules().values() if rule.fires]
    assert firing
    for example in firing:
        assert_traceable(example.rewrite(example.model()))
