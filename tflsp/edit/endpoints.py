"""Checks of the names that a user gives as a graph's inputs and outputs."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from tflsp.errors import TflspError
from tflsp.support.names import nearest, quoted
from tflsp.support.wording import how_many

if TYPE_CHECKING:
    from tflsp.edit.editor import GraphEditor

_NAMES_SHOWN = 3


def no_such_node(role: str, name: str, names: Collection[str]) -> TflspError:
    """Return the error for an unknown name. It suggests similar names, and those in a scope."""
    lower = name.lower()
    scoped = (known for known in names if f"/{lower}/" in f"/{known.lower()}/")
    ranked = sorted(scoped, key=lambda known: (not known.lower().endswith(lower), len(known)))
    matches = list(dict.fromkeys([*nearest(name, names), *ranked]))[:_NAMES_SHOWN]
    hint = f"did you mean {' or '.join(map(quoted, matches))}?"
    return TflspError(
        f"{role} {quoted(name)} names no node;"
        f" {hint if matches else '`tflsp summarize` lists the likely inputs and outputs'}"
    )


def require_port(editor: "GraphEditor", role: str, name: str) -> None:
    """Refuse `name:7` if the node is known to have fewer outputs. `name:0` stands for `name`."""
    reference = editor.source.body.parse_input(name)
    node = editor.top_level.get(reference.node) if reference.port else None
    binding = node and node.binding
    if binding and binding.outputs is not None and reference.port >= len(binding.outputs):
        raise TflspError(
            f"{role} {quoted(name)} names no tensor: {quoted(reference.node)} has"
            f" {how_many(len(binding.outputs), 'output')}, and the first is numbered 0"
        )
