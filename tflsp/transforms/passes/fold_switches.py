"""Deciding a condition for good, and dropping the branch that is never taken."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from typing import NamedTuple

from tflsp.edit.following import tidy_inputs
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.node_building import changed, new_node
from tflsp.graph.op_kinds import INPUT_OPS, MERGE_OPS, SWITCH_OPS
from tflsp.graph.order import is_loop_edge
from tflsp.graph.references import COLOCATION_ATTR, control_inputs, data_inputs, source_name
from tflsp.graph.tensors import dtype_name
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import counted_names
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import protos
from tflsp.transforms.arguments import Argument, boolean
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.numeric.constants import Constant, new_constant
from tflsp.transforms.numeric.patterns import Tally, UnsuitableError
from tflsp.transforms.numeric.surgery import Surgery, reference, surgeries

_CALL_FOR = {"If": "StatefulPartitionedCall", "StatelessIf": "PartitionedCall"}
_PASSING = frozenset({"Identity", "Squeeze", "StopGradient", "Snapshot"})
_TRAINING_FLAG = re.compile(
    r"(^|/)(is_?train(ing)?|training|train_?phase|phase_?train|\w*learning_phase)(_\d+)?$", re.I
)
_MOST_STEPS = 8


class _Truth(NamedTuple):
    """`is_free` if nothing but constants decides whether and where the tensor is computed."""

    value: bool
    is_free: bool


def _fold_switches(job: Job) -> None:
    flags = _flags(job)
    for flag in flags:
        _fix(job, flag)
    has_spoken = False
    for surgery in surgeries(job, {*SWITCH_OPS, *_CALL_FOR}):
        has_spoken |= _Folding(surgery).run()
    if not has_spoken:
        job.note("there is no Switch or If")


def _flags(job: Job) -> list[Node]:
    nodes, named = job.draft.body.indexed().by_name, list(map(source_name, job.arguments["name"]))
    for name in named:
        if name not in nodes:
            raise TflspError(f"{quoted(name)} names no node{did_you_mean(name, nodes)}")
        if not _is_flag(nodes[name]):
            raise TflspError(f"{quoted(name)} is not a placeholder of dtype bool")
    inputs = set(map(source_name, job.inputs))
    guessed = (n for n in nodes if _TRAINING_FLAG.search(n) and n not in inputs)
    return [nodes[name] for name in dict.fromkeys(named or guessed) if _is_flag(nodes[name])]


def _is_flag(node: Node) -> bool:
    dtype = node.attr("dtype")
    return node.op in INPUT_OPS and dtype is not None and dtype_name(dtype.type) == "bool"


def _fix(job: Job, flag: Node) -> None:
    value, draft = job.arguments["value"], job.draft
    for surgery in surgeries(job, {flag.op}, [draft.body]):
        surgery.put(new_constant(flag.name, value, device=flag.device))
        surgery.sweep(flag.inputs)
    for signature in draft.meta.signature_def.values() if draft.meta is not None else ():
        for key in [
            k for k, info in signature.inputs.items() if source_name(info.name) == flag.name
        ]:
            del signature.inputs[key]
    job.given_inputs = [sp for sp in job.given_inputs if source_name(sp) != flag.name]
    former = draft.body.former_names.get(flag.name, flag.name)
    draft.intent = replace(draft.intent, fixed={**draft.intent.fixed, former: value})
    job.changed(f"fixed {quoted(flag.name)} to {str(value).lower()}")


class _Folding:
    """As in TensorFlow, a node with a dead input is dead; a `Merge` only if all of them are."""

    def __init__(self, surgery: Surgery) -> None:
        self._surgery = surgery
        self._tally = Tally(surgery)
        self._truths: dict[str, _Truth] = {}
        self._decided: dict[str, _Truth] = {}
        self._dead: dict[str, Node] = {}
        self._loose: list[str] = []

    def run(self) -> bool:
        surgery = self._surgery
        for node in surgery.in_order():
            self._judge(node)
        self._require_outputs_alive()
        for name, node in self._dead.items():
            surgery.remove(name)
            self._loose += node.inputs
        for merge in surgery.with_op(MERGE_OPS):
            self._narrow_merge(merge)
        for trigger in surgery.with_op({"ControlTrigger"}):
            surgery.put(changed(trigger, inputs=filterfalse(self._is_dead, trigger.inputs)))
        for name in self._decided:
            node = surgery.nodes[name]
            (self._bypass if node.op in SWITCH_OPS else self._call_branch)(node)
            self._tally.done.append(name)
        self._drop_pivots()
        surgery.sweep(self._loose)
        has_spoken = self._tally.report("decided {}", "condition")
        if self._dead:
            surgery.job.changed(
                f"removed {counted_names(list(self._dead))} of branches that are never taken"
            )
        return has_spoken

    def _is_dead(self, spelling: str) -> bool:
        found = reference(spelling)
        if found.node in self._dead:
            return True
        producer, truth = self._surgery.producer(spelling), self._decided.get(found.node)
        is_switched = truth and producer and producer.op in SWITCH_OPS and not found.is_control
        return bool(is_switched and truth and found.port != truth.value)

    def _judge(self, node: Node) -> None:
        surgery, inputs = self._surgery, data_inputs(node)
        if node.op in MERGE_OPS:
            sources = [(spelling, surgery.producer(spelling)) for spelling in inputs]
            forward = [sp for sp, source in sources if not (source and is_loop_edge(source, node))]
            is_dead = bool(forward) and all(map(self._is_dead, forward))
        else:
            is_dead = node.op != "ControlTrigger" and any(map(self._is_dead, node.inputs))
        if is_dead:
            self._dead[node.name] = node
            return
        if node.op in SWITCH_OPS or node.op in _CALL_FOR:
            condition = inputs[node.op in SWITCH_OPS :][:1]
            source = surgery.producer(condition[0]) if condition else None
            if source and source.name in self._truths:
                self._decided[node.name] = self._truths[source.name]
            elif not (source and source.op == "LoopCond"):
                self._tally.skipped[self._why_open(condition)].append(node.name)
        if node.name not in surgery.fed and (truth := self._truth_of(node)):
            self._truths[node.name] = truth

    def _truth_of(self, node: Node) -> _Truth | None:
        known = [self._truths.get(reference(spelling).node) for spelling in data_inputs(node)]
        waits = [self._truths.get(reference(spelling).node) for spelling in control_inputs(node)]
        is_free = all(truth and truth.is_free for truth in (*known, *waits))
        if node.op == "Const" and dtype_name(self._surgery.attr(node, "dtype").type) == "bool":
            with suppress(UnsuitableError):
                values = Constant(node).array()
                return _Truth(bool(values.item()), is_free) if values.size == 1 else None
        values = [truth.value for truth in known if truth]
        if node.op in ("LogicalAnd", "LogicalOr"):
            deciding = node.op == "LogicalOr"
            if len(values) == len(known):
                return _Truth((any if deciding else all)(values), is_free)
            return _Truth(deciding, False) if deciding in values else None
        if not known or known[0] is None:
            return None
        if node.op in _PASSING or node.op in SWITCH_OPS:
            return _Truth(values[0], is_free)
        if node.op == "Enter":
            return _Truth(values[0], False)
        return _Truth(not values[0], is_free) if node.op == "LogicalNot" else None

    def _why_open(self, condition: list[str]) -> str:
        node = self._surgery.producer(condition[0]) if condition else None
        for _ in range(_MOST_STEPS):
            if node and node.inputs and (node.op in _PASSING or node.op in SWITCH_OPS):
                node = self._surgery.producer(node.inputs[0])
        if node and _is_flag(node):
            return f"its condition is an input, which name={quoted(node.name)} fixes"
        if node is None and self._surgery.body.in_function:
            return "its condition is an argument; inline_partitionedcall may help"
        return "its condition is not constant"

    def _require_outputs_alive(self) -> None:
        surgery = self._surgery
        for spelling in surgery.results() if surgery.body.in_function else surgery.job.outputs:
            if self._is_dead(spelling):
                raise TflspError(f"output {quoted(spelling)} is in the branch that is never taken")

    def _bypass(self, switch: Node) -> None:
        surgery, truth = self._surgery, self._decided[switch.name]
        # Otherwise it also ties its data to an outer branch or loop, and has to stay.
        if not truth.is_free or switch.name in surgery.exposed:
            return
        self._loose += [
            *switch.inputs,
            *(n for n in surgery.users[switch.name] if n in self._truths),
        ]
        if control_inputs(switch) or any(
            f"^{switch.name}" in surgery.nodes[user].inputs for user in surgery.users[switch.name]
        ):
            surgery.put(_identity(switch, switch.inputs[0]))
            surgery.rewire(switch.name, lambda used: None if used.is_control else [switch.name])
        else:
            surgery.rewire(switch.name, lambda used: switch.inputs[:1])
            surgery.remove(switch.name)

    def _call_branch(self, node: Node) -> None:
        surgery, truth = self._surgery, self._decided[node.name]
        attrs = {key: surgery.attr(node, key) for key in ("Tin", "Tout")}
        attrs["f"] = surgery.attr(node, "then_branch" if truth.value else "else_branch")
        waits = [] if truth.is_free else [f"^{reference(node.inputs[0]).node}"]
        inputs = tidy_inputs([*node.inputs[1:], *waits])
        surgery.put(new_node(node.name, _CALL_FOR[node.op], inputs, attrs, node.device))
        self._loose.append(node.inputs[0])

    def _narrow_merge(self, merge: Node) -> None:
        surgery, inputs = self._surgery, data_inputs(merge)
        alive = [index for index, spelling in enumerate(inputs) if not self._is_dead(spelling)]
        waits = [spelling for spelling in control_inputs(merge) if not self._is_dead(spelling)]
        merge = surgery.put(changed(merge, inputs=[*(inputs[index] for index in alive), *waits]))
        if len(alive) == len(inputs):
            return
        reads_index = 1 in surgery.used_ports(merge)
        if len(alive) > 1:
            if reads_index:
                raise TflspError(f"{surgery.label(merge)} would number its inputs differently")
            surgery.put(changed(merge, attrs={"N": protos.AttrValue(i=len(alive))}))
            return
        if reads_index:
            name = surgery.fresh_name(f"{merge.name}/value_index")
            surgery.rewire(merge.name, lambda used: [name] if used.port else None)
            surgery.put(new_constant(name, alive[0], f"^{merge.name}", dtype="int32"), merge.name)
        surgery.put(_identity(merge, merge.inputs[0]))

    def _drop_pivots(self) -> None:
        """A branch's constants wait for its condition, which is now always there."""
        surgery = self._surgery
        for name, truth in self._truths.items() if self._decided else ():
            if truth.is_free and name in surgery.nodes and surgery.nodes[name].op != "Const":
                if surgery.users[name]:
                    self._loose.append(name)
                surgery.rewire(name, lambda used: [] if used.is_control else None)


