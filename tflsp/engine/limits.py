"""The worker's limits, and how it says why it died."""

import os
import sys

from tflsp.errors import TflspError

OUT_OF_MEMORY_STATUS = 75
CULPRIT_MARK = "\ntflsp culprit: "


def deadline_seconds() -> float:
    return _setting("TFLSP_WORKER_TIMEOUT", 60)


def cap_memory() -> None:
    # Windows has no such call, and macOS does not apply the limit to mapped memory.
    if sys.platform == "linux":
        import resource

        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        cap = int(_setting("TFLSP_WORKER_MEMORY_MB", max(physical // 2 >> 20, 4096))) << 20
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or cap < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))


def mark_culprit(name: str) -> None:
    """Leave word of what TensorFlow is about to be given, in case it does not come back."""
    os.write(2, f"{CULPRIT_MARK}{name}\n".encode())


def _setting(variable: str, default: float) -> float:
    try:
        value = float(os.environ.get(variable) or default)
    except ValueError:
        value = 0
    if not 0 < value < 1e9:
        raise TflspError(f"{variable} must be a positive number")
    return value
