"""Judge many models at once. Whatever one of them does, the others still get their reports."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from onnx_rewrite.base.errors import RewriteError
from onnx_rewrite.check.findings import Report
from onnx_rewrite.check.judging import judge
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.storage import syntax
from onnx_rewrite.storage.sniff import NotPulledError

_MOST_WORKERS = 8  # unless asked for: each holds a graph


class Job(NamedTuple):
    path: Path
    options: Options
    accepted: tuple[str, ...]
    fix: bool


def default_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_WORKERS)


def refusal(path: Path, error: Exception) -> Report:
    if isinstance(error, NotPulledError):
        why = "it or its data is a Git LFS pointer that was never pulled; run `git lfs pull`"
        return Report(str(path), "skipped", why)
    if isinstance(error, RewriteError):
        return Report(str(path), "error", str(error))
    why = "out of memory" if isinstance(error, MemoryError) else f"unexpected {error!r}"
    return Report(str(path), "error", why)


def _report(job: Job) -> Report:
    try:
        return judge(*job)
    except Exception as error:
        return refusal(job.path, error)


def _work(job: Job, pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends us
    pipe.send(_report(job))
    os._exit(0)  # without flushing streams, whose locks another thread may have held at the fork


def reports(jobs: Sequence[Job], count: int, progress: Callable[[str], None]) -> Iterator[Report]:
    """As they finish. Each of several models has a process of its own, which may even crash."""
    if len(jobs) <= 1:
        yield from map(_report, jobs)
        return
    import multiprocessing
    from multiprocessing.connection import wait

    if any(job.path.suffix.lower() in syntax.SUFFIXES for job in jobs):
        import_module("onnx.parser")  # once, for all forks
    waiting = list(reversed(jobs))
    running: dict[Any, tuple[Job, multiprocessing.Process]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < count:
                job, (ours, theirs) = waiting.pop(), multiprocessing.Pipe(duplex=False)
                process = multiprocessing.Process(target=_work, args=(job, theirs), daemon=True)
                process.start()
                theirs.close()
                running[ours] = job, process
            progress(f"checked {len(jobs) - len(waiting) - len(running)} of {len(jobs)} models")
            for pipe in wait(list(running)):
                yield _collect(pipe, *running.pop(pipe))
    finally:
        for _, process in running.values():
            process.terminate()
            process.join()


def _collect(pipe: Any, job: Job, process: Any) -> Report:
    try:
        with pipe:
            report: Report | None = pipe.recv()
    except (EOFError, OSError):
        report = None
    process.join()
    code = process.exitcode
    why = f"signal {-code}, perhaps for lack of memory" if code < 0 else f"exit code {code}"
    return report or Report(str(job.path), "error", f"its check ended with {why}")
