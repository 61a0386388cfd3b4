"""The worker's limits, and how it says why it died."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tflsp.errors import TflspError

OUT_OF_MEMORY_STATUS = 75
NODE_MARK = "\ntflsp node: "
# Left to itself, glibc keeps freed tensors of up to 32 MB, and the worker grows with each batch.
_LARGEST_KEPT = 1 << 20
MALLOC_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": str(_LARGEST_KEPT)}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def deadline_seconds() -> float:
    """Return how long an ordinary job may take."""
    return _setting("TFLSP_WORKER_TIMEOUT", 60)


def cap_memory() -> None:
    """Limit this process's memory, so that a huge tensor fails here and spares the machine."""
    # Windows has no such call, and macOS does not apply the limit to mapped memory.
    if sys.platform == "linux":
        import resource

        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        cap = int(_setting("TFLSP_WORKER_MEMORY_MB", max(physical // 2 >> 20, 4096))) << 20
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or cap < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))


def use_one_blas_thread() -> None:
    """Keep NumPy from starting threads, which spin on every core as it is imported.

    tflsp multiplies no large matrix in NumPy. Only for our own process, not one that imports tflsp.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Reuse freed tensors during the block, as other programs do.

    Mapping each one anew, by `MALLOC_SETTINGS`, doubles the time of a convolutional model.
    """
    if sys.platform != "linux":
        yield
        return
    import ctypes

    libc = ctypes.CDLL(None)
    # The values to which glibc raises them by itself, and afterwards its first trim threshold.
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT)
        libc.mallopt(_M_TRIM_THRESHOLD, 128 << 10)
        libc.malloc_trim(0)


def log_current_node(name: str) -> None:
    """Log the node that TensorFlow is given next, so that the parent can name it after a crash."""
    os.write(2, f"{NODE_MARK}{name}\n".encode())


def _setting(variable: str, default: float) -> float:
    try:
        value = float(os.environ.get(variable) or default)
    except ValueError:
        value = 0
    if not 0 < value < 1e9:
        raise TflspError(f"{variable} must be a positive number")
    return value
