"""Jobs that compute: running a graph, and TensorFlow's Graph Transform Tool."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, chdir, closing
from statistics import median

from tflsp.engine.jobs import native
from tflsp.engine.limits import keeping_freed_memory
from tflsp.engine.protocol import (
    Feeds,
    FetchGroup,
    RunResult,
    SessionRequest,
    TensorFlowError,
    Timing,
    UpstreamPass,
)
from tflsp.errors import TflspError
from tflsp.syntax.schema import Proto

_FEWEST_RUNS, _MOST_TRACED_RUNS, _MOST_TIMED_RUNS = 3, 9, 1000

# At most one session, by its serialized graph.
_kept: dict[bytes, native.NativeSession] = {}


def transform_graph(request: UpstreamPass) -> bytes:
    """Return the serialized `GraphDef` that the Graph Transform Tool makes."""
    inputs, outputs = ",".join(request.inputs), ",".join(request.outputs)
    try:
        return native.transform_graph(request.graph_def, inputs, outputs, request.transforms)
    except (ValueError, RuntimeError) as error:
        raise TflspError(" ".join(str(error).split())) from None


def run_graph(request: SessionRequest) -> list[RunResult]:
    """Return a result for each set of feeds. A failure to load or to set up is raised."""
    session = _kept.pop(request.graph_def, None) if _kept else None
    close_kept_session()
    with chdir(request.folder), ExitStack() as closer:
        session = closer.enter_context(closing(session or native.NativeSession(request.graph_def)))
        if request.keeps_session:
            session.most_callables = len(request.setup) + len(request.fetches)
        for step in request.setup:
            session.run(step.feeds, targets=step.targets)
        results = [_run(session, feeds, request.fetches) for feeds in request.feeds]
        # A failed run leaves the records of its probes behind.
        if request.keeps_session and not any(result.error for result in results):
            _kept[request.graph_def] = session
            closer.pop_all()
        return results


def close_kept_session() -> None:
    """Free the memory of the session that the last run kept, if it did."""
    while _kept:
        _kept.popitem()[1].close()


@keeping_freed_memory()
def time_graph(request: SessionRequest, is_optimized: bool) -> Timing:
    """Time the request's first feeds and fetches, for about a second, after a run that warms up."""
    feeds, (tensors, targets) = request.feeds[0], request.fetches[0]
    with closing(native.NativeSession(request.graph_def, is_optimized)) as session:
        for step in request.setup:
            session.run(step.feeds, targets=step.targets)
        session.run(feeds, tensors, targets)
        run = session.run if is_optimized else session.trace
        most_runs = _MOST_TIMED_RUNS if is_optimized else _MOST_TRACED_RUNS
        times: list[float] = []
        traces = []
        while len(times) < _FEWEST_RUNS or (sum(times) < 1 and len(times) < most_runs):
            start = time.perf_counter()
            result = run(feeds, tensors, targets)
            times.append(time.perf_counter() - start)
            traces += [] if is_optimized else [_step_times(result)]
    steps = {key: median(trace.get(key, 0) for trace in traces) for key in (traces or [{}])[-1]}
    return Timing(median(times), len(times), steps)


def _step_times(step_stats: Proto) -> dict[tuple[str, str], float]:
    """Return the seconds of each node by name and op, over all rounds of a loop."""
    times: dict[tuple[str, str], float] = defaultdict(float)
    for step in (step for device in step_stats.dev_stats for step in device.node_stats):
        # The label is `name = Op(inputs)`.
        op = step.timeline_label.partition(" = ")[2].partition("(")[0]
        times[step.node_name, op] += (step.op_end_rel_nanos - step.op_start_rel_nanos) / 1e9
    return times


def _run(session: native.NativeSession, feeds: Feeds, fetches: Sequence[FetchGroup]) -> RunResult:
    values = []
    try:
        for tensors, targets in fetches:
            values += session.run(feeds, tensors, targets)
    except native.OpError as error:
        return RunResult([], TensorFlowError(native.message_of(error)))
    return RunResult(values)
