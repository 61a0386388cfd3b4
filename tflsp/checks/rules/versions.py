"""Checks the graph's `versions` against the TensorFlow that is to read it."""

from collections.abc import Iterator

from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.rule import GraphCheck
from tflsp.checks.scope import Scope
from tflsp.graph.places import Place


def _check_versions(scope: Scope) -> Iterator[Diagnostic]:
    graph = scope.graph
    versions, runtime = graph.other_fields.versions, scope.snapshot.runtime
    reader = f"{runtime.name} is at graph version {runtime.graph_version}"
    if versions.producer < 0:
        field, message = "producer", "producer cannot be negative"
    elif runtime.graph_version is None:
        return
    elif versions.min_consumer > runtime.graph_version:
        field, message = "min_consumer", f"min_consumer is {versions.min_consumer}, but {reader}"
    elif runtime.graph_version in versions.bad_consumers:
        field, message = "bad_consumers", f"{reader}, which bad_consumers rules out"
    else:
        return
    piece = next((piece for piece in graph.pieces if piece.field == "versions"), None)
    yield Diagnostic("field-value", "error", message, Place(piece, (field,)))


VERSIONS_CHECK = GraphCheck(_check_versions)
