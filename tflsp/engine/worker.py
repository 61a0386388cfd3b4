"""The child process. It reads pickled jobs from standard input and answers on standard output."""

import faulthandler
import importlib
import os
import pickle
import queue
import signal
import threading
from typing import IO, Any

from tflsp.engine.limits import OUT_OF_MEMORY_STATUS, cap_memory
from tflsp.errors import TflspError
from tflsp.support.garbage_collection import collect_rarely
from tflsp.support.streams import take_standard_streams

_GRACE_SECONDS = 5


def main() -> None:
    requests, replies = take_standard_streams()
    collect_rarely()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(requests, jobs), daemon=True).start()
    failure = _load_tensorflow()
    while True:
        job, arguments, seconds = jobs.get()
        # Native code that hangs keeps `_receive` from running; this watchdog needs no Python.
        faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True)
        pickle.dump(failure or _run(job, arguments), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
        faulthandler.cancel_dump_traceback_later()
        del arguments


def _receive(requests: IO[bytes], jobs: "queue.SimpleQueue[Any]") -> None:
    """Ends the process when the parent's end of the pipe closes, even in the middle of a job."""
    try:
        while True:
            jobs.put(pickle.load(requests))
    except MemoryError:
        os._exit(OUT_OF_MEMORY_STATUS)
    finally:
        os._exit(0)


def _load_tensorflow() -> tuple[str, str] | None:
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="-1")
    try:
        importlib.import_module("tflsp.engine.jobs.native")
    except Exception as error:
        lines = [line for line in str(error).splitlines() if "Error" in line] or [str(error)]
        return "unavailable", f"it does not load ({lines[-1].strip() or type(error).__name__})"
    try:
        cap_memory()
    except TflspError as error:
        return "error", str(error)
    return None


def _run(job: str, arguments: tuple[Any, ...]) -> tuple[str, Any]:
    module, _, function = job.rpartition(".")
    try:
        run = getattr(importlib.import_module(f"tflsp.engine.jobs.{module}"), function)
        return "done", run(*arguments)
    except MemoryError:
        os._exit(OUT_OF_MEMORY_STATUS)
    except TflspError as error:
        return "error", str(error)
    except Exception as error:
        message = getattr(error, "message", None) or f"{type(error).__name__}: {error}"
        return "error", f"TensorFlow failed: {message}"


if __name__ == "__main__":
    main()
