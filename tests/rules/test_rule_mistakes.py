"""A mistake in a user's rule file is told with file, line and cause, when the file is loaded."""

import re
import shutil

import pytest
from support import ops, parse

from onnx_rewrite import RuleError, rewrite
from onnx_rewrite.engine import mistakes, rulesets, vocabulary
from onnx_rewrite.engine.yamlfile import BUILT_IN

RULE = """\
# Acme's Swish, café edition.
- name: convert-swish
  match: acme.Swish(x, beta=b)
  when: rank(x) >= 1
  replace: |
    gate = Sigmoid(x * b)
    Mul(x, gate)
  exactness: exact
"""
MODEL = "(float[2] x) => (y) { y = acme.Swish<beta = 2.0>(x) }"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le"])
def test_a_rule_file_works_as_editors_save_it(tmp_path, encoding, newline):
    (path := tmp_path / "rules.yaml").write_text(RULE, encoding, newline=newline)
    assert ops(rewrite(parse(MODEL), rules=path).model) == ["Mul", "Sigmoid", "Mul"]


def test_another_encoding_is_named(tmp_path):
    (path := tmp_path / "rules.yaml").write_text(RULE, "cp1252")
    with pytest.raises(RuleError, match="line 1 is not UTF-8"):
        rulesets.select(path)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("  when", "\twhen", 4, "not tabs"),
        ("name: ", "name:\u00a0", 3, "line 2 has a no-break space"),
        ("  when", "  wen", 4, "unknown key 'wen'; did you mean 'when'"),
        ("  when", "  match", 4, "given twice"),
        ("  exactness: exact\n", "", 2, "'exactness' is missing"),
        ("s: exact", "s: exakt", 8, "did you mean 'exact'"),
        ("s: exact", "s: exact\n  stage: legalize", 9, "did you mean 'legalise'"),
        ("s: exact", "s: exact\n  hazard: maybe", 9, "true or false"),
        ("s: exact", "s: exact\n  since: new", 9, "whole number"),
        ("s: exact", "s: !!python/object/apply:os.getpid []", 8, "tags are not allowed"),
        ("s: exact", "s: exact\n- pass: os.getpid", 9, "unknown built-in rule"),
        ("s: exact", "s: exact\n- include: nowhere.yaml", 9, "no rule set or file"),
        ("s: exact", "s: exact\n- include: " + "n" * 300, 9, "no rule set or file"),
        ("s: exact", "s: exact\n---\n- a", 10, "second YAML document"),
        ("s: exact", "s: exact\x07", 8, "not YAML"),
        ("convert-swish", "convert swish", 2, "letters, digits and dashes"),
        ("beta=b)", "beta: b)", 3, "quote text"),
        ("beta=b)", "beta=b", 3, "cannot read the expression"),
        ("acme.Swish(x, beta=b)", "x", 3, "an op at its top"),
        ("acme.Swish(x, beta=b)", "Rellu(x)", 3, "did you mean 'Relu'"),
        ("acme.Swish(x, beta=b)", "relu(x)", 3, "did you mean 'Relu'"),
        ("acme.Swish(x, beta=b)", "Softmax(x, dim=b)", 3, "no operand 'dim'"),
        ("acme.Swish(x, beta=b)", "Softmax(x, b)", 3, "at most 1 input"),
        ("acme.Swish(x, beta=b)", "Relu(x + b)", 3, "not allowed in a pattern"),
        ("rank(x) >= 1", "rank(z) >= 1", 4, "'z' is not bound"),
        ("rank(x) >= 1", "rank(_) >= 1", 4, "binds nothing"),
        ("rank(x) >= 1", "rnak(x) >= 1", 4, "did you mean 'rank'"),
        ("rank(x) >= 1", "dim(x) >= 1", 4, "wrong arguments for dim"),
        ("rank(x) >= 1", "rank(x) = 1", 4, "cannot read the expression"),
        ("rank(x) >= 1", "dtype(x) == 'float'", 4, "did you mean 'float32'"),
        ("rank(x) >= 1", "dtype(x) in ['float32', 'fp16']", 4, "unknown dtype 'fp16'"),
        ("rank(x) >= 1", "dtype(x) == \u201cfloat32\u201d", 4, "invalid character"),
        ("rank(x) >= 1", "[dim(x, 0) > 1, b > 0]", 4, "quote each guard"),
        ("rank(x) >= 1", "[1, 2] == shape(x)", 4, "quote text"),
        ("rank(x) >= 1", "all(i for i in shape(x)) and i", 4, "'i' is not bound"),
        ("rank(x) >= 1", "Relu(x)", 4, "only `replace` may"),
        ("rank(x) >= 1", "x.shape == [2]", 4, "not allowed"),
        ("rank(x) >= 1", "x.__class__", 4, "not allowed"),
        ("rank(x) >= 1", "__import__('os')", 4, "unknown function"),
        ("rank(x) >= 1", "'(lambda: 1)()'", 4, "unknown function"),
        ("gate = Sigmoid(x * b)", "import os", 6, "only `name = expression`"),
        ("Sigmoid(x * b)", "np.exp(x)", 6, "not Python"),
        ("Sigmoid(x * b)", "x.sigmoid()", 6, "not Python"),
        ("Sigmoid(x * b)", "Cast(x)", 6, "needs its operand 'to'"),
        ("Sigmoid(x * b)", "Cast(x, to='double')", 6, "did you mean 'float64'"),
        ("Sigmoid(x * b)", "cast(x, 'int')", 6, "unknown dtype"),
        ("Sigmoid(x * b)", "Softmax(x, axis='last')", 6, "takes no text"),
        ("Mul(x, gate)", "Mul(x, gaet)", 7, "did you mean 'gate'"),
        ("Mul(x, gate)", "Mul(x)", 7, "needs its operand 'B'"),
        ("Mul(x, gate)", "y = Mul(x, gate)", 7, "as the last line"),
    ],
)
def test_a_mistake_is_told_on_loading(tmp_path, old, new, line, cause):
    assert RULE.count(old) == 1
    (path := tmp_path / "rules.yaml").write_text(RULE.replace(old, new), "utf-8")
    with pytest.raises(RuleError) as raised:
        rulesets.select(path)
    assert str(raised.value).startswith(f"{path}:{line}: ")
    assert cause in str(raised.value)


