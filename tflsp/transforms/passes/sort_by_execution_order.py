"""`sort_by_execution_order`."""

from tflsp.edit.writer.alignment import longest_rising
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.order import execution_order
from tflsp.support.names import quoted
from tflsp.support.wording import counted_names
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.selection import label


def _sort(job: Job) -> None:
    moved = []
    for body in job.draft.bodies:
        index = body.indexed()
        order, closing = execution_order(index)
        if closing:
            raise TflspError(
                f"{quoted(label(body, closing[0]))} depends on itself, so there is no such order;"
                " `tflsp check` shows the cycle"
            )
        staying = longest_rising([index.positions[node] for node in order])
        moved += [label(body, node) for node in order if index.positions[node] not in staying]
        body.nodes = order
    job.keeps_shapes = True
    if moved:
        job.changed(f"moved {counted_names(moved)}")
    else:
        job.note("every node stands after its inputs already")


SORT_BY_EXECUTION_ORDER = Transform(
    "sort_by_execution_order",
    "Put every node after its inputs.",
    _sort,
    Example(
        "sort_by_execution_order",
        "# The result.\n"
        + examples.node("y", "Relu", "square", T=examples.FLOAT)
        + examples.placeholder("x")
        + examples.node("square", "Square", "x", T=examples.FLOAT),
    ),
    details="Nodes keep their order where it is valid, so a sorted file stays as it is."
    " A node that moves takes along the comments above and beside it.",
)
