"""Text that comes from users and goes back to them."""

from __future__ import annotations

import codecs
import os
import stat
import unicodedata
from collections.abc import Iterable

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read(path: str | os.PathLike[str], most_bytes: int) -> str:
    """A rule or config file. Raises OSError, or ValueError with the cause."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
        raise ValueError("it is not a regular file")
    with open(path, "rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise ValueError(f"it is larger than the limit of {most_bytes:,} bytes")
    if data.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; run `git lfs pull`")
    return decode(data)


def decode(data: bytes) -> str:
    """Read a text file as editors save it. Raises ValueError with the cause."""
    encoding = next((name for bom, name in _BOMS if data.startswith(bom)), None)
    if encoding is None and len(data) > 1 and 0 in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


def paste_damage(source: str) -> str:
    """The end of a message about a file that does not parse: what copying from a page leaves."""
    if source.lstrip().startswith("```"):
        return "; remove the ``` lines around it"
    for number, line in enumerate(source.split("\n"), 1):
        if odd := set(line.partition("#")[0]) & set("\u00a0\u200b\u201c\u201d"):
            return f"; line {number} has a {unicodedata.name(min(odd)).lower()}"
    return ""


def printable(text: str) -> str:
    """Escape whatever a terminal would obey, line breaks included."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest real ones."""
    import difflib

    names = list(known)
    by_folded = {str(other).lower(): other for other in names}
    near = difflib.get_close_matches(str(name).lower()[:200], by_folded, n=3, cutoff=0.5)
    if near:
        return f"; did you mean {' or '.join(repr(by_folded[other]) for other in near)}?"
    return f"; there are: {listing(map(repr, names), 8)}" if names else ""


def listing(items: Iterable[str], most: int = 5) -> str:
    names = list(items)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def byte_size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.2f} GiB"