@pytest.mark.parametrize("result", ["'text'", "rank(b)", "[[x]]"])
def test_a_mistake_that_takes_a_model_to_show_has_its_line_too(tmp_path, result):
    (path := tmp_path / "rules.yaml").write_text(RULE.replace("Mul(x, gate)", result), "utf-8")
    with pytest.raises(RuleError, match=r"rules\.yaml:6: "):
        rewrite(parse(MODEL), rules=path)


def test_the_variable_of_a_loop_does_not_overwrite_a_bound_name(tmp_path):
    changed = RULE.replace("rank(x) >= 1", "all(x > 0 for x in shape(x))")
    (path := tmp_path / "rules.yaml").write_text(changed, "utf-8")
    assert ops(rewrite(parse(MODEL), rules=path).model) == ["Mul", "Sigmoid", "Mul"]


def test_our_own_rules_hold_no_such_mistake(monkeypatch, tmp_path):
    """They skip these checks at run time, to start quickly; a copy elsewhere does not."""
    monkeypatch.setattr(mistakes, "check_op", lambda *_: None)  # an old onnx lacks some ops
    monkeypatch.setattr(vocabulary, "INTERNAL", frozenset())
    shutil.copytree(BUILT_IN, tmp_path / "rules")
    for path in (tmp_path / "rules").glob("*/*.yaml"):
        path.write_text(re.sub(r"- pass: \S*\.", "- pass: ", path.read_text()))
    copies = [tmp_path / "rules/sets" / f"{name}.yaml" for name in rulesets.set_names()]
    copied = {rule.name: rule.ops for rule in rulesets.select(copies) if not rule.is_built_in}
    assert len(copied) > 50
    assert copied == {
        rule.name: rule.ops for rule in rulesets.built_in_rules().values() if rule.text
    }
