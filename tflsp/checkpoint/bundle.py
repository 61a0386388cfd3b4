"""Reading a V2 checkpoint, which TensorFlow calls a tensor bundle, without TensorFlow.

Data is read in chunks rather than mapped: a mapped file that another program shortens kills the
process that reads it. No file stays open between reads.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tflsp.checkpoint.table import DamagedError, table_entries
from tflsp.engine.protocol import Array
from tflsp.graph.tensors import (
    TensorType,
    byte_count,
    dtype_name,
    element_count,
    has_values,
    shape_from_proto,
)
from tflsp.support.checksums import extend_crc32c, masked
from tflsp.syntax.schema import protos
from tflsp.syntax.wire import read_varints

# Two chunks, and the arrays computed from them, fit in a processor's cache. With larger ones, the
# allocator also gives the memory back to the system after each, which doubles the time of a diff.
CHUNK_LENGTH = 1 << 15
_FORMAT_VERSION = 1
_CUT_SHORT = "the data file is cut short"
# The index has the header under the empty key, and a tensor's slices under keys that start so.
_SLICE_MARK = b"\0"


# A slice's start and length along each axis. The length is -1 for the whole axis.
_Extents = list[tuple[int, int]]
# Returns the open data file of a shard, and its size.
_Files = Callable[[int], tuple[BufferedReader, int]]


class _Entry(NamedTuple):
    """Where a tensor or a slice is stored. A tensor that has `slices` stores nothing itself."""

    type: TensorType
    shard_id: int
    offset: int
    size: int
    crc32c: int
    slices: list[_Extents]


def shard_count(index: Path) -> int | None:
    """Return the number of data files that an index names; None if it cannot be read."""
    with suppress(OSError, DamagedError, DecodeError):
        for _, header in table_entries(index.read_bytes()):
            return int(protos.BundleHeaderProto.FromString(header).num_shards)
    return None


class Bundle:
    """Reads the index and the data of a V2 checkpoint.

    `prefix` is the path to which `.index` is added. Methods raise `DamagedError` or `OSError`.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        table = dict(table_entries(Path(f"{prefix}.index").read_bytes()))
        try:
            header = protos.BundleHeaderProto.FromString(table.pop(b""))
            self._entries = {key: _parse_entry(value) for key, value in table.items()}
            self.tensors = {
                key.decode(): entry.type
                for key, entry in self._entries.items()
                if not key.startswith(_SLICE_MARK)
            }
        except (KeyError, DecodeError, UnicodeDecodeError):
            raise DamagedError("its index is damaged, or has a key that is not UTF-8") from None
        if header.version.min_consumer > _FORMAT_VERSION:
            raise DamagedError("it has a newer format than tflsp can read")
        self._shard_count: int = header.num_shards
        self._is_big_endian: bool = header.endianness == header.BIG

    @cached_property
    def needed_sizes(self) -> dict[str, int]:
        """The least size of each data file that holds a tensor, by its path."""
        sizes: dict[int, int] = {}
        for entry in self._entries.values():
            if not entry.slices:
                sizes[entry.shard_id] = max(sizes.get(entry.shard_id, 0), entry.offset + entry.size)
        return {self._data_path(shard): size for shard, size in sizes.items()}

    def checksum(self, key: str) -> int | None:
        """Return the checksum that the index records; None for a tensor that is in slices."""
        entry = self._entries[key.encode()]
        return None if entry.slices else entry.crc32c

    def can_read(self, key: str) -> bool:
        """Return whether a tensor holds numbers, or is a single string."""
        dtype, shape, _ = self.tensors[key]
        return has_values(dtype) and not (dtype_name(dtype) == "string" and shape)

    def string(self, key: str) -> bytes:
        """Return a scalar string. It is stored after its length and that length's checksum."""
        entry = self._entries[key.encode()]
        with self._data_files() as files:
            stored = _seek(entry, files).read(entry.size)
        try:
            [length], start = read_varints(stored, 0, 1)
        except IndexError:
            length = start = 0
        # The checksum covers the length as a fixed-size number, not as it is stored.
        fixed = length.to_bytes(16, "little")[: 8 if length >> 32 else 4]
        crc = extend_crc32c(0, fixed[::-1] if self._is_big_endian else fixed)
        _require_checksum(entry, extend_crc32c(crc, stored[start:]))
        return stored[start + 4 :]

    def arrays(self, keys: Iterable[str]) -> dict[str, Array | str]:
        """Return each tensor whole, or why it cannot be read. All must pass `can_read`."""
        found: dict[str, Array | str] = {}
        with self._data_files() as files:
            for key in keys:
                try:
                    found[key] = self._array(key, files)
                except (DamagedError, OSError) as error:
                    found[key] = str(error)
        return found

    def has_chunks(self, key: str) -> bool:
        """Return whether a tensor is large, holds numbers, and is stored in one place."""
        entry = self._entries[key.encode()]
        return entry.size > CHUNK_LENGTH and not entry.slices and bool(byte_count(entry.type))

    def chunks(self, key: str) -> Iterator[Array]:
        """Yield a tensor's numbers, `CHUNK_LENGTH` at a time. The checksum is verified last."""
        import numpy as np

        entry = self._entries[key.encode()]
        dtype = _numpy_dtype(entry.type.dtype)
        step, crc = CHUNK_LENGTH * dtype.itemsize, 0
        with self._data_files() as files:
            file = _seek(entry, files)
            for start in range(0, entry.size, step):
                wanted = min(step, entry.size - start)
                if len(stored := file.read(wanted)) < wanted:
                    raise DamagedError(_CUT_SHORT)
                crc = extend_crc32c(crc, stored)
                chunk = np.frombuffer(stored, dtype)
                yield chunk.byteswap() if self._is_big_endian else chunk
        _require_checksum(entry, crc)

    @contextmanager
    def _data_files(self) -> Iterator[_Files]:
        with ExitStack() as stack:

            @cache
            def opened(shard: int) -> tuple[BufferedReader, int]:
                file = stack.enter_context(open(self._data_path(shard), "rb"))
                return file, os.fstat(file.fileno()).st_size

            yield opened

    def _array(self, key: str, files: _Files) -> Array:
        # Importing NumPy would slow a listing.
        import numpy as np

        entry = self._entries[key.encode()]
        dtype, shape = entry.type.dtype, entry.type.shape or ()
        if dtype_name(dtype) == "string":
            return np.array(self.string(key), object)
        if not entry.slices:
            return self._stored_array(entry, files)
        parts = self._slices(key)
        for _, part in parts:
            _seek(part, files)
        whole, covered = np.empty(shape, _numpy_dtype(dtype)), np.zeros(shape, bool)
        for selection, part in parts:
            whole[selection], covered[selection] = self._stored_array(part, files), True
        if not covered.all():
            raise DamagedError("the stored slices overlap")
        return whole

    def _stored_array(self, entry: _Entry, files: _Files) -> Array:
        import numpy as np

        file = _seek(entry, files)
        stored = np.empty(entry.size, "u1")
        if file.readinto(stored.data) < entry.size:
            raise DamagedError(_CUT_SHORT)
        _require_checksum(entry, extend_crc32c(0, stored))
        array: Array = stored.view(_numpy_dtype(entry.type.dtype)).reshape(entry.type.shape or ())
        return array.byteswap() if self._is_big_endian else array

    def _slices(self, key: str) -> list[tuple[tuple[slice, ...], _Entry]]:
        """Return where each stored slice lies in the whole tensor, with its entry."""
        dtype, shape, _ = self.tensors[key]
        parts = []
        for extents in self._entries[key.encode()].slices:
            spans = [
                range(size)[start : size if length < 0 else start + length]
                for size, (start, length) in zip(shape or (), extents, strict=False)
            ]
            entry = self._entries.get(_slice_key(key, extents))
            if entry is None or entry.type != TensorType(dtype, tuple(map(len, spans))):
                raise DamagedError("its index lacks a slice")
            parts.append((tuple(slice(span.start, span.stop) for span in spans), entry))
        held = sum(element_count(entry.type.shape) or 0 for _, entry in parts)
        if held != element_count(shape):
            raise DamagedError("the stored slices do not cover the whole tensor")
        return parts

    def _data_path(self, shard: int) -> str:
        return f"{self._prefix}.data-{shard:05}-of-{self._shard_count:05}"


