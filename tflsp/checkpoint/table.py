"""Reading a LevelDB table, the sorted key-value file that is a V2 checkpoint's index."""

from collections.abc import Iterator

from tflsp.support.checksums import masked_crc32c
from tflsp.syntax.wire import read_varints

_FOOTER_LENGTH = 48


class DamagedError(Exception):
    """A checkpoint's file does not hold what it should. The message says what is wrong."""


def table_entries(table: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each key with its value, in order. Raises `DamagedError`."""
    try:
        # The footer locates two blocks. The second lists the blocks that hold the entries.
        (_, _, start, size), _ = read_varints(table[-_FOOTER_LENGTH:], 0, 4)
        for _, handle in _block_entries(_block(table, start, size)):
            yield from _block_entries(_block(table, *read_varints(handle, 0, 2)[0]))
    except IndexError:
        raise DamagedError("its index is damaged") from None


def _block(table: bytes, start: int, size: int) -> bytes:
    """Return a block's content. A byte that names its compression follows it, then a checksum."""
    end = start + size
    if masked_crc32c(table[start : end + 1]).to_bytes(4, "little") != table[end + 1 : end + 5]:
        raise DamagedError("a checksum in its index does not match")
    if not table[end]:
        return table[start:end]
    # Only early releases of TensorFlow compressed the index.
    import cramjam

    try:
        return bytes(cramjam.snappy.decompress_raw(table[start:end]))
    except cramjam.DecompressionError:
        raise DamagedError("its index cannot be decompressed") from None


def _block_entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    # A block ends in a list of 4-byte offsets, and then their number.
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    offset, key = 0, b""
    while offset < end:
        (shared, added, length), offset = read_varints(block, offset, 3)
        key = key[:shared] + block[offset : offset + added]
        offset += added + length
        yield key, block[offset - length : offset]
    if offset != end:
        raise DamagedError("its index is damaged")
