"""Starts the worker, asks it for jobs, and replaces it when it dies or overruns."""

import atexit
import logging
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from itertools import count
from typing import IO, cast
from weakref import WeakSet

from tflsp.engine.limits import MALLOC_SETTINGS, NODE_MARK, OUT_OF_MEMORY_STATUS, deadline_seconds
from tflsp.engine.protocol import (
    GRAPH_VERSION,
    PUBLIC_API_FLAG,
    Arguments,
    Job,
    JobCall,
    JobReply,
    Result,
)
from tflsp.errors import TensorFlowUnavailableError, TflspError

_LOADING_SECONDS = 180
_POLLING_SECONDS = 0.1
_EXITING_SECONDS = 5
# What C++, Python and `faulthandler` log when memory runs out.
_NO_MEMORY_SIGNS = ("bad_alloc", "MemoryError", "unable to start watchdog thread")


class WorkerDiedError(TflspError):
    """The worker crashed, or exceeded a limit. `node` is the one that it was inferring, if any."""

    def __init__(self, cause: str, node: str | None = None) -> None:
        super().__init__(f"TensorFlow's worker {cause}")
        self.node = node


class _Worker:
    def __init__(self, uses_public_api: bool) -> None:
        flags = [PUBLIC_API_FLAG] if uses_public_api else []
        self.log: IO[bytes] = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self.overran = self.is_loaded = False
        self._numbers = count()
        self.process = subprocess.Popen(
            # -P keeps the current folder off the import path.
            [sys.executable, "-P", "-m", "tflsp.engine.worker", *flags],
            # Windows lets nobody delete or rename a folder that is a process's current one.
            cwd=os.path.dirname(sys.executable),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env={
                **MALLOC_SETTINGS,
                **os.environ,
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path))),
            },
        )

    def ask(self, request: JobCall) -> JobReply:
        if not self.is_loaded:
            # Loading from a cold disk is slow, and must not count against the first job.
            seconds = max(request.deadline_seconds, _LOADING_SECONDS)
            self._exchange(JobCall(GRAPH_VERSION.name, (), seconds))
            self.is_loaded = True
        return self._exchange(request)

    def _exchange(self, request: JobCall) -> JobReply:
        # A thread of its own does the blocking, as on Windows Ctrl-C cannot end a read of a pipe.
        replies: list[JobReply] = []
        thread = threading.Thread(target=self._send, args=(request, replies), daemon=True)
        deadline = time.monotonic() + request.deadline_seconds
        thread.start()
        while thread.is_alive():
            thread.join(_POLLING_SECONDS)
            if thread.is_alive() and time.monotonic() > deadline:
                self.overran = True
                self.process.kill()
        if not replies:
            raise self._cause_of_death(request.deadline_seconds)
        return replies[0]

    def _send(self, request: JobCall, replies: list[JobReply]) -> None:
        """Write a request, and add its reply to `replies`, unless the worker fails to give one."""
        stdin, stdout = self.process.stdin, self.process.stdout
        assert stdin is not None and stdout is not None
        number = next(self._numbers)
        try:
            # Windows appends for us only: the worker writes at the position that we share.
            self.log.seek(0)
            self.log.truncate()
            pickle.dump((number, request), stdin, pickle.HIGHEST_PROTOCOL)
            stdin.flush()
            answered, reply = pickle.load(stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            return
        except MemoryError:
            error = TflspError("there is not enough memory for TensorFlow's answer")
            answered, reply = number, JobReply(error=error)
            self.process.kill()
        if answered == number:
            replies.append(reply)

    def disown(self) -> None:
        """In a forked child, let go of the parent's worker, which then still ends with the parent.

        The streams stay open on nothing, since closing them could flush the parent's request.
        """
        with open(os.devnull, "r+b") as nothing:
            for stream in (self.process.stdin, self.process.stdout):
                if stream is not None and not stream.closed:
                    os.dup2(nothing.fileno(), stream.fileno(), inheritable=False)
        _disowned.append(self)

    def _cause_of_death(self, seconds: float) -> WorkerDiedError:
        # A worker closes its pipes before it exits, and killing it then would hide its status.
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXITING_SECONDS)
        self.process.kill()
        status = self.process.wait()
        self.log.seek(max(self.log.seek(0, os.SEEK_END) - (1 << 16), 0))
        _, marked, log_end = self.log.read().decode(errors="replace").rpartition(NODE_MARK)
        if self.overran:
            cause = f"gave no answer in {seconds:g} s (TFLSP_WORKER_TIMEOUT sets that limit)"
        elif status == OUT_OF_MEMORY_STATUS or any(sign in log_end for sign in _NO_MEMORY_SIGNS):
            cause = "ran out of memory (TFLSP_WORKER_MEMORY_MB sets that limit)"
        else:
            cause = f"stopped unexpectedly with status {status}"
        return WorkerDiedError(cause, log_end.partition("\n")[0] if marked else None)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout, self.log):
            with suppress(OSError):
                assert stream is not None
                stream.close()


