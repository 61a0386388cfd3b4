"""Compares the graph with its checkpoint, to find what would fail on restore."""

from collections.abc import Iterable, Iterator
from functools import partial
from weakref import WeakKeyDictionary

from tflsp.analysis.snapshot import Snapshot
from tflsp.analysis.variable_keys import short_path
from tflsp.checkpoint import finding
from tflsp.checkpoint.finding import directives
from tflsp.checkpoint.key_names import (
    OBJECT_GRAPH_KEY,
    former_keys,
    is_moving_average,
    is_optimizer_state,
    looks_local,
)
from tflsp.checks.checkpoint_fixes import use_keys, use_shapes
from tflsp.checks.diagnostic import Diagnostic, Related, Severity
from tflsp.checks.rule import ModelCheck, Rule, RuleExample
from tflsp.graph import examples
from tflsp.graph.examples import FLOAT, INT
from tflsp.graph.model import Graph, Model
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.places import Place, attr_value_of, name_of
from tflsp.graph.tensors import TensorType, shapes_agree
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.saved_model.session import executed_nodes, session_runs
from tflsp.support.names import quoted
from tflsp.support.wording import and_more, counted
from tflsp.syntax.nodes import Node
from tflsp.variables.key_pairing import Checkpoint, Pairing, wanted_type
from tflsp.variables.restores import Restore
from tflsp.variables.tracker import Checkpoints, is_required

_NAMES_SHOWN = 3

_remembered: WeakKeyDictionary[Checkpoints, tuple[object, list[Diagnostic]]] = WeakKeyDictionary()


def checkpoint_diagnostics(snapshot: Snapshot) -> Iterable[Diagnostic]:
    """Return what is wrong with the checkpoints, and how the graph differs from them."""
    checkpoints, model = snapshot.checkpoints, snapshot.model
    if not checkpoints.found:
        return []
    # An edit that leaves `checkpoints` the same object may still change these.
    conditions = (
        model.path,
        tuple((_is_object_based(g), _unserved_variables(g)) for g in model.graphs),
    )
    if _remembered.get(checkpoints, (None,))[0] != conditions:
        _remembered[checkpoints] = conditions, list(_Comparison(model, checkpoints).diagnostics())
    return [*_about_the_files(model, checkpoints), *_remembered[checkpoints][1]]


def _about_the_files(model: Model, checkpoints: Checkpoints) -> Iterator[Diagnostic]:
    comments = directives(model) if checkpoints.found[0].rule is finding.SearchRule.COMMENT else []
    for number, checkpoint in enumerate(checkpoints.found):
        place = Place(None)
        if number < len(comments) and model.document is not None:
            place = Place(model.document.pieces[0], within=comments[number].span)
        if checkpoint.problem is not None:
            severity: Severity = "error" if is_required(model, checkpoint) else "warning"
            outcome = "" if checkpoint.tensors is None else "; names and shapes are still checked"
            yield Diagnostic("checkpoint-unreadable", severity, checkpoint.problem + outcome, place)
        if checkpoint.dead_path is not None and checkpoint.path is not None:
            message = (
                f"the state file names {quoted(checkpoint.dead_path)}, which is not there;"
                f" using {short_path(model, checkpoint.path)} instead"
            )
            yield Diagnostic("checkpoint-moved", "information", message, place)


def _is_object_based(graph: Graph) -> bool:
    return meta_graph_of(graph).object_graph is not None


def _unserved_variables(graph: Graph) -> frozenset[Node]:
    """Return the variables of an object-based graph that no request uses, such as optimizers'."""
    if not _is_object_based(graph):
        return frozenset()
    requests = (run for run in session_runs(graph) if run.step == "request")
    served = {node for run in requests for node in executed_nodes(graph, run)}
    return frozenset(n for n in graph.body.nodes if n.op in VARIABLE_OPS and n not in served)


