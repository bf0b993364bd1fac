"""A model repo's settings."""

import json
from pathlib import Path

import onnx
import pytest
from files_support import refusal, run
from support import saved

from onnx_rewrite.cli import config

MODEL = "(float[batch,n] x, float[batch,1] z) => (y) { y = Add(x, z) }"
SWISH = """
- {name: convert-swish, match: "acme.Swish(x)", replace: "Mul(x, Sigmoid(x))", exactness: exact}
"""


@pytest.fixture
def repo(tmp_path, monkeypatch):
    (root := tmp_path / "repo").mkdir()
    for name in (".git", "vision", "text"):
        (root / name).mkdir()
    monkeypatch.chdir(root)
    return root


def options_for(model, *flags):
    """The options of a run of the main command, as its trace has them."""
    done = run(model, "out.onnx", "--trace", "trace.json", *flags)
    assert done.code in (0, 1), done.err
    return json.loads(Path("trace.json").read_text())["options"]


def shapes_of(path):
    inputs = onnx.load(path).graph.input
    return [[d.dim_param or d.dim_value for d in i.type.tensor_type.shape.dim] for i in inputs]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "head"), [("onnx-rewrite.toml", ""), ("pyproject.toml", "[tool.onnx-rewrite]\n")]
)
def test_the_main_command_takes_the_config_and_says_so(repo, name, head, encoding):
    text = f'{head}version = 1\ntarget = "relay"  # café\nskip = ["name-dims"]\n'
    (repo / name).write_text(text, encoding, newline="\r\n")
    model = saved(repo / "vision", MODEL)
    assert name in run(model, "out.onnx").err
    found = options_for(model)
    assert (found["target"], found["skip"]) == ("relay", ["name-dims"])
    assert options_for(model, "--target", "relax")["target"] == "relax"
    assert options_for(model, "--no-config")["target"] == "tvm"


def test_the_nearest_config_counts_and_none_above_the_repo(repo):
    (repo.parent / "onnx-rewrite.toml").write_text('target = "onnx"')
    (repo / "pyproject.toml").write_text('[project\ndependencies = ["onnx-rewrite"]')  # not for us
    (repo / "text/onnx-rewrite.toml").write_text('target = "relax"')
    (repo / "text/pyproject.toml").write_text('[tool.onnx-rewrite]\ntarget = "relay"')
    vision, text = (saved(repo / name, MODEL) for name in ("vision", "text"))
    assert [options_for(model)["target"] for model in (vision, text)] == ["tvm", "relax"]
    assert options_for(text, "--config", "text/pyproject.toml")["target"] == "relay"


def test_patterns_add_up_in_order(repo):
    (repo / "onnx-rewrite.toml").write_text("""
        dims = { batch = 1, absent = 9 }
        [models."vision/*.onnx"]
        shapes = { x = "?x3" }
        [models."wide.onnx"]
        shapes = { x = [-1, 8] }
    """)
    for folder, name, width in (("text", "a", "n"), ("vision", "a", 3), ("vision", "wide", 8)):
        options_for(saved(repo / folder, MODEL, f"{name}.onnx").relative_to(repo))
        assert shapes_of("out.onnx") == [[1, width], [1, 1]]


@pytest.mark.parametrize("flag", ["--dim=batch=4", "--shape=z=4,1"])
@pytest.mark.parametrize("pins", ["dims = { batch = 1, n = 3 }", "shapes = { x = [1, 3] }"])
def test_a_flag_wins_over_a_pin_of_the_other_kind(repo, pins, flag):
    (repo / "onnx-rewrite.toml").write_text(pins)
    options_for(saved(repo, MODEL), flag)
    assert shapes_of("out.onnx") == [[4, 3], [4, 1]]


def test_paths_are_relative_to_the_config(repo, monkeypatch):
    (repo / "onnx-rewrite.toml").write_text('rules = ["default", "text/acme.yaml"]')
    (repo / "text/acme.yaml").write_text(SWISH)
    saved(repo / "vision", "(float[2] x) => (y) { y = acme.Swish(x) }")
    monkeypatch.chdir(repo / "vision")
    assert "convert-swish" in run("model.onnx", "out.onnx").out


