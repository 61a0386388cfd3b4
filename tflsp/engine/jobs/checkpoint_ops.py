"""Building and running the small graphs through which checkpoints are read and written."""

from contextlib import closing
from typing import Any

from tflsp.engine.jobs import native
from tflsp.engine.protocol import Feeds, TensorFlowError
from tflsp.syntax.schema import Proto


def add_names(graph: Proto, prefix: bytes, keys: list[Any]) -> list[str]:
    """Add the first three inputs of `SaveV2` and `RestoreV2`."""
    return [add_constant(graph, value) for value in (prefix, keys, [""] * len(keys))]


def add_constant(graph: Proto, value: object) -> str:
    """Add a `Const`, and return its name."""
    # This loads NumPy, which shape inference seldom needs.
    from tflsp.graph.values import make_tensor

    constant = graph.node.add(name=f"constant_{len(graph.node)}", op="Const")
    constant.attr["value"].tensor.CopyFrom(make_tensor(value))
    constant.attr["dtype"].type = constant.attr["value"].tensor.dtype
    return str(constant.name)


def run_node(graph: Proto, feeds: Feeds, target: str) -> None:
    """Run one node of a `GraphDef` for its effect. A failure raises `TensorFlowError`."""
    try:
        with closing(native.NativeSession(graph.SerializeToString())) as session:
            session.run(feeds, targets=[target])
    except native.OpError as error:
        raise TensorFlowError(native.message_of(error).partition("\n")[0]) from None