class _Comparison:
    def __init__(self, model: Model, checkpoints: Checkpoints) -> None:
        self._model = model
        self._checkpoints = checkpoints
        self._labels = {
            checkpoint: short_path(model, checkpoint.path)
            for checkpoint in checkpoints.found
            if checkpoint.path is not None and checkpoint.tensors is not None
        }
        wanted = {p.restore.key for pairings in checkpoints.pairings for p in pairings}
        self._unused: dict[str, tuple[TensorType, Checkpoint]] = {
            key: (tensor, checkpoint)
            for checkpoint in self._labels
            for key, tensor in (checkpoint.tensors or {}).items()
            if key not in wanted and key != OBJECT_GRAPH_KEY
        }

    def diagnostics(self) -> Iterator[Diagnostic]:
        if not self._labels:
            return
        for graph, pairings in zip(self._model.graphs, self._checkpoints.pairings, strict=True):
            # A variable that two savers restore is reported once, and so is a key that none takes.
            firsts: dict[tuple[str, Place], Diagnostic] = {}
            for diagnostic in (*self._missing(pairings), *self._changed(pairings, graph)):
                firsts.setdefault((diagnostic.code, diagnostic.place), diagnostic)
            yield from firsts.values()
        restores = self._checkpoints.restores
        if self._unused and all(r.is_whole for r in restores) and any(self._checkpoints.pairings):
            yield self._unused_tensors()

    def _missing(self, pairings: list[Pairing]) -> Iterator[Diagnostic]:
        # What seems missing may be in the checkpoint that cannot be read.
        if len(self._labels) < len(self._checkpoints.found):
            return
        own = [pairing for pairing in pairings if pairing.role != "other"]
        missing = [
            pairing
            for pairing in own
            if pairing.stored is None
            and not _is_damaged(pairing.restore)
            and not (pairing.role == "name" and looks_local(pairing.restore.key))
        ]
        wanted = {pairing.restore.key: wanted_type(pairing.restore) for pairing in missing}
        former = former_keys(wanted, {key: tensor for key, (tensor, _) in self._unused.items()})
        cause = _common_cause(list(wanted), has_any=any(p.stored is not None for p in own))
        where = " or ".join(self._labels.values())
        restores = [pairing.restore for pairing in missing]
        for restore, role, *_ in missing:
            message = f"{_subject(restore)} is not in {where}"
            if role == "name":
                message += " (the graph has no saver, so its name is taken as its key)"
            severity: Severity = "error" if role == "saver" else "warning"
            diagnostic = partial(Diagnostic, "missing-variable", severity, place=_place(restore))
            if (key := former.get(restore.key)) is None:
                yield diagnostic(message + cause, related=_related(restore))
            else:
                message += f"; did you mean {quoted(key)}, an unused {wanted[restore.key]} there?"
                fixes = partial(use_keys, restore, restores, former)
                yield diagnostic(message, related=_related(restore), fixes=fixes)

    def _changed(self, pairings: list[Pairing], graph: Graph) -> Iterator[Diagnostic]:
        is_object_based, unserved = _is_object_based(graph), _unserved_variables(graph)
        fitting = {p.restore.variable for p in pairings if p.role != "other" and not p.mismatches}
        # An object graph records the shapes too, and its functions were traced for them.
        reshaped = [p for p in pairings if "shape" in p.mismatches and not is_object_based]
        for pairing in pairings:
            restore, role, checkpoint, stored, mismatches = pairing
            if not mismatches or stored is None or checkpoint is None or _is_damaged(restore):
                continue
            if role == "other" and restore.variable in fitting:
                continue
            is_sure = role == "saver" or (role == "name" and not checkpoint.rule.is_guess)
            wanted = wanted_type(restore)
            if wanted.dtype == stored.dtype and "dtype" in mismatches:
                wanted = wanted._replace(dtype=restore.dtype)
            what = f"a part of {wanted}" if restore.slice else str(wanted)
            message = (
                f"{_subject(restore)} is {what} here but {stored} in {self._labels[checkpoint]}"
            )
            is_idle = (
                checkpoint.rule is finding.SearchRule.SAVED_MODEL and restore.variable in unserved
            )
            loads = is_idle and _object_graph_takes(graph, restore.key, stored)
            needs_shape = (is_object_based and not loads) or _is_strict(restore)
            for mismatch in mismatches:
                fails = mismatch == "dtype" or role == "name" or needs_shape
                outcome = "" if fails else "; restoring does not check, and gives it that shape"
                yield Diagnostic(
                    f"variable-{mismatch}",
                    "error" if is_sure and fails else "warning",
                    message + outcome,
                    _place(restore),
                    _related(restore),
                    partial(use_shapes, pairing, reshaped if mismatch == "shape" else []),
                )

    def _unused_tensors(self) -> Diagnostic:
        keys = sorted(self._unused, key=is_optimizer_state)
        holders = dict.fromkeys(self._labels[holder] for _, holder in self._unused.values())
        shown = and_more([quoted(key) for key in keys[:_NAMES_SHOWN]], len(keys))
        what = counted(len(keys), "tensor")
        if is_optimizer_state(keys[0]):
            what += " of optimizer state"
        message = f"the graph does not restore {what} in {' and '.join(holders)}: {shown}"
        return Diagnostic("unused-checkpoint-tensor", "information", message, Place(None))


def _object_graph_takes(graph: Graph, key: str, stored: TensorType) -> bool:
    """Return whether `tf.saved_model.load` accepts the shape that is stored under a key."""
    objects = meta_graph_of(graph).object_graph
    return objects is None or all(
        shapes_agree(variable.type.shape, stored.shape)
        for node_id, variable in objects.variables.items()
        if objects.checkpoint_key(node_id) == key
    )


