"""Results that depend only on the TensorFlow installation, kept on disk. It is disposable."""

import hashlib
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from tflsp.errors import TflspError
from tflsp.support.files import write_atomically
from tflsp.syntax.schema import tensorflow_folder


def cache_folder() -> Path:
    """Return the cache's folder: `TFLSP_CACHE`, or the user's usual place."""
    return Path(os.environ.get("TFLSP_CACHE") or platformdirs.user_cache_dir("tflsp"))


def read_cached(name: str) -> bytes | None:
    """Return an entry, or None if it is absent or damaged."""
    # The checksum that zlib keeps tells a damaged file from a whole one.
    with suppress(OSError, zlib.error):
        return zlib.decompress(_path(name).read_bytes())
    return None


def cached(name: str, compute: Callable[[], bytes]) -> bytes:
    """Return an entry, computing and storing it if need be."""
    content = read_cached(name)
    if content is None:
        content = compute()
        with suppress(OSError, TflspError):
            cache_folder().mkdir(parents=True, exist_ok=True)
            write_atomically(_path(name), zlib.compress(content, 1))
    return content


def _path(name: str) -> Path:
    marker = tensorflow_folder() / "__init__.py"
    status = marker.stat()
    installation = repr((os.fsencode(marker), status.st_size, status.st_mtime_ns))
    return cache_folder() / f"{hashlib.sha256(installation.encode()).hexdigest()[:16]}-{name}"
