"""Which files make up a checkpoint. No tensor is read."""

import os
import re
import stat
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from tflsp.checkpoint.bundle import shard_count
from tflsp.graph.file_kinds import TABLE_MAGIC

_V2_DATA = re.compile(r"(.*)\.data-(\d{5})-of-(\d{5})", re.DOTALL)
_V1_SHARD = re.compile(r"(.+)-(\d{5})-of-(\d{5})", re.DOTALL)
_PART_OF_NAME = re.compile(r"(\.index|\.meta|(\.data)?-[\d?]{5}-of-[\d?]{5})$")
# A V1 file may have any name; this avoids opening each image and log in a folder.
_OTHER_EXTENSION = re.compile(r"\.(?!(ckpt|cpkt|chkpt?|chk|model|tfl?)$)[a-z][a-z0-9]{0,5}$", re.I)
_STEP = re.compile(r"(\d+)\D*$")


class Stamp(NamedTuple):
    """A regular file's name, size and times. Writing to the file changes its stamp."""

    name: str
    size: int
    changed: tuple[int, int, int]


@dataclass(frozen=True)
class CheckpointFiles:
    """The files of one V1 or V2 checkpoint.

    `tables` hold the names and shapes: V2's index, or V1's shards. `prefix` is empty for one that
    was saved to a path ending in a slash. `absent` names the files that should be there too; a
    shard's number may be `?????`.
    """

    folder: Path
    prefix: str
    version: Literal[1, 2]
    tables: tuple[Stamp, ...]
    data: tuple[Stamp, ...] = ()
    absent: tuple[str, ...] = ()

    @property
    def path(self) -> Path:
        return self.folder / self.prefix

    @property
    def paths(self) -> list[Path]:
        """The index or the V1 shards, and the data files."""
        return [self.folder / stamp.name for stamp in (*self.tables, *self.data)]

    @property
    def can_be_listed(self) -> bool:
        return bool(self.tables) and (self.version == 2 or not self.absent)

    def is_current(self) -> bool:
        """Return whether none of the files has changed since they were found."""
        stamps = (*self.tables, *self.data)
        return all(stamp_of(self.folder / stamp.name) == stamp for stamp in stamps)


def stamp_of(path: Path) -> Stamp | None:
    """Return a regular file's stamp; None for a pipe or a device, which could block for ever."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return Stamp(path.name, status.st_size, (status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def is_table(path: Path) -> bool:
    """Return whether a file ends as a V1 checkpoint or a V2 index does."""
    stamp = stamp_of(path)
    if stamp is None or stamp.size < len(TABLE_MAGIC):
        return False
    try:
        with path.open("rb") as file:
            file.seek(-len(TABLE_MAGIC), os.SEEK_END)
            return file.read() == TABLE_MAGIC
    except OSError:
        return False


def prefix_of(name: str) -> str:
    """Return a file's name without `.index`, `.meta` or a shard's suffix."""
    return _PART_OF_NAME.sub("", name)


class Folder:
    """A folder's checkpoints at one moment."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def names(self) -> list[str]:
        try:
            return os.listdir(self.path)
        except (OSError, ValueError):
            return []

    def checkpoint(self, prefix: str, must_be_table: bool = False) -> CheckpointFiles | None:
        """Return the checkpoint with this prefix, if any of its files is there.

        With `must_be_table`, a lone file counts only if it ends as a V1 checkpoint does.
        """
        path = self.path / prefix
        index = stamp_of(self.path / f"{prefix}.index")
        data, absent = self._shards(prefix, _V2_DATA, f"{prefix}.data")
        if index is not None:
            if not data:
                absent = (f"{prefix}.data-?????-of-?????",)
            return CheckpointFiles(self.path, prefix, 2, (index,), data, absent)
        if (lone := stamp_of(path)) and (not must_be_table or is_table(path)):
            return CheckpointFiles(self.path, prefix, 1, (lone,))
        if data:
            return CheckpointFiles(self.path, prefix, 2, (), data, (f"{prefix}.index", *absent))
        shards, absent = self._shards(prefix, _V1_SHARD, prefix)
        return CheckpointFiles(self.path, prefix, 1, shards, (), absent) if shards else None

    def latest(self) -> tuple[CheckpointFiles | None, int]:
        """Return the checkpoint with the highest step, and how many there are."""
        prefixes = self._prefixes()
        if not prefixes:
            return None, 0
        return self.checkpoint(max(prefixes, key=lambda name: (_step(name), name))), len(prefixes)

    def checkpoints(self, without_index: bool = False) -> list[CheckpointFiles]:
        """Return every checkpoint, the highest step first; even those `without_index`."""
        shards = map(_V2_DATA.fullmatch, self.names) if without_index else ()
        found = self._prefixes() | {shard[1] for shard in shards if shard}
        prefixes = sorted(found, key=lambda name: (-_step(name), name))
        return [files for prefix in prefixes if (files := self.checkpoint(prefix))]

    def _prefixes(self) -> set[str]:
        with_data = {match[1] for name in self.names if (match := _V2_DATA.fullmatch(name))}
        prefixes = set()
        for name in self.names:
            prefix = prefix_of(name)
            if name.endswith(".index"):
                found = prefix in with_data or is_table(self.path / name)
            elif _OTHER_EXTENSION.search(name) or prefix in prefixes or ".data-" in name:
                found = False
            else:
                # A saver writes under such a name first, and renames the file when it is whole.
                found = ".tempstate" not in name and is_table(self.path / name)
            if found:
                prefixes.add(prefix)
        return prefixes

    def _shards(
        self, prefix: str, pattern: re.Pattern[str], stem: str
    ) -> tuple[tuple[Stamp, ...], tuple[str, ...]]:
        """Return the shards that are there, and the name of the first that is not."""
        by_total: dict[int, dict[int, Stamp]] = defaultdict(dict)
        for name in [name for name in self.names if name.startswith(stem)]:
            match = pattern.fullmatch(name)
            if match and match[1] == prefix and (stamp := stamp_of(self.path / name)):
                by_total[int(match[3])][int(match[2])] = stamp
        if not by_total:
            return (), ()
        # Saving again with another number of shards leaves the old ones behind. A V2 index says
        # which set is its own; without one, the newest is taken.
        index = self.path / f"{prefix}.index"
        total = shard_count(index) if len(by_total) > 1 and stamp_of(index) else None
        total = total or max(by_total, key=lambda n: max(s.changed for s in by_total[n].values()))
        shards = by_total[total]
        gap = next((number for number in range(total) if number not in shards), None)
        absent = () if gap is None else (f"{stem}-{gap:05}-of-{total:05}",)
        return tuple(shards[number] for number in sorted(shards) if number < total), absent


def _step(prefix: str) -> int:
    match = _STEP.search(prefix)
    return int(match[1]) if match else -1