def _is_strict(restore: Restore) -> bool:
    """Return whether restoring rejects another shape, as a resource variable does not."""
    return restore.validates or restore.slice is not None or "Reshape" in restore.steps


def _is_damaged(restore: Restore) -> bool:
    return restore.variable is not None and restore.variable.damaged


def _common_cause(missing: list[str], has_any: bool) -> str:
    if all(map(is_optimizer_state, missing)):
        return "; only optimizer state is missing, so restore with a saver that leaves it out"
    if all(map(is_moving_average, missing)):
        return "; only moving averages are missing, so it was saved without them"
    if not has_any and len(missing) > 1:
        return "; no other variable is either, so it may be another model's checkpoint"
    return ""


def _subject(restore: Restore) -> str:
    if restore.variable is None:
        return f"the saver's key {quoted(restore.key)}"
    name = restore.variable.name
    return quoted(name) if name == restore.key else f"{quoted(name)} (key {quoted(restore.key)})"


def _place(restore: Restore) -> Place:
    if restore.variable is None:
        return _key_place(restore) or Place(None)
    return name_of(restore.variable)


def _related(restore: Restore) -> tuple[Related, ...]:
    place = _key_place(restore)
    if place is None or restore.variable is None:
        return ()
    return (Related(place, "the saver names its key here"),)


def _key_place(restore: Restore) -> Place | None:
    if restore.names is None:
        return None
    return attr_value_of(restore.names, "value", "tensor", ("string_val", restore.position))


def _variable(name: str, dtype: str, size: int) -> str:
    return examples.node(name, "VariableV2", dtype=dtype, shape=examples.shape(size))


_CHECKPOINT_CHECK = ModelCheck(checkpoint_diagnostics)
_BIAS = _variable("logits/bias", FLOAT, 10)


_RESTORING = "error where restoring would fail, otherwise warning"


MISSING_VARIABLE = Rule(
    code="missing-variable",
    severity=_RESTORING,
    meaning="The checkpoint lacks a variable's key.",
    way_out="If the variable was renamed, a quick fix uses the checkpoint's key. Otherwise"
    " write a checkpoint that fits, by a quick fix or `tflsp rewrite-checkpoint --fit`.",
    example=RuleExample(_variable("extra", FLOAT, 4), checkpoint=True),
    checks=(_CHECKPOINT_CHECK,),
)


VARIABLE_SHAPE = Rule(
    code="variable-shape",
    severity=_RESTORING,
    meaning="A variable's shape differs from the one in the checkpoint.",
    way_out="Quick fixes use the checkpoint's shape, or write a checkpoint that fits.",
    example=RuleExample(_variable("logits/bias", FLOAT, 7), checkpoint=True),
    checks=(_CHECKPOINT_CHECK,),
)


VARIABLE_DTYPE = Rule(
    code="variable-dtype",
    severity=_RESTORING,
    meaning="A variable's dtype differs from the one in the checkpoint.",
    way_out="Use the checkpoint's dtype, or write a checkpoint that fits, as a quick fix does.",
    example=RuleExample(_variable("logits/bias", INT, 10), checkpoint=True),
    checks=(_CHECKPOINT_CHECK,),
)


CHECKPOINT_UNREADABLE = Rule(
    code="checkpoint-unreadable",
    severity="error if you named it or it is a SavedModel's own, otherwise warning",
    meaning="The checkpoint is absent, damaged, or without its data.",
    way_out="Correct the path, or copy all of the checkpoint's files.",
    example=RuleExample(_BIAS, arguments=("--checkpoint", "absent.ckpt")),
    checks=(_CHECKPOINT_CHECK,),
)


UNUSED_CHECKPOINT_TENSOR = Rule(
    code="unused-checkpoint-tensor",
    severity="information, one for the file",
    meaning="The checkpoint holds tensors that the graph does not restore.",
    way_out="This matters only if one of them was meant to be restored.",
    example=RuleExample(_BIAS, checkpoint=True),
    checks=(_CHECKPOINT_CHECK,),
)


CHECKPOINT_MOVED = Rule(
    code="checkpoint-moved",
    severity="information, one for the file",
    meaning="The path in the `checkpoint` state file does not exist, and the checkpoint of that"
    " name beside the graph was used.",
    way_out="Correct the state file, or `tf.train.latest_checkpoint` will find nothing.",
    example=RuleExample(
        _BIAS,
        checkpoint=True,
        files=(("checkpoint", 'model_checkpoint_path: "/mnt/run7/model.ckpt-100"\n'),),
    ),
    checks=(_CHECKPOINT_CHECK,),
)
