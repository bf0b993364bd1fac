"""Do jobs in TVM: each comes as a line of JSON on stdin, and is answered by `messages`.

TVM aborts on some models, so each job has a fork of its own. Where there is no fork, the server
does one job and ends, and the client starts another.
"""

from __future__ import annotations

import faulthandler
import gc
import os
import queue
import shutil
import signal
import sys
import threading
import traceback
import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from . import compat, gpu, messages, records
from .messages import Refusal, send


def main(will_tune: bool, folder: str) -> None:
    """`folder` is the client's temporary one."""
    messages.take_stdout()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("TOPHUB_LOCATION", "NONE")  # or Relay downloads logs, and applies them
    warnings.simplefilter("ignore")
    gc.disable()  # importing makes no garbage
    try:
        # xgboost goes first: both bring a dmlc, and with TVM's loaded before it, it segfaults.
        if will_tune and find_spec("xgboost"):
            import_module("xgboost")
        import_module("onnx")
        gpu.preload_runtime()
        version, importer = import_module("tvm").__version__, compat.importer()
        compat.preload(importer)
        import_module(".jobs", __package__)  # only now, as it imports TVM; once, for all forks
    except Exception as error:
        send(error=messages.gist(f"{type(error).__name__}: {error}"))
        return
    gc.freeze()  # or each fork's first collection would copy every page
    gc.enable()
    send(result={"importer": importer, "version": version})
    send(ended=0)
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_read, args=(requests, folder), daemon=True).start()
    while hasattr(os, "fork"):
        job = records.decode(requests.get())
        if (child := os.fork()) == 0:
            _do_and_exit(job)
        status = os.waitpid(child, 0)[1]
        send(ended=-os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))
    _do_and_exit(records.decode(requests.get()))


def _read(requests: queue.SimpleQueue[str], folder: str) -> None:
    """However the client ends, our stdin closes, and neither a job nor its builders may go on."""
    for line in os.fdopen(os.dup(0)):
        requests.put(line)
    shutil.rmtree(folder, ignore_errors=True)  # a client that was killed has left it
    if hasattr(os, "killpg"):
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _do_and_exit(job: records.Job[Any]) -> None:
    from .jobs import BY_KIND

    try:
        if isinstance(job, records.Attempt):  # a watchdog in C, which the GIL cannot stall
            faulthandler.dump_traceback_later(job.timeout, exit=True)
        send(result=BY_KIND[type(job)](job))
    except Refusal as refusal:
        send(refusal=str(refusal))
    except Exception as error:
        traceback.print_exc()
        send(error=messages.gist(f"{type(error).__name__}: {error}"))
    finally:
        sys.stderr.flush()
        os._exit(0)
