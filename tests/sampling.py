"""Which cases of a sampled test run: a share that turns with the commit, and what has changed."""

import functools
import re
import subprocess
import zlib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def _git(root, *words):
    """Empty where it fails, as in a source archive."""
    done = subprocess.run(["git", *words], cwd=root, capture_output=True, text=True, check=False)
    return done.stdout


@functools.cache
def turn(root=ROOT):
    """It goes up by one with each commit, so `one_in` commits in a row run every case."""
    return int(_git(root, "rev-list", "--count", "HEAD") or 0)


@functools.cache
def changed_words(root=ROOT):
    """The names in and around the lines that are not yet upstream, or that the last commit made."""
    upstream = _git(root, "merge-base", "HEAD", "@{upstream}").strip()
    is_ahead = upstream and upstream != _git(root, "rev-parse", "HEAD").strip()
    since = upstream if is_ahead else "HEAD~"
    lines = _git(root, "diff", "--unified=25", since, "--", "*.py", "*.yaml")
    return set(re.findall(r"\w+(?:-\w+)*", lines))


def subject(case):
    """The rule, defect or op in a case's id, such as `relax-lower-pad-fires-1` or `Pad#3`."""
    return re.sub(r"^rela[xy]-|(-fires-\d+|#\d+)?(-rela[xy])?$", "", case).rpartition(".")[2]


def is_drawn(test, case, one_in, root=ROOT):
    """It goes by the name, so a new case moves no other in or out."""
    is_changed = not changed_words(root).isdisjoint({test, subject(case)})
    return is_changed or (zlib.crc32(f"{test}[{case}]".encode()) + turn(root)) % one_in == 0


def is_due(item):
    if item.get_closest_marker("slow"):
        return False
    sampled = item.get_closest_marker("sampled")
    return not sampled or is_drawn(item.originalname, item.callspec.id, sampled.kwargs["one_in"])
