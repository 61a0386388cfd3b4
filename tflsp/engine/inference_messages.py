"""The messages of shape inference. The worker keeps each body, so only changes are sent."""

from typing import NamedTuple

from tflsp.graph.facts import NodeFacts
from tflsp.graph.tensors import TensorType


class BodyContext(NamedTuple):
    """All that a body's inference depends on, besides its nodes.

    `signatures` are serialized `OpDef`s of the custom ops in use. `library_version` changes with
    every edit of a function, and is 0 for a body that calls none. `arguments` is None outside a
    function. `skipped` names the nodes on which the worker crashed before. With
    `assumes_fixes`, the consumers of a node see what it will give after `check --fix`.
    """

    producer: int
    signatures: tuple[bytes, ...]
    library_version: int
    arguments: tuple[tuple[str, TensorType], ...] | None
    use_recorded: bool
    assumes_fixes: bool = False
    skipped: frozenset[str] = frozenset()


class FunctionEdit(NamedTuple):
    """A function's nodes from `start` to `stop` are replaced by these serialized `NodeDef`s."""

    start: int
    stop: int
    nodes: list[bytes]


class LibraryUpdate(NamedTuple):
    """Each function that changed: its serialized `FunctionDef`, an edit, or None if it is gone."""

    library_id: int
    is_new: bool
    changed: dict[str, bytes | FunctionEdit | None]


class BodyUpdate(NamedTuple):
    """An edit of a body: the nodes from `start` to `stop` are replaced by those of `node_ids`.

    Each of `added` is a node's id, name, op, inputs, index in `attr_sets`, and whether it is
    damaged. They are plain tuples, which pickle several times faster than named ones.
    """

    body_id: int
    is_new: bool
    context: BodyContext
    start: int
    stop: int
    node_ids: list[int]
    added: list[tuple[int, str, str, tuple[str, ...], int, bool]]
    attr_sets: list[tuple[tuple[str, bytes], ...]]


class InferenceRequest(NamedTuple):
    """Edits of one graph's bodies. `closed` has the ids of bodies and libraries to forget."""

    closed: list[int]
    library: LibraryUpdate
    bodies: list[BodyUpdate]


class InferenceReply(NamedTuple):
    """The facts that changed, by the body's id and then the node's.

    A restarted worker has lost what it was sent. It leaves out each body that it does not know,
    and infers nothing if it does not know the library.
    """

    knows_library: bool
    facts: dict[int, dict[int, NodeFacts]]