def _parse_entry(serialized: bytes) -> _Entry:
    entry = protos.BundleEntryProto.FromString(serialized)
    tensor = TensorType(entry.dtype, shape_from_proto(entry.shape))
    if element_count(tensor.shape) is None:
        raise DamagedError("its index has a tensor of unknown shape")
    slices = [
        [(axis.start, axis.length if axis.HasField("length") else -1) for axis in part.extent]
        for part in entry.slices
    ]
    return _Entry(tensor, entry.shard_id, entry.offset, entry.size, entry.crc32c, slices)


def _seek(entry: _Entry, files: _Files) -> BufferedReader:
    """Return an entry's file, positioned at its data. Raises unless the data fits in the file."""
    is_string = dtype_name(entry.type.dtype) == "string"
    if min(entry.offset, entry.size) < 0 or not (is_string or entry.size == byte_count(entry.type)):
        raise DamagedError("its index gives a size that does not fit the shape")
    file, size = files(entry.shard_id)
    if entry.offset + entry.size > size:
        raise DamagedError(_CUT_SHORT)
    file.seek(entry.offset)
    return file


@cache
def _numpy_dtype(dtype: int) -> Any:
    from tflsp.graph.values import numpy_dtype

    return numpy_dtype(dtype_name(dtype))


def _require_checksum(entry: _Entry, crc: int) -> None:
    if masked(crc) != entry.crc32c:
        raise DamagedError("the checksum does not match, so the data is damaged")


def _slice_key(key: str, extents: _Extents) -> bytes:
    """Return the index's key of a slice, in the order-preserving encoding of `OrderedCode`."""
    rank = bytes([1, len(extents)]) if extents else b"\0"
    name = key.encode().replace(b"\0", b"\0\xff") + b"\0\1"
    numbers = b"".join(_ordered_number(number) for extent in extents for number in extent)
    return _SLICE_MARK + name + rank + numbers


def _ordered_number(number: int) -> bytes:
    """Return a signed number whose leading bits, one for each byte, are inverted."""
    length = max(number, ~number).bit_length() // 7 + 1
    leading_bits = ((1 << length) - 1) << 7 * length
    return (number % (1 << 8 * length) ^ leading_bits).to_bytes(length, "big")
