"""The hooks, installed by the real pre-commit, on real commits, with the real Git LFS."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from files_support import layers, write
from support import assert_same_answers, parse, saved
from test_check import RESIZE, SOFTMAX, UNTIDY

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.xdist_group("hook")  # so that pre-commit builds its environment once


class Repo:
    def __init__(self, folder, home):
        self.folder = folder
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        self.environment = inherited | {
            "GIT_CONFIG_GLOBAL": str(home / "gitconfig"),
            "PRE_COMMIT_HOME": str(home / "pre-commit"),
            "PIP_COMPILE": "0",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
        }

    def run(self, *words, check=True):
        done = subprocess.run(
            [str(word) for word in words],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert not check or done.returncode == 0, done.stdout
        return done

    def commit(self, *flags):
        self.run("git", "add", "-A")
        return self.run("git", "commit", "-m", "Change", *flags, check=False)

    def pre_commit(self, *words, check=True):
        return self.run(sys.executable, "-m", "pre_commit", *words, check=check)

    def use(self, hook, hooks):
        revision = hooks.run("git", "rev-parse", "HEAD").stdout.strip()
        (self.folder / ".pre-commit-config.yaml").write_text(
            f"repos:\n- repo: {hooks.folder}\n  rev: '{revision}'\n  hooks:\n  - id: {hook}\n"
        )
        self.pre_commit("install")


def require(program):
    if shutil.which(program) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


@pytest.fixture(scope="session")
def hooks(tmp_path_factory):
    """This checkout as it is now, committed or not, as a repo for pre-commit to install from."""
    require("git")
    home = tmp_path_factory.mktemp("hooks")
    (home / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    repo = Repo(home / "onnx-rewrite", home)
    for name in ("rewrite", "passes", "rules"):
        shutil.copytree(ROOT / name, repo.folder / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, repo.folder)
    repo.run("git", "init")
    assert repo.commit().returncode == 0
    return repo


@pytest.fixture
def repo(tmp_path, hooks):
    made = Repo(tmp_path, hooks.folder.parent)
    made.run("git", "init")
    return made


@pytest.mark.parametrize("source", [SOFTMAX, RESIZE], ids=["softmax", "resize"])
def test_a_commit_is_stopped_then_fixed_then_goes_through(repo, hooks, source):
    repo.use("onnx-rewrite", hooks)
    model = saved(repo.folder, source, "my model.onnx")
    original = model.read_bytes()
    stopped = repo.commit()
    assert (stopped.returncode, "a rewrite fixes it" in stopped.stdout) == (1, True), stopped.stdout
    assert model.read_bytes() == original

    repo.use("onnx-rewrite-fix", hooks)
    fixed = repo.commit()
    assert (fixed.returncode, "files were modified" in fixed.stdout) == (1, True), fixed.stdout
    assert_same_answers(parse(source), onnx.load(model))

    passed = repo.commit()
    assert (passed.returncode, "Passed" in passed.stdout) == (0, True), passed.stdout
    assert repo.run("git", "status", "--porcelain").stdout == ""


def test_a_change_to_a_data_file_alone_checks_its_model(repo, hooks):
    repo.use("onnx-rewrite", hooks)
    write(layers(), repo.folder / "models/net.onnx", "weights/{name}")
    saved(repo.folder, UNTIDY)
    assert repo.commit().returncode == 0
    (repo.folder / "models/weights/w1").write_bytes(b"short")
    stopped = repo.commit()
    assert (stopped.returncode, "models/net.onnx" in stopped.stdout) == (1, True), stopped.stdout


def test_with_git_lfs(repo, hooks, tmp_path_factory):
    require("git-lfs")
    repo.run("git", "lfs", "install")
    repo.run("git", "lfs", "track", "*.onnx", "*.data")
    repo.use("onnx-rewrite-fix", hooks)
    saved(repo.folder, SOFTMAX)
    write(layers(), repo.folder / "net.onnx", "net.onnx.data")
    assert [repo.commit().returncode for _ in range(2)] == [1, 0]
    assert repo.run("git", "show", "HEAD:model.onnx").stdout.startswith("version https://git-lfs")

    clone = Repo(tmp_path_factory.mktemp("clone"), hooks.folder.parent)
    clone.environment["GIT_LFS_SKIP_SMUDGE"] = "1"
    clone.run("git", "clone", repo.folder, ".")
    assert clone.pre_commit("run", "--all-files").stdout.count(".onnx: skipped") == 2
    clone.run("git", "lfs", "pull")
    assert clone.pre_commit("run", "--all-files", "--verbose").stdout.count(".onnx: ok") == 2


def test_a_symlinked_model_is_checked_and_a_name_with_a_dash_is_a_file(
    repo, hooks, tmp_path_factory
):
    repo.use("onnx-rewrite", hooks)
    for name in ("-notes", "--fix"):
        (repo.folder / name).write_text("Words.")
    assert repo.commit().returncode == 0
    (repo.folder / "-link.onnx").symlink_to(saved(tmp_path_factory.mktemp("store"), SOFTMAX))
    (repo.folder / "--fix").write_text("More words.")
    stopped = repo.commit()
    assert (stopped.returncode, "-link.onnx: 1 finding" in stopped.stdout) == (1, True)
    assert (repo.folder / "-link.onnx").is_symlink()
