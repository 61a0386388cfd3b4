"""Reading a checkpoint: V2 directly, and V1 and arrays of strings through TensorFlow."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from tflsp.checkpoint.bundle import CHUNK_LENGTH, Bundle
from tflsp.checkpoint.files import CheckpointFiles, is_table
from tflsp.checkpoint.key_names import OBJECT_GRAPH_KEY
from tflsp.checkpoint.object_graph import parse_object_graph, variable_names
from tflsp.checkpoint.paths import look_up
from tflsp.checkpoint.table import DamagedError
from tflsp.engine.client import Engine, WorkerDiedError, shared_engine
from tflsp.engine.protocol import LIST_TENSORS, READ_TENSORS, Array, TensorFlowError
from tflsp.errors import TflspError
from tflsp.graph.file_kinds import is_empty_file, other_format, what_text_is
from tflsp.graph.reading import lfs_pointer_problem, read_model
from tflsp.graph.statistics import Statistics, statistics_of_chunks
from tflsp.graph.tensors import (
    TensorType,
    byte_count,
    dtype_enum_name,
    dtype_name,
    dtype_number,
    format_shape,
    has_values,
)
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.schema import Proto

# TensorFlow takes every checkpoint path for a glob, and has no way to escape one.
_SPECIAL = re.compile(r"[*?\[]" if os.name == "nt" else r"[*?\[\\]")
_BYTES_PER_DEADLINE = 1 << 29
_BATCH_BYTES = 1 << 24
_BATCH_TENSORS = 2000

_Item = TypeVar("_Item")


class UnreadableCheckpointError(TflspError):
    """A checkpoint is absent, incomplete or damaged."""


class _DamagedTensorError(UnreadableCheckpointError):
    """One tensor cannot be read, for this `reason`. The others may be sound."""

    def __init__(self, path: Path, key: str, reason: str) -> None:
        super().__init__(path, key, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"cannot read {self.args[0]}: {self.reason} (tensor {quoted(self.args[1])})"


class CheckpointReader:
    """Reads a V1 or V2 checkpoint, given its prefix, one of its files, a state file or a folder."""

    def __init__(
        self, path: str | os.PathLike[str] | CheckpointFiles, engine: Engine | None = None
    ) -> None:
        if not isinstance(path, CheckpointFiles):
            path = look_up(os.fspath(path)).require(UnreadableCheckpointError)
        self.files = path
        # The worker has a current folder of its own, and ours may change.
        self._anchored = replace(self.files, folder=self.files.folder.absolute())
        self.engine = engine or shared_engine()
        self._links: TemporaryDirectory[str] | None = None
        self._require_tables()
        self._prefix = os.path.join(self._anchored.folder, self.files.prefix)
        self.tensors: Mapping[str, TensorType]
        with self._reading():
            self._bundle = Bundle(self._prefix) if self.files.version == 2 else None
            if self._bundle is None:
                self.tensors = self.engine.call(LIST_TENSORS, self.pattern)
            else:
                self.tensors = self._bundle.tensors

    def debug_string(self) -> str:
        """Return a line for each tensor, as TensorFlow writes it: `name (DT_FLOAT) [3,3,64]`."""
        return "".join(
            f"{key} ({dtype_enum_name(tensor.dtype)}) {format_shape(tensor.shape)}\n"
            for key, tensor in self.tensors.items()
        )

    def has_tensor(self, name: str) -> bool:
        return name in self.tensors or len(self._keys_of_variable(name)) == 1

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {key: list(tensor.shape or ()) for key, tensor in self.tensors.items()}

    def get_variable_to_dtype_map(self) -> dict[str, str]:
        return {key: dtype_name(tensor.dtype) for key, tensor in self.tensors.items()}

    def get_tensor(self, name: str) -> Array:
        """Return a whole tensor, even if it was saved in parts. Strings are `bytes` objects."""
        key = self.key_of(name)
        if not has_values(self.tensors[key].dtype):
            raise TflspError(
                f"{quoted(name)} is {self.tensors[key]}, which no NumPy array can hold"
            )
        [value] = self.values([key])
        return value

    def values(self, keys: Iterable[str]) -> Iterator[Array]:
        """Yield the tensor of each key, reading small ones in batches. None may be a handle."""
        for batch in self._batches(keys):
            read = self._read_whole(batch)
            yield from (self._checked(key, read[key]) for key in batch)

    def chunked_values(self, keys: Iterable[str]) -> Iterator[Iterator[Array]]:
        """Yield the flat values of each key in chunks, so that no large tensor is held whole.

        Two tensors of one shape are split alike. The values are verified only once the last chunk
        was taken.
        """
        for batch in self._batches(keys):
            bundle = self._bundle
            read = self._read_whole([k for k in batch if not (bundle and bundle.has_chunks(k))])
            yield from (self._chunks(key, read.get(key)) for key in batch)

    def statistics(
        self,
        keys: Iterable[str] | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> dict[str, Statistics | str]:
        """Return by key each tensor's statistics, or why it cannot be read, such as its checksum.

        After each batch, `progress` is given how many are done and how many there are; it may
        raise to stop.
        """
        found: dict[str, Statistics | str]
        found = dict.fromkeys(self.tensors if keys is None else keys, Statistics())
        readable = [key for key in found if has_values(self.tensors[key].dtype)]
        done = 0
        for batch in self._batches(readable):
            for key, chunks in zip(batch, self.chunked_values(batch), strict=True):
                try:
                    found[key] = statistics_of_chunks(chunks)
                except _DamagedTensorError as error:
                    found[key] = error.reason
            done += len(batch)
            if progress is not None:
                progress(done, len(readable))
        return found

    @cached_property
    def object_graph(self) -> Proto | None:
        """A TF2 checkpoint's `TrackableObjectGraph`; None if it has none that can be read."""
        is_stored = self.tensors.get(OBJECT_GRAPH_KEY) == TensorType(dtype_number("DT_STRING"), ())
        if self._bundle is None or not is_stored:
            return None
        try:
            with self._reading():
                return parse_object_graph(self._bundle.string(OBJECT_GRAPH_KEY))
        except UnreadableCheckpointError:
            return None

    @cached_property
    def variable_names(self) -> Mapping[str, str]:
        """The variables' names by key, where the checkpoint stores them. It reads a data file."""
        names = {} if self.object_graph is None else variable_names(self.object_graph)
        return {key: name for key, name in names.items() if key in self.tensors}

    def values_differ(self, key: str, other: str) -> bool:
        """Return whether two keys are known to hold different values.

        It compares the index's checksums, and reads only tensors that are stored in several parts.
        """
        if key == other or not {key, other} <= self.tensors.keys():
            return False
        if self.tensors[key] != self.tensors[other]:
            return True
        checksums = {self.checksum(key), self.checksum(other)}
        if None not in checksums:
            return len(checksums) > 1
        try:
            first, second = self.get_tensor(key), self.get_tensor(other)
        except TflspError:
            return False
        # NaN is unequal to itself.
        return bool(((first != second) & ((first == first) | (second == second))).any())

    def checksum(self, key: str) -> int | None:
        """Return the checksum of a tensor that a V2 checkpoint stores in one part, else None."""
        return self._bundle.checksum(key) if self._bundle else None

    def key_of(self, name: str) -> str:
        """Return the key that a key or a variable's name stands for; raise unless there is one."""
        if name in self.tensors:
            return name
        keys = self._keys_of_variable(name)
        if len(keys) > 1:
            raise TflspError(f"{quoted(name)} names {counted_names(keys, 'key')}; name one of them")
        if not keys:
            hint = did_you_mean(name, [*self.tensors, *self.variable_names.values()])
            raise TflspError(f"{self.files.path} has no tensor {quoted(name)}{hint}")
        return keys[0]

    def type_of(self, name: str) -> TensorType:
        """Return a tensor's dtype and shape; raise if there is no such key."""
        return self.tensors[self.key_of(name)]

    def data_problem(self) -> str | None:
        """Return why data must be missing, judged by the files' sizes alone; None if none is."""
        files = self.files
        held = {stamp.name: stamp.size for stamp in files.data}
        sizes = self._bundle.needed_sizes if self._bundle else {}
        needed = {os.path.basename(path): size for path, size in sizes.items()}
        if absent := [*files.absent, *(name for name in needed if name not in held)]:
            return f"{files.path} has its index but not its data: {absent[0]} is absent"
        for name, size in needed.items():
            if held[name] < size:
                return _content_problem(files.folder / name) or (
                    f"the data of {files.path} is cut short: {name} has {held[name]:,} bytes,"
                    f" where the index lists {size:,}. Copy it again"
                )
        return None

    def require_unchanged(self) -> None:
        """Raise if a file has changed since the reader was made."""
        if not self._anchored.is_current():
            raise UnreadableCheckpointError(
                f"{self.files.path} changed while it was read; try again"
            )

    def _keys_of_variable(self, name: str) -> list[str]:
        return [key for key, variable in self.variable_names.items() if variable == name]

    def _batches(self, keys: Iterable[str]) -> Iterator[list[str]]:
        for batch in batches(keys, lambda key: byte_count(self.tensors[key])):
            if self.files.absent:
                raise UnreadableCheckpointError(self.data_problem())
            yield batch

    def _read_whole(self, batch: Sequence[str]) -> dict[str, Array | str]:
        """Return each tensor, or why it cannot be read. TensorFlow reads what `Bundle` cannot."""
        bundle = self._bundle
        with self._reading():
            read = bundle.arrays(filter(bundle.can_read, batch)) if bundle else {}
            if others := {key: self.tensors[key] for key in batch if key not in read}:
                dtypes = {key: tensor.dtype for key, tensor in others.items()}
                weight = 1 + sum(map(byte_count, others.values())) / _BYTES_PER_DEADLINE
                values = self.engine.call(READ_TENSORS, self.pattern, dtypes, weight=weight)
                read.update(zip(others, values, strict=True))
        return read

    def _checked(self, key: str, value: Array | str) -> Array:
        if isinstance(value, str):
            raise self._damaged(key, value)
        return value

    def _chunks(self, key: str, whole: Array | str | None) -> Iterator[Array]:
        """Yield the chunks of a tensor that was read `whole`, or else read them one by one."""
        if whole is not None:
            flat = self._checked(key, whole).reshape(-1)
            for start in range(0, len(flat), CHUNK_LENGTH):
                yield flat[start : start + CHUNK_LENGTH]
            return
        assert self._bundle is not None
        try:
            yield from self._bundle.chunks(key)
        except (DamagedError, OSError) as error:
            raise self._damaged(key, error) from None

    def _damaged(self, key: str, cause: object) -> "_DamagedTensorError":
        self.require_unchanged()
        return _DamagedTensorError(self.files.path, key, self.data_problem() or str(cause))

    def _require_tables(self) -> None:
        files = self.files
        if not files.can_be_listed:
            absent = files.absent[0] if files.absent else "a file"
            raise UnreadableCheckpointError(f"{files.path} is incomplete: {absent} is absent")
        for stamp in files.tables:
            path = files.folder / stamp.name
            if not os.access(path, os.R_OK):
                raise UnreadableCheckpointError(f"cannot read {path}: permission denied")
            if not is_table(path):
                raise UnreadableCheckpointError(
                    _content_problem(path)
                    or f"{path} is not a checkpoint, or is cut short or still being written"
                )

    @cached_property
    def pattern(self) -> bytes:
        """The path or glob under which TensorFlow finds exactly these files."""
        files, path = self.files, self._prefix
        suffixes = [stamp.name.removeprefix(files.prefix) for stamp in (*files.tables, *files.data)]
        if _SPECIAL.search(path):
            self._links = TemporaryDirectory(prefix="tflsp-")
            plain = os.path.join(self._links.name, "checkpoint")
            for suffix in suffixes:
                _link(f"{path}{suffix}", f"{plain}{suffix}")
            path = plain
        if files.version == 1:
            path += suffixes[0] if len(suffixes) == 1 else f"-?????-of-{suffixes[0][-5:]}"
        return os.fsencode(path)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Turn a failure to read, or a change of the files meanwhile, into the user's error."""
        reason = None
        try:
            yield
        except (DamagedError, OSError) as error:
            reason = str(error)
        except TensorFlowError as error:
            reason = error.reason.replace(os.fsdecode(self.pattern), str(self.files.path))
        except WorkerDiedError as error:
            reason = f"it may be damaged, as {error}"
        self.require_unchanged()
        if reason is not None:
            raise UnreadableCheckpointError(f"cannot read {self.files.path}: {reason}")


