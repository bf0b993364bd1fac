"""The sample of a sampled test misses no case for long, and none that has changed."""

import subprocess

import pytest
import sampling

CASES = [f"lower-op{number}-fires-1" for number in range(40)]


@pytest.fixture
def commit(tmp_path):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *words], cwd=tmp_path, check=True, capture_output=True)

    def drawn_after(text):
        (tmp_path / "rules.yaml").write_text(text)
        git("add", ".")
        git("commit", "--allow-empty", "-m", "Change a rule")
        sampling.turn.cache_clear()
        sampling.changed_words.cache_clear()
        return {case for case in CASES if sampling.is_drawn("test_in_tvm", case, 4, tmp_path)}

    git("init")
    return drawn_after


def test_a_few_commits_in_a_row_run_every_case_once(commit):
    assert sorted(case for _ in range(4) for case in commit("")) == sorted(CASES)


def test_a_changed_rule_always_runs(commit):
    commit("")
    assert all(CASES[7] in commit(f"- name: lower-op7\n  when: {i}\n") for i in range(4))
