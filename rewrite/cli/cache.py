"""`onnx-rewrite cache [list|clear]`."""

from __future__ import annotations

import argparse
import json
from contextlib import suppress
from pathlib import Path

from onnx_rewrite.base import text
from onnx_rewrite.cli.exits import Exit
from onnx_rewrite.cli.terminal import say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "clear"), default="list")


def run(args: argparse.Namespace) -> Exit:
    from onnx_rewrite.serving import cache

    sizes = {folder: _bytes(folder) for folder in cache.entries()}
    for folder, size in sizes.items():
        if args.action == "clear":
            cache.remove(folder)
            continue
        record = cache.record(folder)
        options = f"  {json.dumps(record['options'])}" if record.get("options") else ""
        say(f"{text.byte_size(size):>10}  {record.get('what', 'unfinished or damaged')}{options}")
    count = f"{len(sizes):,} {'entry' if len(sizes) == 1 else 'entries'}"
    total = f"{count} of {text.byte_size(sum(sizes.values()))}"
    say(
        f"Removed {total} from {cache.root()}"
        if args.action == "clear"
        else f"{total} in {cache.root()}"
    )
    return Exit.FIT


def _bytes(folder: Path) -> int:
    with suppress(OSError):  # another process may be filling it
        return sum(path.stat().st_size for path in folder.glob("*/*"))
    return 0
