"""Lends workers to an editor's commands, and keeps one spare with TensorFlow loaded."""

import threading
from collections.abc import Callable

from tflsp.engine.client import Engine

IDLE_SECONDS = 300


class EnginePool:
    """The engines that are lent, and at most one spare, which is closed once it has been idle.

    Any thread may use it.
    """

    def __init__(
        self, new_engine: Callable[[], Engine], idle_seconds: float = IDLE_SECONDS
    ) -> None:
        self._new_engine = new_engine
        self._idle_seconds = idle_seconds
        self._lent: set[Engine] = set()
        self._spare: Engine | None = None
        self._timer: threading.Timer | None = None
        self._lock = threading.RLock()

    def warm_up(self) -> None:
        """Have a spare load TensorFlow, as a command is likely to come."""
        with self._lock:
            if self._spare is None and not self._lent:
                engine = self.take()
                engine.start()
                self.give_back(engine)

    def take(self) -> Engine:
        """Return an engine that nobody else uses: the spare, or else a new one."""
        with self._lock:
            engine, self._spare = self._spare or self._new_engine(), None
            if self._timer is not None:
                self._timer.cancel()
            self._lent.add(engine)
            return engine

    def give_back(self, engine: Engine) -> None:
        """Keep a lent engine as the spare if its worker is running, and otherwise close it."""
        with self._lock:
            self._lent.discard(engine)
            if self._spare is None and engine.pid is not None:
                self._spare = engine
                self._timer = threading.Timer(self._idle_seconds, self._expire, [engine])
                self._timer.daemon = True
                self._timer.start()
                return
        engine.close()

    def _expire(self, engine: Engine) -> None:
        with self._lock:
            if self._spare is engine:
                self._spare = None
                engine.close()

    def close(self) -> None:
        """End every worker, which cancels the running jobs."""
        with self._lock:
            for engine in filter(None, (*self._lent, self._spare)):
                engine.close()


class EngineLoan:
    """One task's engine. It is taken at its first use, so a task without jobs leaves the spare."""

    def __init__(self, pool: EnginePool) -> None:
        self._pool = pool
        self._engine: Engine | None = None
        self._is_over = False
        self._lock = threading.Lock()

    def engine(self) -> Engine:
        """Return the engine. Once the loan has ended, that is one whose jobs are cancelled."""
        with self._lock:
            if self._is_over:
                closed = Engine()
                closed.close()
                return closed
            self._engine = self._engine or self._pool.take()
            return self._engine

    def end(self, is_cancelled: bool = False) -> None:
        """Give the engine back. A cancelled task may still be using it, so its worker is ended."""
        with self._lock:
            self._is_over = True
            engine, self._engine = self._engine, None
        if engine is not None:
            if is_cancelled:
                engine.close()
            self._pool.give_back(engine)
