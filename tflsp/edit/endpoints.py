"""Checks of the names that a user gives as a graph's inputs and outputs."""

from collections.abc import Collection

from tflsp.edit.operation import Tensor
from tflsp.errors import TflspError
from tflsp.support.names import nearest, quoted
from tflsp.support.wording import how_many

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


def require_port(tensor: Tensor, given: str) -> Tensor:
    """Return a tensor, unless its node is known to have fewer outputs. The first always passes.

    `given` begins the message, as in `output "x:7"`.
    """
    node = tensor.node
    if tensor.port:
        outputs = node.binding and node.binding.outputs if node.is_node else [node.output()]
        if outputs is not None and tensor.port >= len(outputs):
            raise TflspError(
                f"{given} names no tensor: {node.description} has"
                f" {how_many(len(outputs), 'output')}, and the first is numbered 0"
            )
    return tensor