def _identity(node: Node, source: str) -> Node:
    op = "RefIdentity" if node.op.startswith("Ref") else "Identity"
    attrs = {key: attr for key, attr in node.attrs.items() if key in ("T", COLOCATION_ATTR)}
    return new_node(node.name, op, [source, *control_inputs(node)], attrs, node.device)


FOLD_SWITCHES = Transform(
    "fold_switches",
    "Fix a flag such as is_training, and drop the branches that are then never taken.",
    _fold_switches,
    Example(
        "fold_switches(name=is_training, value=false)",
        examples.placeholder("x")
        + examples.placeholder("is_training", dtype="DT_BOOL")
        + examples.float_node("switch", "Switch", "x", "is_training")
        + examples.float_node("testing", "Relu", "switch")
        + examples.float_node("training", "Tanh", "switch:1")
        + examples.float_node("y", "Merge", "testing", "training", N="i: 2"),
    ),
    (
        Argument(
            "name",
            "a bool placeholder to fix; by default, those named like `is_training` or"
            " `keras_learning_phase` that are not among `--inputs`",
            repeated=True,
        ),
        Argument("value", "what to fix them to", lambda text: boolean(text.lower()), "false"),
    ),
    details="Every `Switch` whose condition is then constant goes, with its dead branch, and its"
    " `Merge` becomes an `Identity`. An `If` becomes a call of the branch that is taken. Run it"
    " before `fold_old_batch_norms`.",
)
