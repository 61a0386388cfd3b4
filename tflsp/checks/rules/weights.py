"""The values of the weights, which only `--deep` reads."""

from collections.abc import Iterator, Mapping

from tflsp.analysis.snapshot import Snapshot
from tflsp.analysis.variable_keys import short_path
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.rule import ANY_CONSUMER, ModelCheck, Rule, RuleExample
from tflsp.graph import examples
from tflsp.graph.places import Place, name_of
from tflsp.graph.statistics import Statistics
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.support.names import quoted
from tflsp.support.wording import as_clause, counted, counted_names, inside_function
from tflsp.variables.key_pairing import Checkpoint, Pairing
from tflsp.variables.tracker import is_required


def _check_weights(snapshot: Snapshot) -> Iterator[Diagnostic]:
    if snapshot.weights is None:
        return
    for checkpoint, tensors in snapshot.weights.stored.items():
        restored = _restored_from(snapshot, checkpoint)
        reasons = {key: found for key, found in tensors.items() if isinstance(found, str)}
        if reasons:
            yield _unreadable(snapshot, checkpoint, reasons, restored)
        for key, found in tensors.items():
            if isinstance(found, Statistics) and found.nonfinite:
                yield _stored_non_finite(snapshot, checkpoint, key, found, restored.get(key))
    for node, statistics in snapshot.weights.constants.items():
        function = snapshot.model.owner_of(node)[1].name
        subject = f"the constant {quoted(node.name)}{inside_function(function)}"
        yield _non_finite(subject, statistics, name_of(node))


def _restored_from(snapshot: Snapshot, checkpoint: Checkpoint) -> dict[str, Pairing]:
    """Return by key what the checkpoint's own saver reads from it."""
    return {
        pairing.restore.key: pairing
        for pairings in snapshot.checkpoints.pairings
        for pairing in pairings
        if pairing.checkpoint is checkpoint and pairing.role != "other"
    }


def _unreadable(
    snapshot: Snapshot,
    checkpoint: Checkpoint,
    reasons: Mapping[str, str],
    restored: Mapping[str, Pairing],
) -> Diagnostic:
    model = snapshot.model
    # `tf.saved_model.load` restores by the checkpoint's object graph, not by the saver.
    has_objects = any(meta_graph_of(graph).object_graph is not None for graph in model.graphs)
    is_read = has_objects or not model.graphs or not restored.keys().isdisjoint(reasons)
    reason = next(iter(reasons.values()))
    if "checksum" in reason.lower():
        cause = "a checksum is wrong, so the data is damaged or is from another save than the index"
    else:
        cause = as_clause(reason)
    message = (
        f"cannot read {counted_names(list(reasons), 'tensor')} of {_label(snapshot, checkpoint)}:"
        f" {cause}; copy all of the checkpoint's files again"
    )
    is_error = is_read and is_required(model, checkpoint)
    return Diagnostic(
        "checkpoint-unreadable", "error" if is_error else "warning", message, Place(None)
    )


def _stored_non_finite(
    snapshot: Snapshot,
    checkpoint: Checkpoint,
    key: str,
    statistics: Statistics,
    pairing: Pairing | None,
) -> Diagnostic:
    variable = None if pairing is None else pairing.restore.variable
    name = key if variable is None else variable.name
    subject = quoted(name) if name == key else f"{quoted(name)} (key {quoted(key)})"
    place = Place(None) if variable is None else name_of(variable)
    return _non_finite(f"{subject} in {_label(snapshot, checkpoint)}", statistics, place)


def _non_finite(subject: str, statistics: Statistics, place: Place) -> Diagnostic:
    message = (
        f"{subject} holds {counted(statistics.nonfinite, 'NaN or infinite value')};"
        " if training diverged, take the weights of an earlier step"
    )
    return Diagnostic("non-finite", "warning", message, place)


def _label(snapshot: Snapshot, checkpoint: Checkpoint) -> str:
    assert checkpoint.path is not None
    return short_path(snapshot.model, checkpoint.path)


NON_FINITE = Rule(
    code="non-finite",
    severity="warning",
    meaning="With `--deep`: a tensor of the checkpoint, or a constant, holds NaN or infinity."
    " Constants of one value, and masks of infinity and one other value, are not reported.",
    way_out="If training diverged, take the weights of an earlier step.",
    example=RuleExample(examples.constant("bias", "0.5, nan, 2", 3), arguments=("--deep",)),
    checks=(ModelCheck(_check_weights, consumers=ANY_CONSUMER),),
)