@pytest.mark.parametrize(
    ("pattern", "hits"),
    [
        ("*.onnx", "m a/m a/b/m"),
        ("/m.onnx", "m"),
        ("./m.onnx", "m"),
        ("a/*.onnx", "a/m"),
        ("a\\*.onnx", "a/m"),
        ("a/**/*.onnx", "a/m a/b/m"),
        ("a/**", "a/m a/b/m"),
        ("b/", "a/b/m"),
        ("**", "m a/m a/b/m"),
        ("c/**/m.onnx", ""),
    ],
)
def test_patterns_match_as_in_gitignore(pattern, hits):
    paths = ["m", "a/m", "a/b/m"]
    assert [p for p in paths if config.matches(pattern, Path(f"{p}.onnx").parts)] == hits.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('\ntraget = "relay"', "toml:2: unknown key 'traget'; did you mean 'target'"),
        ('[models."*"]\nshape = {}', "toml:2: unknown key 'shape'; did you mean 'shapes'"),
        ('[models."other/*"]\nversion = 1', "unknown key 'version'"),
        ('tvm-python = "sh"', "unknown key"),
        ("version = 2", "update onnx-rewrite"),
        ("target = relay", "not TOML"),
        ("target = \u201crelay\u201d", "line 1 has a left double quotation mark"),
        ("```toml\nversion = 1\n```", "remove the ``` lines"),
        ('target = "rleay"', "did you mean 'relay'"),
        ('target = ["relay"]', "must be text"),
        ("skip = [1]", "a list of names"),
        ('rules = ["missing.yaml"]', "no file missing.yaml"),
        ('rules = ["os:getpid"]', "unknown rule"),
        ('external-data = "yes"', "cannot be 'yes'"),
        ("shapes = [1, 3]", "must be a table"),
        ("shapes = { x = [1.5] }", "not a whole number"),
        ("shapes = { x = 3 }", "a list of dims"),
        ("shapes = { input.1 = [1] }", 'in quotes: "input.1"'),
        ("shapes = { y = [1] }", "no input 'y'"),
        ("dims = { batch = true }", "not a whole number"),
        ("[models]\nshapes = {}", "a table for each pattern"),
        ("[[models]]", "must be a table"),
        ("[tool.onnx_rewrite]", "must be written"),
    ],
)
def test_a_mistake_is_one_line(repo, text, cause):
    (repo / "onnx-rewrite.toml").write_text(text, "utf-8")
    model = saved(repo, MODEL)
    assert cause in refusal(model, "out.onnx")
    assert cause in refusal("check", model)


@pytest.mark.parametrize(
    "command", [["m.onnx", "out.onnx"], ["check", "m.onnx"], ["explain", "m.onnx"]]
)
@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ('rules = ["defualt"]', ":1: unknown rule or rule set 'defualt'"),
        ('skip = ["nothing"]', ":1: cannot skip the unknown rule 'nothing'"),
        ('target = "relux"', ":1: 'relux' is neither a target"),
        ('accept = ["nothing"]', ":1: cannot accept"),
        ("shapes = { w = [1] }", ": the model has no input 'w'"),
        ("shapes = { z = [1, 2] }", ": the shape [1, 2] contradicts"),
    ],
)
def test_an_error_in_the_settings_names_their_file(repo, command, setting, cause):
    saved(repo, MODEL, "m.onnx")
    (repo / "onnx-rewrite.toml").write_text(setting)
    assert f"onnx-rewrite.toml{cause}" in refusal(*command)


def test_an_error_in_a_flag_does_not_blame_the_settings(repo):
    (repo / "onnx-rewrite.toml").write_text('skip = ["fuse-softmax"]')
    assert ".toml" not in refusal(saved(repo, MODEL), "out.onnx", "--skip=nothing")


def test_the_settings_can_bound_a_dim(repo):
    (repo / "onnx-rewrite.toml").write_text('dims = { n = "<=8" }')
    assert options_for(saved(repo, MODEL))["dims"] == {"n": "<=8"}
