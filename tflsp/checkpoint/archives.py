"""Reading and writing tensors as `.npz` and `.safetensors` files."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from tflsp.checkpoint.key_names import OBJECT_GRAPH_KEY
from tflsp.engine.protocol import Array
from tflsp.errors import TflspError
from tflsp.graph.tensors import TensorType, dtype_name, parse_dtype
from tflsp.support.files import folder_draft
from tflsp.support.names import quoted

_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_COMMON = {*_INTEGERS, "bool", "float16", "float32", "float64"}
# The dtypes that each format holds, by its suffix.
ARCHIVE_DTYPES = {
    ".npz": {*_COMMON, "complex64", "complex128", "string"},
    ".safetensors": {*_COMMON, "bfloat16"},
}
# The safetensors library cannot make NumPy arrays of these.
_SMALL_FLOATS = ("F4", "F6_", "F8_")
_DAMAGE = (EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error, SafetensorError)


class ArchiveReader:
    """Reads the arrays of an `.npz` or `.safetensors` file, one at a time. Nothing is unpickled."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise TflspError(f"cannot read {path}: there is no such file")
        with self._reading():
            if path.suffix == ".npz":
                archive = np.lib.npyio.NpzFile(path.open("rb"), own_fid=True)
                keys, self._read = archive.files, archive.__getitem__
            else:
                # It teaches NumPy bfloat16, and takes a second that `run` should not wait for.
                import ml_dtypes  # noqa: F401

                file: Any = safe_open(path, framework="np")
                keys, self._read = file.keys(), file.get_tensor
                for key in keys:
                    if (dtype := file.get_slice(key).get_dtype()).startswith(_SMALL_FLOATS):
                        raise _unreadable_dtype(key, dtype)
            values = zip(keys, self.values(keys), strict=True)
            self.tensors: Mapping[str, TensorType] = {k: _type_of(k, value) for k, value in values}

    def values(self, keys: Iterable[str]) -> Iterator[Array]:
        """Yield the array of each key. Strings are `bytes` objects."""
        for key in keys:
            with self._reading():
                value = np.asarray(self._read(key))
            if key == OBJECT_GRAPH_KEY and value.dtype.kind == "S" and not value.shape:
                # Its last bytes may be zero, which NumPy stores but takes for padding.
                yield np.array(value.tobytes(), object)
                continue
            if value.dtype.kind == "U":
                value = np.asarray(np.char.encode(value, "utf-8"))
            is_text = value.dtype.kind == "S"
            yield value.astype(object if is_text else value.dtype.newbyteorder("="), order="C")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, TypeError, *_DAMAGE) as error:
            raise TflspError(f"cannot read {self.path}: {error}") from None


def can_hold(path: Path, tensor: TensorType) -> bool:
    """Return whether the format that a path's suffix names has a tensor's dtype."""
    held = ARCHIVE_DTYPES.get(path.suffix)
    return held is None or dtype_name(tensor.dtype) in held


def has_trailing_zero(strings: Array) -> bool:
    """Return whether a string ends in a zero byte, which `.npz` would take for padding."""
    return any(item.endswith(b"\0") for item in strings.flat)


def write_archive(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    """Write a file whole or not at all. The safetensors library needs all arrays at once."""
    with folder_draft(path.parent, keystones=[path.name]) as draft:
        if path.suffix == ".safetensors":
            (file := draft / path.name).touch()
            usual_mode = file.stat().st_mode
            try:
                save_file(dict(arrays), file)
            except SafetensorError as error:
                raise TflspError(f"cannot write {path}: {error}") from None
            # The library leaves a file that only its owner may read.
            file.chmod(usual_mode)
            return
        write_npz(draft / path.name, arrays)


def write_npz(file: Path | BinaryIO, arrays: Iterable[tuple[str, Array]]) -> None:
    """Write arrays one at a time, under any keys, which `numpy.savez` does not allow."""
    with zipfile.ZipFile(file, "w") as archive:
        for key, array in arrays:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                plain = array.astype(bytes) if array.dtype == object else array
                np.save(member, plain, allow_pickle=False)


def _type_of(key: str, array: Array) -> TensorType:
    name = "string" if array.dtype == object else array.dtype.name
    try:
        return TensorType(parse_dtype(name), array.shape)
    except ValueError:
        raise _unreadable_dtype(key, name) from None


def _unreadable_dtype(key: str, dtype: str) -> ValueError:
    return ValueError(f"{quoted(key)} has the dtype {dtype}; save it as another, such as float32")
