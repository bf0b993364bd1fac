"""Compile in a process of its own, so that a service keeps none of the memory that this takes, and
onnxruntime is itself even where a program has put our class in the place of its own."""

from __future__ import annotations

import inspect
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from onnx_rewrite.base import errors, text
from onnx_rewrite.base.errors import ModelError, RewriteError, TVMError, UsageError

_START = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from onnx_rewrite.serving.compiler import serve
serve()
"""


def data_files(model: Path | bytes, folder: Path) -> list[str]:
    """Where the model's external data is, from `folder`."""
    return list(_in_child(_data_files, lambda _: None, model, folder))


def build(
    model: Path | bytes, options: Mapping[str, Any], library: Path, status: Callable[[str], None]
) -> list[str]:
    """Gives the notes, and last the verdict."""
    return list(_in_child(_build, status, model, options, library))


def _in_child(work: Callable[..., Any], status: Callable[[str], None], *arguments: Any) -> Any:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _START], **pipes) as child:
        assert child.stdin and child.stdout
        try:
            with suppress(BrokenPipeError, EOFError):
                with child.stdin:
                    pickle.dump(sys.path, child.stdin)
                    pickle.dump((work, arguments), child.stdin)
                while (message := pickle.load(child.stdout))[0] == "status":
                    status(message[1])
                if message[0] == "error":
                    raise message[1]
                return message[1]
        except BaseException:
            child.terminate()
            raise
    raise TVMError(f"the process that compiles the model ended with status {child.returncode}")


def serve() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(kind: str, content: Any) -> None:
        pickle.dump((kind, content), channel)
        channel.flush()

    work, arguments = pickle.load(sys.stdin.buffer)
    with suppress(KeyboardInterrupt, BrokenPipeError):  # the parent has its own, or is gone
        try:
            send("result", work(*arguments, lambda line: send("status", line)))
        except errors.BlockedError as error:
            send("error", error)
        except RewriteError as error:
            public = next(kind for kind in type(error).mro() if kind.__module__ == errors.__name__)
            send("error", public(str(error)))


def _parsed(model: Path | bytes) -> Any:
    from google.protobuf.message import DecodeError

    from onnx_rewrite.graph.protos import ModelProto

    try:
        return model if isinstance(model, Path) else ModelProto.FromString(model)
    except DecodeError:
        raise ModelError("these bytes are not an ONNX model") from None


def _data_files(model: Path | bytes, folder: Path, _: Callable[[str], None]) -> list[str]:
    from onnx_rewrite.storage.load import load

    loaded = load(_parsed(model), folder)
    loaded.read()
    return sorted(os.path.relpath(file.path, folder) for file in loaded.data.files.values())


def _build(
    model: Path | bytes, options: Mapping[str, Any], library: Path, status: Callable[[str], None]
) -> list[str]:
    from onnx_rewrite.api import Result, rewrite

    rewriting = list(inspect.signature(rewrite).parameters)[1:]
    building = list(inspect.signature(Result.compile).parameters)[2:]
    for name in (name for name in options if name not in (*rewriting, *building)):
        raise UsageError(f"there is no option {name!r}{text.suggest(name, rewriting + building)}")
    result = rewrite(_parsed(model), **{n: v for n, v in options.items() if n in rewriting})
    asked = {name: given for name, given in options.items() if name in building}
    made = result.compile(library, progress=status, **asked)
    verdict = "verified in onnxruntime" if made.verified else f"not verified: {made.checks[0]}"
    return [*made.notes, verdict]
