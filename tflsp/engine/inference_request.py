"""What the worker is told of a body: its setting, and the nodes that changed since last time."""

from typing import NamedTuple

from tflsp.graph.tensors import TensorType


class Setting(NamedTuple):
    """`signatures` are serialized `OpDef`s of the custom ops in use. `library_version` changes
    with every edit of a function, and is 0 for a body that calls none.

    `arguments` is None outside a function. `skipped` holds the culprits of earlier crashes.
    """

    producer: int
    signatures: tuple[bytes, ...]
    library_version: int
    arguments: tuple[tuple[str, TensorType], ...] | None
    use_recorded: bool
    skipped: frozenset[str] = frozenset()


class LibraryChange(NamedTuple):
    """The serialized `FunctionDef`s that are new to the worker; None for one that is gone."""

    number: int
    is_new: bool
    changed: dict[str, bytes | None]


class BodyChange(NamedTuple):
    """The nodes from `start` to `stop` are replaced by those with the serials in `run`.

    Each of `added` is a serial, name, op, inputs, index in `attr_sets`, and whether it is damaged.
    """

    number: int
    is_new: bool
    setting: Setting
    start: int
    stop: int
    run: list[int]
    added: list[tuple[int, str, str, tuple[str, ...], int, bool]]
    attr_sets: list[tuple[tuple[str, bytes], ...]]
