"""Where nodes are placed: `pinned-device`, and a device that cannot be read."""

import re
from collections.abc import Iterator
from functools import partial
from operator import attrgetter

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import DeferredEdits, Diagnostic, Fix
from tflsp.checks.edits import rewrite
from tflsp.checks.scope import Scope
from tflsp.graph.body import Body
from tflsp.graph.places import Place
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node

# What `tf.DeviceSpec.from_string` takes between slashes.
_PLACE = re.compile(r"|job:[^:]*|(?:replica|task):-?\d+")
_DEVICE = re.compile(r"(?i:cpu|gpu|tpu|custom|epu)(?::(?:\d+|\*))?|device:[^:]*:(?:\d+|\*)")


def first_on_each_device(body: Body) -> dict[str, Node]:
    backwards = body.nodes[::-1]
    firsts = dict(zip(map(attrgetter("device"), backwards), backwards, strict=True))
    firsts.pop("", None)
    return firsts


def pinned_device(node: Node) -> Diagnostic:
    return Diagnostic(
        "pinned-device",
        "hint",
        f"nodes are pinned to {quoted(node.device)}; where that device is absent, the graph runs"
        " only with soft placement or with its devices cleared",
        Place(node, ("device",)),
        fixes=partial(_clear, node.device),
    )


def device_diagnostics(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    devices = [part for part in node.device.split("/") if not _PLACE.fullmatch(part)]
    if scope.body.in_function or (len(devices) < 2 and all(map(_DEVICE.fullmatch, devices))):
        return
    yield Diagnostic(
        "field-value",
        "error",
        f"device {quoted(node.device)} of {scope.name(node)} is not of the form"
        ' "/job:NAME/replica:0/task:0/device:GPU:0", where each part is optional',
        Place(node, ("device",)),
        fixes=partial(_clear, node.device),
    )


def _clear(device: str, snapshot: Snapshot) -> list[Fix]:
    """Never safe: a placement is often meant, as that of a variable on a parameter server."""
    bodies = (body for graph in snapshot.model.graphs for body in graph.bodies)
    placed = [node for body in bodies for node in body.nodes if node.device and not node.damaged]
    own = [node for node in placed if node.device == device]

    def cleared(nodes: list[Node]) -> DeferredEdits:
        return DeferredEdits(lambda: [e for n in nodes for e in rewrite(snapshot, n, device="")])

    fixes = [Fix(f"Clear the device {quoted(device)} from all nodes", cleared(own))]
    if len(own) < len(placed):
        fixes.append(Fix("Clear all devices", cleared(placed)))
    return fixes
