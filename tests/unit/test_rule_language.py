"""Helpers, named patterns, alternatives, guards on defects, and the stated order of rules."""

import re

import pytest
from support import ops, parse, rules_fired

from onnx_rewrite import RuleError, rewrite
from onnx_rewrite.engine import overlaps, rulesets
from onnx_rewrite.engine.legality import KINDS
from onnx_rewrite.targets import targetfile


@pytest.fixture
def written(tmp_path):
    def write(text, name="rules.yaml"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def rule(name, match, replace="Neg(x)", **more):
    fields = {"name": name, "match": match, "replace": replace, "exactness": "exact", **more}
    return "- {" + ", ".join(f'{key}: "{content}"' for key, content in fields.items()) + "}\n"


def test_a_helper_of_another_file_serves_guards_and_replacements(written):
    written("helpers:\n  is_flat(x): rank(x) == 1\n  twice(x, by=2): x * by\n", "shared.yaml")
    path = written(
        "import: shared.yaml\nrules:\n" + rule("a", "acme.Op(x)", "twice(x)", when="is_flat(x)")
    )
    flat, square = (parse(f"(float[{d}] x) => (y) {{ y = acme.Op(x) }}") for d in ("2", "2,2"))
    assert [ops(rewrite(model, rules=path).model) for model in (flat, square)] == [["Mul"], ["Op"]]


@pytest.mark.parametrize(
    ("body", "fires"),
    [("s = Mul(x, x)", True), ("s = Pow(x, two)", True), ("s = Mul(x, two)", False)],
)
def test_a_named_pattern_takes_any_of_its_alternatives(written, body, fires):
    text = "patterns:\n  squared(x): Pow(x, 2) | Mul(x, x)\nrules:\n"
    path = written(text + rule("a", "Sqrt(squared(x))", "Abs(x)"))
    model = parse(f"(float[2] x) => (y) <float two = {{2}}> {{ {body} y = Sqrt(s) }}")
    assert (ops(rewrite(model, rules=path).model) == ["Abs"]) == fires


def test_a_name_of_an_alternative_that_was_not_taken_is_none(written):
    path = written(rule("a", "acme.Op((n := Neg(x)) | x)", "Relu(x) if n else Tanh(x)"))
    model = parse("(float[2] x) => (y, z) { n = Neg(x) y = acme.Op(n) z = acme.Op(x) }")
    assert ops(rewrite(model, rules=path).model) == ["Relu", "Tanh"]


@pytest.mark.parametrize(
    ("guard", "target", "fires"),
    [
        ("has_defect(y, 'shrink-negative-threshold')", "relax", True),
        ("has_defect(y, 'relay/shrink-negative-threshold')", "relax", False),
        ("has_defect(y, 'relay/shrink-negative-threshold')", "tvm", True),
        ("has_defect(y, 'dynamic', 'dtype')", "tvm", False),
        ("only_defects(y, 'relay')", "tvm", False),
        ("only_defects(y, 'relay')", "relay", True),
    ],
)
def test_a_guard_asks_which_defect_a_node_has(written, guard, target, fires):
    path = written(rule("a", "y := Shrink(x, **_)", when=guard, stage="legalise"))
    model = parse("(float[2] x) => (y) { y = Shrink<lambd = -1.0>(x) }")
    assert rules_fired(rewrite(model, rules=path, target=target)) == ["a"] * fires


def test_every_defect_that_our_rules_ask_for_exists():
    known = {*KINDS, *targetfile.IMPORTERS}
    known.update(*(targetfile.built_in(name).defects for name in targetfile.built_in_names()))
    guards = " ".join(g for each in rulesets.built_in_rules().values() for g in each.guards)
    calls = " ".join(re.findall(r"(?:has_defect|only_defects)\(([^)]*)\)", guards))
    asked = set(re.findall(r"'(?:\w+/)?([\w-]+)'", calls))
    assert asked and asked <= known


def test_the_hint_for_an_unknown_op_of_the_standard_domain_is_a_rule(written):
    model = parse("(float[2] x) => (y) { y = Plugin_TRT<gain = 2.0>(x) }")
    sketch = rewrite(model).blockers[0].hint.partition("--rules: ")[2].partition("; or")[0]
    assert ops(rewrite(model, rules=written(sketch.replace("...", "x * gain"))).model) == ["Mul"]


TWO = rule("a", "acme.Op(x)") + rule("b", "acme.Op(x)", "Relu(x)")


@pytest.mark.parametrize(("order", "op"), [("", "Neg"), ("- order: b > a", "Relu")])
def test_the_stated_order_picks_the_winner(written, order, op):
    model = parse("(float[2] x) => (y) { y = acme.Op(x) }")
    assert ops(rewrite(model, rules=written(TWO + order)).model) == [op]


@pytest.mark.parametrize(
    ("text", "is_reported"),
    [
        (TWO, True),
        (TWO + "- order: a > b", False),
        (TWO + "- order: b > ...", False),
        (rule("a", "acme.Op(Neg(x))") + rule("b", "acme.Op(Relu(x))"), False),
        (rule("a", "acme.Op(Neg(x))") + rule("b", "acme.Op(Relu(x) | x)"), True),
        (rule("a", "acme.Op(x, k=1)") + rule("b", "acme.Op(x, k=2)"), False),
        (rule("a", "acme.Op(x)", when="rank(x) == 1") + rule("b", "acme.Op(x)"), True),
        (
            rule("a", "acme.Op(x)", when="is_int(x)")
            + rule("b", "acme.Op(z)", "z", when="not is_int(z)"),
            False,
        ),
    ],
)
def test_two_rules_for_one_node_need_an_order(cli, written, text, is_reported):
    run = cli("rules", "test", written(text))
    assert ("a and b can take the same acme.Op" in run.out) == is_reported
    assert run.code == 0  # a file that passed before still does


@pytest.mark.parametrize("name", rulesets.set_names())
def test_no_two_of_our_rules_lack_an_order(name):
    order = rulesets.select_set(rulesets.set_names()).order
    assert [str(found) for found in overlaps.unordered(rulesets.select(name), order)] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TWO + "- order: a > b > a", "circle"),
        (TWO + "- order: a > c", "unknown rule 'c'"),
        (TWO + "- order: a", "first-rule > second-rule"),
        ("helpers:\n  f(x): f(x)\n", "unknown function 'f'"),
        ("helpers:\n  F(x): x\n", "lower-case name"),
        ("helpers:\n  f(x): x\nrules:\n" + rule("a", "Abs(x)", "f(x, x)"), r"takes \(x\)"),
        ("helpers:\n  f(x): Neg(x)\nrules:\n" + rule("a", "Abs(x)", when="f(x)"), "only `replace`"),
        ("patterns:\n  p(x, z): Neg(x)\n", "must bind its parameter 'z'"),
        ("import: rules.yaml\n", "includes itself"),
    ],
)
def test_a_mistake_is_told_with_its_line(written, text, cause):
    with pytest.raises(RuleError, match=rf"rules\.yaml:\d+: .*{cause}"):
        rulesets.select(written(text))