class Engine:
    """Runs jobs in one worker, started on demand. Threads may share it; their jobs take turns."""

    def __init__(
        self, notify: Callable[[str], None] = lambda message: None, uses_public_api: bool = False
    ) -> None:
        """`notify` is called with a message for the user, at the first restart.

        With `uses_public_api`, the worker starts more slowly, and may import all of TensorFlow.
        """
        self._uses_public_api = uses_public_api
        self.notify = notify
        self.has_answered = False
        self._notified = False
        self._closed = False
        self._worker: _Worker | None = None
        self._unavailable: str | None = None
        self._lock = threading.RLock()
        _engines.add(self)

    def __reduce__(self) -> tuple[Callable[[], "Engine"], tuple[()]]:
        """What is sent to another process, such as a checkpoint reader, uses the worker there."""
        return shared_engine, ()

    def leave_worker_to_parent(self) -> None:
        """In a forked child, arrange for a worker of its own."""
        if self._worker is not None:
            self._worker.disown()
        # Another thread of the parent may have held the lock.
        self._worker, self._lock = None, threading.RLock()

    def start(self) -> None:
        """Start the worker, so that TensorFlow loads while the caller does other work."""
        with self._lock:
            if self._worker is None and not self._closed and self._unavailable is None:
                self._worker = _Worker(self._uses_public_api)

    def call(
        self, job: Job[Result, *Arguments], *arguments: *Arguments, weight: float = 1
    ) -> Result:
        """Return the result of a job of `protocol`. It is tried a second time if the worker dies.

        The job may take `weight` times the usual deadline.
        """
        try:
            return self.call_once(job, *arguments, weight=weight)
        except WorkerDiedError:
            return self.call_once(job, *arguments, weight=weight)

    def call_once(
        self, job: Job[Result, *Arguments], *arguments: *Arguments, weight: float = 1
    ) -> Result:
        """Like `call`, but raise `WorkerDiedError` the first time that the worker dies."""
        with self._lock:
            self.start()
            if self._unavailable is not None:
                raise TensorFlowUnavailableError(self._unavailable)
            if self._worker is None:
                raise TflspError("the job was cancelled")
            try:
                reply = self._worker.ask(JobCall(job.name, arguments, deadline_seconds() * weight))
            except BaseException as error:
                # Also on Ctrl-C: the reply that is still to come would answer the next job.
                self._discard_worker()
                if isinstance(error, WorkerDiedError):
                    self._report(error)
                raise
            self.has_answered = True
            if reply.load_failure is not None:
                self._unavailable = reply.load_failure
                self._discard_worker()
                raise TensorFlowUnavailableError(reply.load_failure)
        if reply.error is not None:
            raise reply.error
        return cast(Result, reply.result)

    def _report(self, error: WorkerDiedError) -> None:
        if self._closed:
            raise TflspError("the job was cancelled") from None
        if not self._notified:
            self._notified = True
            self.notify(f"{error}, and is being restarted")

    def _discard_worker(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None

    @property
    def pid(self) -> int | None:
        worker = self._worker
        return None if worker is None else worker.process.pid

    def close(self) -> None:
        """End the worker for good. From another thread, this cancels the running job."""
        self._closed = True
        if worker := self._worker:
            worker.process.kill()
        with self._lock:
            self._discard_worker()


_engines: WeakSet[Engine] = WeakSet()
# Kept alive, as collecting a `Popen` would wait for a process that is not this one's child.
_disowned: list[_Worker] = []


def _after_fork() -> None:
    for engine in _engines:
        engine.leave_worker_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def separate_engine(*, uses_public_api: bool) -> Engine:
    """Return an engine for a converter or another runtime, which must not disturb analysis."""
    engine = Engine(uses_public_api=uses_public_api)
    atexit.register(engine.close)
    return engine


@cache
def shared_engine() -> Engine:
    """Return the engine that the command line and the Python API share."""
    engine = Engine(partial(logging.getLogger("tflsp").warning, "tflsp: %s"))
    atexit.register(engine.close)
    return engine
