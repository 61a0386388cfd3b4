"""The child process. It reads numbered jobs from standard input, and answers on standard output."""

import faulthandler
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from tflsp.engine.limits import OUT_OF_MEMORY_STATUS, cap_memory, use_one_blas_thread
from tflsp.engine.protocol import PUBLIC_API_FLAG, RUN_GRAPH, JobCall, JobReply, TensorFlowError
from tflsp.errors import TflspError
from tflsp.support.garbage_collection import collect_rarely
from tflsp.support.streams import take_standard_streams

_GRACE_SECONDS = 5


def main() -> None:
    requests, replies = take_standard_streams()
    collect_rarely()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    jobs: queue.SimpleQueue[tuple[int, JobCall]] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(requests, jobs), daemon=True).start()
    failure = _load_tensorflow()
    if failure is None:
        _warm_up(jobs.empty)
    while True:
        number, request = jobs.get()
        # Native code that hangs keeps `_receive` from running; this watchdog needs no Python.
        faulthandler.dump_traceback_later(request.deadline_seconds + _GRACE_SECONDS, exit=True)
        pickle.dump((number, failure or _run(request)), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
        faulthandler.cancel_dump_traceback_later()
        # Its arguments may be large, and the next job may be long in coming.
        del request


def _receive(requests: IO[bytes], jobs: "queue.SimpleQueue[tuple[int, JobCall]]") -> None:
    """Ends the process when the parent's end of the pipe closes, even in the middle of a job."""
    try:
        while True:
            jobs.put(pickle.load(requests))
    except MemoryError:
        os._exit(OUT_OF_MEMORY_STATUS)
    finally:
        os._exit(0)


def _load_tensorflow() -> JobReply | None:
    """Return the reply that every job is to get, if the worker cannot do any."""
    use_one_blas_thread()
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="-1")
    # Binding all of TensorFlow's symbols at once, as Python would, is a third of its loading time.
    # But without that, the rest of TensorFlow 2.20 crashes as it is imported.
    if sys.platform != "win32" and PUBLIC_API_FLAG not in sys.argv:
        sys.setdlopenflags(os.RTLD_LAZY)
    try:
        import tflsp.engine.jobs.handlers  # noqa: F401
    except Exception as error:
        lines = [line for line in str(error).splitlines() if "Error" in line] or [str(error)]
        return JobReply(
            load_failure=f"it does not load ({lines[-1].strip() or type(error).__name__})"
        )
    try:
        cap_memory()
    except TflspError as error:
        return JobReply(error=error)
    return None


def _warm_up(is_idle: Callable[[], bool]) -> None:
    from tflsp.engine.jobs.handlers import WARM_UP_STEPS

    for step in WARM_UP_STEPS:
        # The job that meets the same failure reports it.
        with suppress(Exception):
            if is_idle():
                step()


def _run(request: JobCall) -> JobReply:
    from tflsp.engine.jobs.graphs import close_kept_session
    from tflsp.engine.jobs.handlers import HANDLERS

    try:
        if request.job_name != RUN_GRAPH.name:
            close_kept_session()
        return JobReply(HANDLERS[request.job_name](*request.arguments))
    except MemoryError:
        os._exit(OUT_OF_MEMORY_STATUS)
    except TflspError as error:
        return JobReply(error=error)
    except Exception as error:
        message = getattr(error, "message", None) or f"{type(error).__name__}: {error}"
        return JobReply(error=TensorFlowError(message))


if __name__ == "__main__":
    main()
