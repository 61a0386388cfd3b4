"""Adds probes to the `GraphDef` that a session loads, to see tensors that cannot be fetched.

A probe is a call of a small function that puts a record in a queue each time its tensor is
computed. So it works alike in calls, branches and loops. The consumers of a tensor wait for its
probe: records then come in the order of cause and effect, and tensors do not pile up in memory.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from copy import deepcopy
from typing import NamedTuple

from tflsp.edit.body import BodyEditor
from tflsp.edit.editor import GraphEditor
from tflsp.edit.library import copy_function
from tflsp.edit.operation import Operation, Tensor
from tflsp.edit.writer.binary import graph_def_of
from tflsp.engine.session_config import unoptimized_config
from tflsp.execution.tracing.probe_functions import add_probe_function, add_queue_readers
from tflsp.graph.call_graph import CALLING_CONVENTIONS
from tflsp.graph.model import model_from_message
from tflsp.graph.op_kinds import CALL_OPS, ENTER_OPS, MERGE_OPS
from tflsp.graph.ops import Ops
from tflsp.graph.tensors import parse_dtype
from tflsp.syntax.schema import Proto, protos

# A node whose op is the function's name would make TensorFlow search all its kernels for that op.
_CALL_OP = "StatefulPartitionedCall"
# These would compile a function that holds a queue, or let the rounds of a loop overlap.
_DROPPED_ATTRS = ("_XlaMustCompile", "_lower_using_switch_merge")


class Site(NamedTuple):
    """A function as one chain of calling nodes reaches it. By default, the top level."""

    calls: tuple[str, ...] = ()
    function: str | None = None


class Probe(NamedTuple):
    """A tensor to record: its statistics, or with `keeps_value` its whole value."""

    site: Site
    node: str
    port: int
    dtype: int
    keeps_value: bool = False


class ProbedGraph(NamedTuple):
    """A graph, the nodes to run with its fetches, and the tensors that then give the records."""

    graph_def: Proto
    targets: list[str]
    records: list[str]


def with_probes(
    graph_def: Proto, probes: Sequence[Probe], running: Container[str], ops: Ops
) -> ProbedGraph:
    """Return the graph with the probes, each of which marks its records with its index.

    `running` names the top-level nodes that the fetches need. Only they wait for probes: an
    initializer must not wait for a read of its variable. `graph_def` is used up.
    """
    kinds = dict.fromkeys((probe.dtype, probe.keeps_value) for probe in probes)
    calls = {kind: _call_attrs(graph_def.library, *kind) for kind in kinds}
    records = add_queue_readers(graph_def)
    editor = GraphEditor(model_from_message(graph_def).graphs[0], ops=ops)
    instrumenter = _Instrumenter(editor, probes, calls, running)
    targets = instrumenter.instrument(Site(), editor.top_level)
    return ProbedGraph(graph_def_of(editor.build()[0]), [node.name for node in targets], records)


def _call_attrs(library: Proto, dtype: int, keeps_value: bool) -> dict[str, Proto]:
    """Add a probe's function, and return the attrs of a node that calls it."""
    return {
        "f": protos.AttrValue(func={"name": add_probe_function(library, dtype, keeps_value)}),
        "Tin": protos.AttrValue(list={"type": [dtype, parse_dtype("int32")]}),
        "Tout": protos.AttrValue(list={}),
        "config_proto": protos.AttrValue(s=unoptimized_config().SerializeToString()),
    }


class _Instrumenter:
    def __init__(
        self,
        editor: GraphEditor,
        probes: Sequence[Probe],
        calls: dict[tuple[int, bool], dict[str, Proto]],
        running: Container[str],
    ) -> None:
        self._running = running
        self._editor = editor
        self._calls = calls
        self._probes: dict[Site, list[tuple[int, Probe]]] = defaultdict(list)
        for index, probe in enumerate(probes):
            self._probes[probe.site].append((index, probe))
        self._chains = {calls[: n + 1] for calls, _ in self._probes for n in range(len(calls))}

    def instrument(self, site: Site, body: BodyEditor) -> list[Operation]:
        """Add the probes of one body and of all that it calls. Return the nodes that must run."""
        targets = []
        for node in body.with_op(ENTER_OPS):
            node.update(attrs={"parallel_iterations": 1})
        for source in body.source.nodes:
            if (*site.calls, source.name) in self._chains:
                targets.append(body.operation(source))
                self._call_copies(targets[-1], (*site.calls, source.name))
        by_tensor: dict[Tensor, list[tuple[int, Probe]]] = defaultdict(list)
        for index, probe in self._probes.get(site, ()):
            by_tensor[body.named(probe.node).output(probe.port)].append((index, probe))
        for tensor, numbered in by_tensor.items():
            targets += self._add_probes(tensor, numbered)
        return targets

    def _add_probes(self, tensor: Tensor, numbered: list[tuple[int, Probe]]) -> list[Operation]:
        """Add the probes of one tensor, and make all that reads it wait for them."""
        editor, producer, uses, added = self._editor, tensor.node, tensor.uses, []
        # Waiting for the producer puts a constant in the frame of a TensorFlow 1 loop.
        frame = [producer] if producer.is_node else []
        for index, probe in numbered:
            name = f"tflsp_probe_{index}"
            number = editor.constant(index, f"{name}/index", control_inputs=frame, before=producer)
            attrs = self._calls[probe.dtype, probe.keeps_value]
            added.append(editor.add(_CALL_OP, [tensor, number.output()], name, attrs))

        def after_probes() -> Tensor:
            return editor.add("Identity", [tensor], "tflsp_probed", control_inputs=added).output()

        for node, position in uses:
            if not node.body.is_function and node.name not in self._running:
                continue
            if node.op not in MERGE_OPS:
                node.add_control_inputs(added)
            elif node.op == "Merge":
                # It runs on any one input, and would wait for ever for the probes of the others.
                node.set_input(position, after_probes())
        for use in list(producer.external_uses):
            if use.usage == "result" and use.tensor == tensor:
                editor.move_external_use(use, after_probes())
        return added

    def _call_copies(self, node: Operation, calls: tuple[str, ...]) -> None:
        """Make a node call copies of its functions, so that each call has probes of its own."""
        attrs: dict[str, Proto | None] = dict.fromkeys(_DROPPED_ATTRS)
        if node.op in self._editor.source.functions:
            node.update(op=self._copy_of(node.op, calls), attrs=attrs)
            return
        for key in CALLING_CONVENTIONS[node.op].functions:
            value = attrs[key] = deepcopy(node.attr(key))
            for named in [value.func] if value.HasField("func") else value.list.func:
                named.name = self._copy_of(named.name, calls)
        is_call = node.op in CALL_OPS
        node.update(
            op=_CALL_OP if is_call else node.op.removeprefix("Stateless"),
            attrs=attrs,
        )

    def _copy_of(self, name: str, calls: tuple[str, ...]) -> str:
        editor = self._editor
        new_name = f"{name}_tflsp_{len(editor.library)}"
        body = copy_function(editor, editor.source.functions[name], new_name)
        function = body.function
        function.signature.is_stateful = True
        for key in _DROPPED_ATTRS:
            function.attr.pop(key, None)
        effects = set(function.control_ret.values())
        for index, target in enumerate(self.instrument(Site(calls, name), body)):
            if target.name not in effects:
                function.signature.control_output.append(f"tflsp_target_{index}")
                function.control_ret[f"tflsp_target_{index}"] = target.name
        return new_name
