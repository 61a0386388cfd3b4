"""Writing a V2 checkpoint, a batch of tensors at a time."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from tflsp.checkpoint.files import prefix_of
from tflsp.engine.client import Engine
from tflsp.engine.protocol import MERGE_SHARDS, WRITE_SHARD, CheckpointRequest, SavedTensor
from tflsp.support.files import folder_draft

# The disk sets the pace here, and it may be a network's.
_DEADLINE_WEIGHT = 20


def write_checkpoint(
    prefix: Path,
    shards: Iterable[Sequence[SavedTensor]],
    source: CheckpointRequest | None,
    engine: Engine,
) -> None:
    """Write a checkpoint whole or not at all, with a data file for each of `shards`."""
    with folder_draft(prefix.parent, keystones=[f"{prefix.name}.index"]) as draft:
        target = os.fsencode(draft.absolute() / prefix.name)
        written: list[bytes] = []
        for tensors in shards:
            written.append(target + b"_part_%d" % len(written))
            engine.call(WRITE_SHARD, written[-1], source, tensors, weight=_DEADLINE_WEIGHT)
        engine.call_once(MERGE_SHARDS, written, target, weight=_DEADLINE_WEIGHT)
        names = set(os.listdir(draft))
    # The checkpoint that this one replaces may have had another number of data files.
    for name in set(os.listdir(prefix.parent)) - names:
        if name.startswith(f"{prefix.name}.data-") and prefix_of(name) == prefix.name:
            (prefix.parent / name).unlink()
