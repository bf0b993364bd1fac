"""A user's target file can say all that the built-in ones can, and old files keep their meaning."""

import re
import shutil

import pytest
from conftest import ROOT
from support import ops, parse

from onnx_rewrite import RewriteError, rewrite
from onnx_rewrite.targets import builtin, targetfile

ERF = "(float[2] x) => (y) { y = Erf(x) }"


def target(tmp_path, text, name="mine.yaml"):
    (tmp_path / name).write_text(f"version: 1\n{text}")
    return tmp_path / name


def reasons(source, path, rules=()):
    return [b.reason for b in rewrite(parse(source), target=path, rules=list(rules)).blockers]


@pytest.mark.parametrize("package", ["graph", "engine"])
def test_the_graph_and_the_engine_name_no_importer(package):
    files = list((ROOT / "rewrite" / package).rglob("*.py"))
    naming = [
        path.name for path in files if re.search(r"(?i)\brela[xy]|_rela[xy]", path.read_text())
    ]
    assert files
    assert naming == []


@pytest.mark.parametrize("name", builtin.names())
def test_a_copy_of_a_built_in_target_is_a_users_file_with_the_same_effect(tmp_path, name):
    shutil.copytree(ROOT / "rules/targets", tmp_path / "copy")
    model = parse("""(float[n,4] x, float[m,4] z) => (y) <int64[1] a = {1}, int64[1] b = {-1}> {
        s = Slice(x, a, b) t = Add(s, z) y = Softplus(t) }""")
    ours, theirs = (rewrite(model, target=t) for t in (name, tmp_path / f"copy/{name}.yaml"))
    assert ours.trace
    assert (theirs.model, theirs.blockers) == (ours.model, ours.blockers)


def test_an_importer_of_ones_own_is_named_in_its_blockers(tmp_path):
    path = target(tmp_path, "importer: acme\nopset: 18\ndtypes: float32\nops: {Add Mul: {}}")
    result = rewrite(parse("(float[2] x) => (y) { y = Sin(x) }"), target=path)
    assert {blocker.importers for blocker in result.blockers} == {("acme",)}
    assert not rewrite(parse("(float[2] x) => (y) { y = Add(x, x) }"), target=path).blockers


def test_an_importer_derived_from_ours_gets_its_rules(tmp_path):
    path = target(tmp_path, "extends: relay\nimporter: acme")
    model = parse("(float[3,4] x, int64[2,1] i) => (y) { y = GatherND(x, i) }")
    result = rewrite(model, target=path)
    assert "Where" in ops(result.model)
    assert (result.model, result.blockers) == (rewrite(model, target="relay").model, [])


def test_a_defect_can_be_added_and_taken_away_by_its_id(tmp_path):
    target(
        tmp_path,
        "extends: relax\ndefects:\n  short-erf: {ops: Erf, reason: too short, unless: size(x) > 2}",
        "base.yaml",
    )
    assert reasons(ERF, tmp_path / "base.yaml") == ["too short"]
    assert reasons(ERF, target(tmp_path, "extends: base.yaml\nwithout_defects: short-erf")) == []
    assert "short-erf" not in targetfile.built_in("relax").defects


def test_the_older_keys_keep_their_meaning(tmp_path):
    path = target(
        tmp_path,
        """extends: relay
ops:
  Neg: {blurs: true}
  Erf:
    needs:
      lost: not erased(x)
""",
    )
    assert reasons(ERF, path) == []
    assert reasons("(float[2] x) => (y) { n = Neg(x) y = Erf(n) }", path)[-1] == "lost"


def test_a_defect_can_use_helpers_of_the_file_that_it_extends(tmp_path):
    target(tmp_path, "extends: relax\nhelpers:\n  is_small(n): n < 3", "base.yaml")
    mine = """extends: base.yaml
defects:
  short-erf: {ops: Erf, reason: too short, let: count = size(x), when: is_small(count)}"""
    assert reasons(ERF, target(tmp_path, mine)) == ["too short"]
    assert reasons("(float[3] x) => (y) { y = Erf(x) }", target(tmp_path, mine)) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: relax\nwithout_defects: lrn-ranks", "did you mean .*lrn-rank"),
        ("extends: relax\ndefects: {lrn-rank: {ops: LRN, reason: r, unless: true}}", "is taken"),
        ("extends: relax\ndefects: {mine: {ops: LRN, reason: r, unless: nope(x)}}", "nope"),
        ("extends: relax\ndefects: {mine: {ops: LRN, reason: r}}", "one of `when` and `unless`"),
        ("extends: relax\nhelpers: {f(x): Neg(x)}", "cannot make a node"),
        ("extends: mine.yaml", "extends itself"),
        ("importer: acme", "needs `extends`"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    with pytest.raises(RewriteError, match=f"(?i)mine.yaml.*{message}"):
        reasons(ERF, target(tmp_path, text))
