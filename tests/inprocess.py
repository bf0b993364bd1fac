"""Run the command without the cost of a new process, in a folder of its own."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest

from onnx_rewrite.cli.main import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *words: Ran(main([*map(str, words)]), *capsys.readouterr())


def rules(*entries, name="mine.yaml"):
    """Write (name, match, replace[, exactness]) as a rule file, and give the flag for it."""
    keys = ("name", "match", "replace", "exactness")
    listed = [{"exactness": "close"} | dict(zip(keys, entry, strict=False)) for entry in entries]
    Path(name).write_text(json.dumps(listed))
    return f"--rules=default,{name}"
