"""What the scoring scripts share: comparing outputs, and surviving a crash."""

import os
import signal
from collections.abc import Callable, Sequence

import numpy as np


def distance(got: np.ndarray, want: np.ndarray) -> float:
    """The norm of the difference, over that of `want` about its mean."""
    got, want = got.astype("float64"), want.astype("float64")
    return float(np.linalg.norm(got - want) / np.linalg.norm(want - want.mean()))


def mismatch(gots: Sequence[np.ndarray], data, rtol: float, atol: float) -> str:
    """Say how `gots` differ from the `out:` arrays of a case, or return ""."""
    wants = [data[key] for key in data.files if key.startswith("out:")]
    if len(gots) != len(wants):
        return f"{len(gots)} outputs, want {len(wants)}"
    if "rtol" in data:  # a quantised or half-precision model brings its own tolerance
        rtol, atol = float(data["rtol"]), float(data["atol"])
    for got, want in zip(gots, wants, strict=False):
        if got.shape != want.shape or got.dtype != want.dtype:
            return f"got {got.dtype}{list(got.shape)}, want {want.dtype}{list(want.shape)}"
        if "norm" in data:  # rounding moves single values far, so the whole is judged
            if not (off := distance(got, want)) <= data["norm"]:
                return f"off by {off:.3f} in norm, where {float(data['norm']):.3f} is allowed"
            continue
        if want.dtype.kind == "f" or "rtol" in data:
            slack = 1e-2 if want.dtype == np.float16 else 0
            close = np.isclose(got, want, max(rtol, slack), max(atol, slack), equal_nan=True)
        else:
            close = np.asarray(got == want)
        if not close.all():
            return f"{(~close).sum()} of {close.size} values differ"
    return ""


def in_child(work: Callable[[], tuple[str, str]], timeout: int) -> tuple[str, str]:
    """Get a verdict and its cause from a process of its own: native code aborts on some models."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            signal.alarm(timeout)
            verdict, cause = work()
            os.write(writer, f"{verdict}\t{' '.join(cause.split())[:160]}".encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        verdict, _, cause = pipe.read().partition("\t")
    status = os.waitpid(pid, 0)[1]
    return (verdict, cause) if verdict else ("crash", f"signal {status & 127}")
