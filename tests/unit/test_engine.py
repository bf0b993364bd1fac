"""The rule language and the driver, as the author of a rule file meets them."""

import pytest
from support import assert_same_answers, command, ops, parse, rules_fired

from onnx_rewrite import RuleError, UsageError, rewrite


@pytest.fixture
def apply(tmp_path):
    def apply(source, *rules, **options):
        lines = [f"- {{name: mine{i}, exactness: exact, {rule}}}\n" for i, rule in enumerate(rules)]
        (tmp_path / "mine.yaml").write_text("".join(lines))
        return rewrite(parse(source), rules=tmp_path / "mine.yaml", target="onnx", **options)

    return apply


@pytest.mark.parametrize(
    "source",
    [
        "opset 11 (float[2,3] x) => (y) { y = ReduceMean<axes = [1]>(x) }",
        "opset 18 (float[2,3] x) => (y) <int64[1] a = {1}> { y = ReduceMean(x, a) }",
    ],
)
def test_a_keyword_is_an_attribute_or_an_input_as_the_opset_has_it(apply, source):
    rule = "match: 'ReduceMean(x, axes=[a])', replace: 'ReduceSum(x, axes=[a]) / dim(x, a)'"
    result = apply(source, rule)
    assert ops(result.model) == ["ReduceSum", "Div"]
    assert result.model.opset_import == parse(source).opset_import
    assert_same_answers(parse(source), result.model)


@pytest.mark.parametrize(("alpha", "fires"), [("", 1), ("<alpha = 0.01>", 1), ("<alpha = 0.5>", 0)])
def test_an_attribute_left_out_must_have_its_default(apply, alpha, fires):
    source = f"(float[2] x) => (y) {{ y = LeakyRelu{alpha}(x) }}"
    assert (
        len(rules_fired(apply(source, "match: LeakyRelu(x), replace: 'Max(x, x * 0.01)'"))) == fires
    )


@pytest.mark.parametrize(("dim", "fires"), [("4", 1), ("1", 0), ("n", 0)])
@pytest.mark.parametrize("guard", ["dim(x, 0) != 1", "not dim(x, 0) == 1"])
def test_only_a_true_guard_fires(apply, guard, dim, fires):
    rule = f"match: Abs(x), when: '{guard}', replace: 'Max(x, -x)'"
    assert len(rules_fired(apply(f"(float[{dim}] x) => (y) {{ y = Abs(x) }}", rule))) == fires


def test_true_or_unknown_is_true(apply):
    rule = "match: Abs(x), when: 'dim(x, 0) > 1 or rank(x) == 1', replace: 'Max(x, -x)'"
    assert rules_fired(apply("(float[n] x) => (y) { y = Abs(x) }", rule)) == ["mine0"]


@pytest.mark.parametrize(
    ("node", "fires"), [("Mul(two, x)", 1), ("Div(x, two)", 1), ("Div(two, x)", 0)]
)
def test_alternatives_and_both_orders_of_a_commutative_op(apply, node, fires):
    source = f"(float[2] x) => (y) <float two = {{2}}> {{ y = {node} }}"
    assert len(rules_fired(apply(source, "match: 'Mul|Div(x, 2)', replace: x + x"))) == fires


def test_a_name_used_twice_is_one_value(apply):
    rule = "match: 'Add(x, x)', replace: x * 2"
    assert not rules_fired(apply("(float[2] a, float[2] b) => (y) { y = Add(a, b) }", rule))
    assert apply("(float[2] a) => (y) { y = Add(a, a) }", rule).trace


def test_a_replacement_may_have_several_outputs(apply):
    rule = 'match: acme.Halves(x), replace: "a, b = Split(x, axis=0)\\n[b, a]"'
    result = apply("(float[4] x) => (p, q) { p, q = acme.Halves(x) }", rule)
    assert [list(node.output) for node in result.model.graph.node] == [["q", "p"]]


def test_rules_reach_into_subgraphs(apply):
    source = """(float[2] x, bool c) => (y) { y = If(c) <
      then_branch = a () => (p) { p = Abs(x) }, else_branch = b () => (q) { q = Neg(x) }> }"""
    result = apply(source, "match: Abs(x), replace: 'Max(x, -x)'")
    assert rules_fired(result) == ["mine0"]
    assert_same_answers(parse(source), result.model)


def test_a_replacement_of_another_shape_is_refused(apply):
    source = "(float[2,3] x) => (y) { y = Abs(x) }"
    assert not rules_fired(apply(source, "match: Abs(x), replace: Transpose(x)"))


def test_an_op_that_the_opset_lacks_raises_it_and_keeps_the_others_meaning(apply):
    source = "opset 8 (float[2,3,4] x) => (y) { s = Softmax<axis = 1>(x) y = Abs(s) }"
    result = apply(source, "match: Abs(x), replace: 'Where(x < 0, -x, x)'")
    assert result.model.opset_import[0].version == 13
    assert_same_answers(parse(source), result.model)


def test_a_pattern_does_not_mistake_the_old_softmax_for_the_new(apply):
    source = "opset 11 (float[2,3,4] x) => (y) { y = Softmax<axis = 1>(x) }"
    assert not rules_fired(
        apply(source, "match: 'Softmax(x, axis=a)', replace: 'acme.Softmax(x, dim=a)'")
    )


def test_rules_that_undo_each_other_are_named(apply):
    rules = "match: Relu(x), replace: 'Max(x, 0)'", "match: 'Max(x, 0)', replace: Relu(x)"
    with pytest.raises(RuleError, match="mine0, mine1"):
        apply("(float[2] x) => (y) { y = Relu(x) }", *rules)


def test_a_skipped_rule_does_not_fire_and_a_misspelt_one_is_corrected():
    model = parse("(float[2] x) => (y) { i = Identity(x) y = Relu(i) }")
    assert ops(rewrite(model, skip="remove-identity").model) == ["Identity", "Max"]
    with pytest.raises(UsageError, match="did you mean 'remove-identity'"):
        rewrite(model, skip="remove-identiy")


def test_rules_test_catches_a_wrong_rule_and_says_why_one_does_not_fire(tmp_path):
    (tmp_path / "mine.yaml").write_text("""
- {name: wrong, match: Abs(x), replace: Relu(x), exactness: exact,
   examples: {fires: ['(float[9] x) => (y) { y = Abs(x) }']}}
- {name: shy, match: Neg(x), when: rank(x) == 2, replace: 0 - x, exactness: exact,
   examples: {fires: ['(float[9] x) => (y) { y = Neg(x) }']}}
""")
    run = command("rules", "test", tmp_path / "mine.yaml")
    assert run.returncode == 1
    assert "values of output 0 differ" in run.stdout
    assert "`rank(x) == 2` is false" in run.stdout
