"""The statistics of stored tensors, read in the background when a hover first asks for them."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from weakref import WeakKeyDictionary

from tflsp.checkpoint.reader import CheckpointReader
from tflsp.errors import TflspError
from tflsp.graph.statistics import Statistics
from tflsp.graph.tensors import byte_count
from tflsp.lsp.server import Server

# Too short to notice, but enough for most tensors to be in their first hover.
_PATIENCE_SECONDS = 0.02
# A larger tensor gets its own thread and, if TensorFlow must read it, its own worker.
_MOST_SHARED_BYTES = 1 << 25


class StoredStatistics:
    """Remembers statistics for as long as their reader lives, which is until its files change."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._small, self._large = (ThreadPoolExecutor(1, "statistics") for _ in range(2))
        self._reads: WeakKeyDictionary[CheckpointReader, dict[str, Future[Statistics | str]]]
        self._reads = WeakKeyDictionary()

    def get(self, reader: CheckpointReader, key: str) -> Statistics | str | None:
        """Return a tensor's statistics, or why it cannot be read; None while it is being read."""
        reads = self._reads.setdefault(reader, {})
        if key not in reads:
            if byte_count(reader.tensors[key]) <= _MOST_SHARED_BYTES:
                reads[key] = self._small.submit(self._read, reader, key, False)
                wait([reads[key]], _PATIENCE_SECONDS)
            else:
                reads[key] = self._large.submit(self._read, reader, key, True)
        return reads[key].result() if reads[key].done() else None

    def _read(self, reader: CheckpointReader, key: str, is_large: bool) -> Statistics | str:
        engine = self._server.job_engines.take() if is_large else None
        try:
            if engine is not None:
                reader = CheckpointReader(reader.files, engine)
            return reader.statistics([key])[key]
        except TflspError as error:
            return str(error)
        finally:
            if engine is not None:
                self._server.job_engines.give_back(engine)
