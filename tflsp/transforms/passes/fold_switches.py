"""`fold_switches`: makes a condition constant, and drops the branch that is never taken."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from tflsp.analysis.signatures.signature_graph import ARGUMENT_OP
from tflsp.edit.body import BodyEditor
from tflsp.edit.editor import GraphEditor, constant_attrs
from tflsp.edit.operation import Operation, Tensor
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.identities import look_through
from tflsp.graph.op_kinds import INPUT_OPS, MERGE_OPS, SWITCH_OPS
from tflsp.graph.order import is_loop_edge
from tflsp.graph.references import COLOCATION_ATTR
from tflsp.graph.tensors import dtype_name
from tflsp.support.names import quoted
from tflsp.support.wording import counted_names
from tflsp.transforms.arguments import argument
from tflsp.transforms.definition import Context, Transform, TransformExample
from tflsp.transforms.numeric.patterns import bodies_with, report_matches

_CALL_FOR = {"If": "StatefulPartitionedCall", "StatelessIf": "PartitionedCall"}
_PASSING = frozenset({"Identity", "Squeeze", "StopGradient", "Snapshot"})
_TRAINING_FLAG = re.compile(
    r"(^|/)(is_?train(ing)?|training|train_?phase|phase_?train|\w*learning_phase)(_\d+)?$", re.I
)


@dataclass(frozen=True)
class _Arguments:
    name: list[str] = argument(
        "a bool placeholder to fix; by default, those named like `is_training` or"
        " `keras_learning_phase` that are not among `--inputs`"
    )
    value: bool = argument("what to fix them to", "false")


class _KnownBool(NamedTuple):
    """A bool tensor's value. It `is_constant` if only constants decide whether it is computed."""

    value: bool
    is_constant: bool


def _fold_switches(context: Context, arguments: _Arguments) -> None:
    for flag in _flags(context.editor, arguments.name):
        _fix(context, flag, arguments.value)
    bodies = list(bodies_with(context, {*SWITCH_OPS, *_CALL_FOR}))
    matches = [_Folding(context, body).run() for body in bodies]
    if not any(matches):
        context.note("there is no Switch or If")


def _flags(editor: GraphEditor, names: list[str]) -> list[Operation]:
    named = dict.fromkeys(map(editor.top_level.require, names))
    for node in named:
        if not _is_flag(node):
            raise TflspError(f"{quoted(node.name)} is not a placeholder of dtype bool")
    inputs = {tensor.node for tensor in editor.inputs}
    placeholders = filter(_is_flag, editor.top_level.with_op(INPUT_OPS))
    return list(named) or [
        n for n in placeholders if _TRAINING_FLAG.search(n.name) and n not in inputs
    ]


def _is_flag(node: Operation) -> bool:
    return node.op in INPUT_OPS and dtype_name(node.attr("dtype").type) == "bool"


def _fix(context: Context, flag: Operation, value: bool) -> None:
    former = flag.producers
    flag.redefine("Const", attrs=constant_attrs(value))
    context.editor.remove_unused(former)
    context.editor.stop_feeding(flag)
    context.expected.fixed[context.expected.former_names.get(flag.name, flag.name)] = value
    context.changed(f"fixed {quoted(flag.name)} to {str(value).lower()}")