def batches(items: Iterable[_Item], size_of: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    """Split tensors, in order, into groups for one job each. A large tensor gets its own."""
    batch: list[_Item] = []
    held = 0
    for item in items:
        size = size_of(item)
        if batch and (held + size > _BATCH_BYTES or len(batch) == _BATCH_TENSORS):
            yield batch
            batch, held = [], 0
        batch.append(item)
        held += size
    if batch:
        yield batch


def _link(target: str, link: str) -> None:
    try:
        # Windows grants symbolic links to few users.
        (os.link if os.name == "nt" else os.symlink)(target, link)
    except OSError as error:
        raise UnreadableCheckpointError(
            f"TensorFlow cannot read {target}, as its path has one of * ? [ in it; rename it"
        ) from error


def _content_problem(path: Path) -> str | None:
    """Return a message that says what a file is instead of a checkpoint, if that is known."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError:
        return None
    if path.suffix.lower() in (".npz", ".safetensors"):
        return f"{path} is not a checkpoint; `tflsp rewrite-checkpoint IN OUT` makes one of it"
    problem = lfs_pointer_problem(head.decode("latin-1"))
    # A data file has no header, so its first bytes may look like anything.
    if problem is None and ".data-" not in path.name:
        if other := other_format(head, path):
            return f"{path} is {other.name}, not a TensorFlow checkpoint; {other.advice}"
        problem = _as_graph_file(path)
    return problem and f"{path} {problem}"


def _as_graph_file(path: Path) -> str | None:
    try:
        model = read_model(path)
    except TflspError:
        return None
    if is_empty_file(model):
        return "is empty, or is still being written"
    if what := what_text_is(model):
        return f"is {what}, not a checkpoint"
    return (
        f"is a {model.kind.value}, not a checkpoint. A frozen graph holds its weights as constants;"
        " for another, name the checkpoint or its folder"
    )
