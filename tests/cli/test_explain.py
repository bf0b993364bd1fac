"""`explain`."""

from pathlib import Path

import pytest
from inprocess import rules
from support import saved

MODEL = """opset 11 (float[3,3] x) => (y, z) <float[3] c = {1, 4, 9}> {
    e = Exp(x) s = ReduceSum<axes = [1]>(e) soft = Div(e, s)
    root = Sqrt(c) y = Div(soft, root)
    f = Exp(y) t = ReduceSum<axes = [1], keepdims = 0>(f) z = Div(f, t) }"""


@pytest.fixture
def explain(cli):
    return lambda *words, source=MODEL: cli("explain", saved(Path(), source), *words)


def test_what_became_of_a_node(explain):
    ran = explain("e")
    assert ran.code == 0 and "Exp 'e' is in the input, and is rewritten" in ran.out
    assert "fuse-softmax (close)" in ran.out and "became Softmax 'soft/Softmax'" in ran.out
    assert "became the constant 'root'" in explain("root").out
    assert "read by Exp 'e'" in explain("x").out


def test_where_a_node_came_from_through_several_rules(explain):
    flag = rules(("open", "acme.Square(x)", "acme.Power(x)"), ("close", "acme.Power(x)", "x * x"))
    ran = explain("y/Mul", flag, source="(float[2] x) => (y) { y = acme.Square(x) }")
    assert "comes from acme.Square 'y'" in ran.out
    assert ran.out.index("step 1, open") < ran.out.index("step 2, close")


def test_a_node_that_stays_shows_its_blockers_and_the_rules_that_declined(explain):
    assert "fuse-softmax did not fire" in explain("z").out
    ran = explain("y", source="(float[2] x) => (y) { y = acme.Square(x) }")
    assert "stays" in ran.out and "blocker: acme.Square 'y'" in ran.out


def test_the_nearest_miss_of_a_rule_comes_first(explain):
    out = explain("--rule=fuse-softmax").out
    assert out.startswith("fuse-softmax fired 1 time\n")
    assert out.index("Div 'z': 0 is not the constant 1") < out.index("Div 'y':")


def test_a_guard_that_fails_is_quoted(explain):
    Path("mine.yaml").write_text(
        "- {name: mine, match: Exp(x), when: rank(x) == 5, replace: x, exactness: exact}"
    )
    out = explain("--rule=mine", "--rules=default,mine.yaml").out
    assert "mine did not fire" in out and "Exp 'f': `rank(x) == 5` is false" in out


def test_a_rule_that_is_never_tried_says_why(explain):
    source = "(float[2] x) => (y) { y = acme.Square(x) }"
    flag = rules(*((name, f"{domain}.Square(x)", "x * x") for name, domain in
                   (("early", "acme"), ("late", "acme"), ("typo", "acne"))))  # fmt: skip
    assert "early came first" in explain("--rule=late", flag, source=source).out
    assert "it has acme.Square" in explain("--rule=typo", flag, source=source).out


def test_long_lists_are_cut_unless_all_is_given(explain):
    chain = " ".join(f"v{i + 1} = Identity(v{i})" for i in range(30))
    source = f"(float[2] v0) => (float[2] y) {{ {chain} y = Neg(v30) }}"
    assert "18 more; --all" in explain(source=source).out
    assert explain("--all", source=source).out.count("  step ") == 30


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sofd"], "did you mean 'soft'"),
        (["--rule=fuse-sofmax"], "did you mean 'fuse-softmax'"),
        (["--rule=fuse-softmax", "--skip=fuse-softmax"], "is skipped"),
        (["e", "--rule=fuse-softmax"], "not both"),
    ],
)
def test_bad_usage(explain, words, message):
    ran = explain(*words)
    assert (ran.code, ran.out) == (2, "") and message in ran.err