class _Folding:
    """Folds the decided conditions of one body.

    As in TensorFlow, a node with a dead input is dead; a `Merge` only if all its inputs are.
    """

    def __init__(self, context: Context, body: BodyEditor) -> None:
        self._context = context
        self._editor = context.editor
        self._body = body
        self._known: dict[Operation, _KnownBool] = {}
        # The condition of each `Switch` and `If` that has a known one.
        self._decided: dict[Operation, _KnownBool] = {}
        self._dead: dict[Operation, None] = {}
        self._maybe_unused: list[Operation] = []
        self._skipped: list[tuple[str, str]] = []

    def run(self) -> bool:
        """Return whether there was any condition to decide or to skip."""
        for node in self._body.execution_order()[0]:
            self._classify(node)
        self._require_outputs_alive()
        for node in self._body.with_op({*MERGE_OPS, "ControlTrigger"}):
            if node not in self._dead:
                node.update(control_inputs=[c for c in node.control_inputs if c not in self._dead])
                if node.op in MERGE_OPS:
                    self._narrow_merge(node)
        self._maybe_unused += [source for node in self._dead for source in node.producers]
        self._editor.remove(self._dead, drop_references=True)
        for node, condition in self._decided.items():
            (self._bypass if node.op in SWITCH_OPS else self._call_branch)(node, condition)
        self._drop_pivots()
        self._editor.remove_unused(self._maybe_unused)
        done = [node.name for node in self._decided]
        report_matches(self._context, self._body, "decided {}", done, self._skipped, "condition")
        if dead := [node.name for node in self._dead]:
            self._context.changed(f"removed {counted_names(dead)} of branches that are never taken")
        return bool(done or self._skipped)

    def _is_dead(self, tensor: Tensor) -> bool:
        condition = self._decided.get(tensor.node) if tensor.node.op in SWITCH_OPS else None
        return tensor.node in self._dead or (
            condition is not None and tensor.port != condition.value
        )

    def _classify(self, node: Operation) -> None:
        if node.op in MERGE_OPS:
            forward = [tensor for tensor in node.inputs if not is_loop_edge(tensor.node, node)]
            is_dead = bool(forward) and all(map(self._is_dead, forward))
        else:
            waits_for_dead = any(control in self._dead for control in node.control_inputs)
            is_dead = any(map(self._is_dead, node.inputs)) or waits_for_dead
        if is_dead and node.op != "ControlTrigger":
            self._dead[node] = None
            return
        if node.op in SWITCH_OPS or node.op in _CALL_FOR:
            condition = node.input(1 if node.op in SWITCH_OPS else 0)
            source = condition.node if condition else None
            if source in self._known:
                self._decided[node] = self._known[source]
            elif not (source and source.op == "LoopCond"):
                self._skipped.append((node.name, _why_undecided(source)))
        if not node.is_fed and (known := self._value_of(node)):
            self._known[node] = known

    def _value_of(self, node: Operation) -> _KnownBool | None:
        inputs = [self._known.get(tensor.node) for tensor in node.inputs]
        is_constant = all(k and k.is_constant for k in map(self._known.get, node.producers))
        if node.op == "Const" and dtype_name(node.attr("dtype").type) == "bool":
            array = node.output().constant()
            is_scalar = array is not None and array.size == 1
            return _KnownBool(bool(array), is_constant) if is_scalar else None
        values = [known.value for known in inputs if known]
        if node.op in ("LogicalAnd", "LogicalOr"):
            deciding = node.op == "LogicalOr"
            if len(values) == len(inputs):
                return _KnownBool((any if deciding else all)(values), is_constant)
            return _KnownBool(deciding, False) if deciding in values else None
        if not inputs or inputs[0] is None:
            return None
        if node.op in _PASSING or node.op in SWITCH_OPS:
            return _KnownBool(values[0], is_constant)
        if node.op == "Enter":
            return _KnownBool(values[0], False)
        return _KnownBool(not values[0], is_constant) if node.op == "LogicalNot" else None

    def _require_outputs_alive(self) -> None:
        for tensor in self._body.results if self._body.is_function else self._editor.outputs:
            if tensor and self._is_dead(tensor):
                raise TflspError(
                    f"output {quoted(tensor.name)} is in the branch that is never taken"
                )

    def _bypass(self, switch: Operation, condition: _KnownBool) -> None:
        # Otherwise it also ties its data to an outer branch or loop, and has to stay.
        if not condition.is_constant or switch.is_needed_externally:
            return
        self._maybe_unused += [*switch.producers, *filter(self._known.get, switch.consumers)]
        taken = switch.output(condition.value)
        if switch.control_inputs or switch.control_consumers:
            _make_identity(switch)
            self._editor.replace_all_uses(taken, switch.output())
        else:
            for consumer, position in taken.uses:
                consumer.set_input(position, switch.inputs[0])
            self._editor.remove([switch])

    def _call_branch(self, node: Operation, condition: _KnownBool) -> None:
        attrs = {key: node.attr(key) for key in ("Tin", "Tout")}
        attrs["f"] = node.attr("then_branch" if condition.value else "else_branch")
        predicate, *inputs = node.inputs
        controls = node.control_inputs + ([] if condition.is_constant else [predicate.node])
        node.redefine(_CALL_FOR[node.op], inputs, attrs, controls)
        self._maybe_unused.append(predicate.node)

    def _narrow_merge(self, merge: Operation) -> None:
        inputs = merge.inputs
        alive = [index for index, tensor in enumerate(inputs) if not self._is_dead(tensor)]
        if not merge.update(inputs=[inputs[index] for index in alive]):
            return
        index_output = merge.output(1)
        reads_index = index_output in merge.used_outputs
        if len(alive) > 1:
            if reads_index:
                raise TflspError(f"{merge.description} would number its inputs differently")
            merge.update(attrs={"N": len(alive)})
            return
        if reads_index:
            name = f"{merge.name}/value_index"
            index = self._editor.constant(alive[0], name, control_inputs=[merge], before=merge)
            self._editor.replace_all_uses(index_output, index.output())
        _make_identity(merge)

    def _drop_pivots(self) -> None:
        """Stop a branch's constants from waiting for its condition, which is now a constant."""
        for node, known in self._known.items() if self._decided else ():
            if known.is_constant and not node.is_removed and node.op != "Const":
                if node.consumer_count:
                    self._maybe_unused.append(node)
                self._editor.replace_control_uses(node, [])


def _why_undecided(condition: Operation | None) -> str:
    def passed_on(node: Operation) -> Operation | None:
        return node.inputs[0].node if node.inputs and node.op in _PASSING | SWITCH_OPS else None

    condition = condition and look_through(condition, passed_on)
    if condition and _is_flag(condition):
        return f"its condition is an input, which name={quoted(condition.name)} fixes"
    if condition and condition.op == ARGUMENT_OP:
        return "its condition is an argument; inline_partitionedcall may help"
    return "its condition is not constant"


def _make_identity(node: Operation) -> None:
    op = "RefIdentity" if node.op.startswith("Ref") else "Identity"
    attrs = {key: attr for key, attr in node.attrs.items() if key in ("T", COLOCATION_ATTR)}
    node.redefine(op, node.inputs[:1], attrs, node.control_inputs)


FOLD_SWITCHES = Transform(
    "fold_switches",
    "Fix a flag such as is_training, and drop the branches that are then never taken.",
    _fold_switches,
    _Arguments,
    TransformExample(
        "fold_switches(name=is_training, value=false)",
        examples.placeholder("x")
        + examples.placeholder("is_training", dtype="DT_BOOL")
        + examples.float_node("switch", "Switch", "x", "is_training")
        + examples.float_node("testing", "Relu", "switch")
        + examples.float_node("training", "Tanh", "switch:1")
        + examples.float_node("y", "Merge", "testing", "training", N="i: 2"),
    ),
    details="Every `Switch` whose condition is then constant is removed, with its dead branch,"
    " and its `Merge` becomes an `Identity`. An `If` becomes a call of the branch that is taken."
    " Run it before `fold_old_batch_norms`.",
)
