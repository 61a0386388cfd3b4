"""Jobs that compute: TensorFlow's numeric rewrites, and running a graph."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from tflsp.engine.jobs import native
from tflsp.errors import TflspError


def rewrite(graph_def: bytes, inputs: Sequence[str], outputs: Sequence[str], call: str) -> bytes:
    try:
        return native.transform_graph(graph_def, ",".join(inputs), ",".join(outputs), call)
    except (ValueError, RuntimeError) as error:
        raise TflspError(" ".join(str(error).split())) from None


def run(
    graph_def: bytes,
    setup: Sequence[tuple[dict[str, Any], Sequence[str]]],
    trials: Sequence[dict[str, Any]],
    fetches: Sequence[Sequence[str]],
) -> list[list[Any] | str]:
    """For each trial's feeds, the fetched arrays or TensorFlow's complaint.

    `setup` holds feeds and the nodes to run with them, in order, before the first trial. Each
    group of `fetches` is a run of its own.
    """
    with closing(native.NativeSession(graph_def)) as session:
        for feeds, targets in setup:
            session.run(feeds, targets=targets)
        return [_attempt(session, feeds, fetches) for feeds in trials]


def _attempt(
    session: native.NativeSession, feeds: dict[str, Any], fetches: Sequence[Sequence[str]]
) -> list[Any] | str:
    try:
        return [value for group in fetches for value in session.run(feeds, group)]
    except native.OpError as error:
        return str(getattr(error, "message", error))
