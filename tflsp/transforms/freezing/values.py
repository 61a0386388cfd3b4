"""The values that frozen variables take."""

from collections.abc import Iterable, Sequence

from tflsp.engine.client import Engine
from tflsp.engine.protocol import Array
from tflsp.errors import TflspError
from tflsp.execution.runner import Runner
from tflsp.graph.model import Graph
from tflsp.syntax.nodes import Node
from tflsp.variables.values import VariableValues

_ADVICE = (
    "--initializer_nodes can set variables, and --variable_names_denylist leaves them as they are"
)


def frozen_values(
    graph: Graph,
    variables: Sequence[Node],
    stored: VariableValues,
    initializers: Sequence[str],
    engine: Engine,
) -> Iterable[tuple[Node, Array]]:
    """Return each variable with its value, after restoring and then running `initializers`."""
    if not initializers or not variables:
        stored.require(variables, _ADVICE)
        return ((node, stored.value(node)) for node in variables)
    # The user named these nodes in order to run them, and they may need a file: a vocabulary, say.
    fetches = [node.name for node in variables]
    runner = Runner(graph, fetches, engine, initializers=initializers, guarded=False)
    restored = [node for node in runner.variables if stored.has(node)]
    stored.require(restored, _ADVICE)
    [result] = runner.run([{}], {node: stored.value(node) for node in restored})
    if result.error is not None:
        raise TflspError(
            "a variable is neither in the checkpoint nor set by --initializer_nodes: "
            + result.error.reason.partition("\n")[0]
        )
    return zip(variables, result.values, strict=True)
