"""Builds a signature graph, by following each input through calls to its producer."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tflsp.analysis.outputs import likely_outputs
from tflsp.analysis.signatures.signature_graph import (
    ARGUMENT_OP,
    InlinedCall,
    InlinedNode,
    InlinedTensor,
    Region,
    SignatureGraph,
)
from tflsp.analysis.snapshot import Snapshot
from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.call_graph import Call
from tflsp.graph.model import Graph
from tflsp.graph.node_building import new_node
from tflsp.graph.op_kinds import INPUT_OPS
from tflsp.graph.order import dependency_order, is_loop_edge
from tflsp.graph.references import control_inputs, data_inputs, parse_reference
from tflsp.saved_model.meta_graph import meta_graph_of, tensor_names
from tflsp.syntax.nodes import Node

# Functions that each call the next twice would fill the memory.
_MOST_NODES = 2_000_000
_DEEPEST_CALL = 200


class TooLargeError(TflspError):
    """The calls expand to more nodes, or nest more deeply, than tflsp follows."""


def signature_graph(snapshot: Snapshot, graph: Graph, key: str | None = None) -> SignatureGraph:
    """Return what a signature computes: by default `serving_default`, else the only one.

    A graph without signatures gives what lies behind its likely outputs.
    """
    meta = meta_graph_of(graph)
    if key is None and not meta.signatures:
        likely = [node.name for node in likely_outputs(snapshot, graph)]
        return graph_behind(snapshot, graph, likely)
    signature = meta.signature(key)
    inputs, outputs = tensor_names(signature.inputs), tensor_names(signature.outputs)
    return _Inliner(snapshot, graph, inputs.values()).build(signature.key, inputs, outputs)


def graph_behind(
    snapshot: Snapshot,
    graph: Graph,
    outputs: Sequence[str],
    inputs: Sequence[str] = (),
    inner: Mapping[str, tuple[Body, str]] | None = None,
) -> SignatureGraph:
    """Return what runs for top-level tensors or nodes, such as an init op, if `inputs` are fed.

    An input such as `split:1` feeds that tensor, and a node's name feeds all its outputs.
    The placeholders that it reaches are among its inputs too. `inner` has further outputs by key:
    a function, and a tensor as its nodes name it. Each call of the function gives one, under `key`,
    `key#2` and so on.
    """
    named_inputs, named_outputs = ({name: name for name in names} for names in (inputs, outputs))
    built = _Inliner(snapshot, graph, inputs).build(None, named_inputs, named_outputs, inner)
    placeholders = (node for node in built.top_level.nodes if node.op in INPUT_OPS)
    others = {n.node.name: InlinedTensor(n) for n in placeholders if n not in built.input_nodes}
    return replace(built, inputs={**built.inputs, **others})


def function_graph(
    snapshot: Snapshot,
    graph: Graph,
    function: Body,
    bound: Sequence[Node | str],
    input_keys: Sequence[str] = (),
    output_keys: Sequence[str] = (),
) -> SignatureGraph:
    """Return what a function computes if its last arguments are `bound` to top-level nodes.

    A string in `bound` is the key of a further input. Where keys are lacking, an argument or a
    result has its position as its key.
    """
    return _Inliner(snapshot, graph, ()).build_function(function, bound, input_keys, output_keys)


@dataclass(eq=False)
class _Frame:
    """One run of a body: the top level, a region, or the direct `call` that `parent` makes."""

    body: Body
    region: Region
    parent: "_Frame | None" = None
    call: Call | None = None
    calls: tuple[Node, ...] = ()
    nodes: dict[Node, InlinedNode] = field(default_factory=dict)
    inner: dict[Node, "_Frame"] = field(default_factory=dict)
    expanded: InlinedCall | None = None

    @cached_property
    def passed(self) -> Sequence[str]:
        """The call's inputs. A model's call has one for each weight."""
        return () if self.call is None else data_inputs(self.call.node)

    @cached_property
    def results(self) -> Sequence[str]:
        """The tensors that the function returns."""
        function = self.body.function
        assert function is not None
        return [function.ret.get(result.name, "") for result in function.signature.output_arg]

    def is_inside(self, function: Body) -> bool:
        frame: _Frame | None = self
        while frame is not None and frame.body is not function:
            frame = frame.parent
        return frame is not None


class _Inliner:
    def __init__(self, snapshot: Snapshot, graph: Graph, fed: Collection[str]) -> None:
        self._snapshot = snapshot
        self._graph = graph
        self._fed = {graph.body.producer(name) for name in fed if ":" not in name}
        # The node of a fed tensor is there twice if the run also computes another of its outputs.
        self._fed_ports = {parse_reference(name)[:2] for name in fed if ":" in name}
        self._stubs: dict[str, InlinedNode] = {}
        self._calls: dict[Body, dict[Node, list[Call]]] = {}
        self._regions = [Region()]
        # The nodes, and with None the direct calls, whose inputs are still to be followed.
        self._pending: list[tuple[_Frame, InlinedNode | None]] = []
        self._frames: list[_Frame] = []
        self._size = 0
        self._expanded_sizes: dict[Body, int] = {}

    def build(
        self,
        signature: str | None,
        inputs: Mapping[str, str],
        outputs: Mapping[str, str],
        inner: Mapping[str, tuple[Body, str]] | None = None,
    ) -> SignatureGraph:
        top = _Frame(self._graph.body, self._regions[0])
        fed = {key: self._tensor(top, name) for key, name in inputs.items()}
        fetched = {key: self._tensor(top, name) for key, name in outputs.items()}
        top.region.results = list(fetched.values())
        self._follow_pending()
        found = {
            key: [self._tensor(frame, text) for frame in self._frames if frame.body is function]
            for key, (function, text) in (inner or {}).items()
        }
        self._follow_pending()
        for region in self._regions:
            _sort(region, [t.node for t in fed.values() if t and region is top.region])
        order = {node: index for index, node in enumerate(top.region.walk() if found else ())}
        for key, tensors in found.items():
            in_order = sorted(filter(None, tensors), key=lambda tensor: order[tensor.node])
            fetched |= {f"{key}#{n}" if n > 1 else key: t for n, t in enumerate(in_order, 1)}
        return SignatureGraph(self._snapshot, self._graph, signature, top.region, fed, fetched)

    def build_function(
        self,
        function: Body,
        bound: Sequence[Node | str],
        input_keys: Sequence[str],
        output_keys: Sequence[str],
    ) -> SignatureGraph:
        region = self._regions[0]
        top, frame = _Frame(self._graph.body, region), _Frame(function, region)
        keys = _padded(input_keys, len(function.arguments) - len(bound))
        fed: dict[str, InlinedTensor] = {}
        for name, value in zip(function.arguments, (*keys, *bound), strict=True):
            if isinstance(value, str):
                argument = self._node(frame, new_node(name, ARGUMENT_OP))
                region.arguments.append(fed.setdefault(value, InlinedTensor(argument)).node)
            else:
                region.arguments.append(self._node(top, value))
        region.results = [self._tensor(frame, text) for text in frame.results]
        self._effects(frame)
        self._follow_pending()
        for each in self._regions:
            _sort(each, [])
        fetched = dict(zip(_padded(output_keys, len(region.results)), region.results, strict=True))
        return SignatureGraph(self._snapshot, self._graph, None, region, fed, fetched)

    def _follow_pending(self) -> None:
        while self._pending:
            frame, node = self._pending.pop()
            if node is None:
                self._follow_call(frame)
            else:
                self._follow_node(frame, node)

    def _follow_node(self, frame: _Frame, inlined: InlinedNode) -> None:
        node = inlined.node
        if node in self._fed:
            return
        inlined.inputs = [self._tensor(frame, text) for text in data_inputs(node)]
        inlined.control_inputs = self._controls(frame, control_inputs(node))
        for call in self._calls_of(frame, node):
            if not frame.is_inside(call.callee):
                inlined.regions.append(self._region(frame, inlined, call))

    def _follow_call(self, frame: _Frame) -> None:
        """Add what a call runs even if no result needs it: its inputs, and its effects."""
        assert frame.parent is not None and frame.call is not None and frame.expanded is not None
        for text in frame.passed:
            self._tensor(frame.parent, text)
        frame.expanded.control_inputs = self._controls(
            frame.parent, control_inputs(frame.call.node)
        )
        self._effects(frame)

    def _region(self, outer: _Frame, owner: InlinedNode, call: Call) -> Region:
        region = Region(owner, call.attr, call.callee)
        self._regions.append(region)
        frame = self._new_frame(outer, call, region)
        passed = [] if call.first_input is None else owner.inputs[call.first_input :]
        for index, name in enumerate(call.callee.arguments):
            argument = InlinedNode(new_node(name, ARGUMENT_OP), frame.body, frame.calls, region)
            argument.inputs = passed[index : index + 1]
            region.arguments.append(argument)
        region.nodes += region.arguments
        region.results = [self._tensor(frame, text) for text in frame.results]
        self._effects(frame)
        return region

    def _tensor(self, frame: _Frame, text: str) -> InlinedTensor | None:
        """Return the tensor that an input means, out of callers and into callees."""
        seen = set()
        while (frame, text) not in seen:
            seen.add((frame, text))
            body, reference = frame.body, frame.body.parse_input(text)
            if reference.output is None and reference.node in body.arguments:
                index = body.arguments[reference.node]
                parent = frame.parent
                if parent is None or frame.region is not parent.region:
                    return InlinedTensor(frame.region.arguments[index])
                frame, text = parent, _item(frame.passed, index)
                continue
            node = body.by_name.get(reference.node)
            if node is None:
                return None
            if frame.parent is None and reference[:2] in self._fed_ports and node not in self._fed:
                return InlinedTensor(self._stub(frame, node), reference.port)
            binding = self._snapshot.binding(self._graph, node) if reference.output else None
            port = binding.output_index(reference) if binding else None
            port = reference.port if port is None else port
            callee = self._callee(frame, node)
            if callee is None:
                return InlinedTensor(self._node(frame, node), port)
            frame, text = callee, _item(callee.results, port)
        return None

    def _controls(self, frame: _Frame, texts: Iterable[str]) -> list[InlinedNode]:
        """Return the nodes that control inputs mean; for a call, all that the function does."""
        found: list[InlinedNode] = []
        for node in filter(None, map(frame.body.producer, texts)):
            if frame.parent is None and node.name in self._stubs:
                found.append(self._stubs[node.name])
            elif (callee := self._callee(frame, node)) is None:
                found.append(self._node(frame, node))
            else:
                results = (self._tensor(callee, text) for text in callee.results)
                found += [*self._effects(callee), *(tensor.node for tensor in results if tensor)]
        return list(dict.fromkeys(found))

    def _effects(self, frame: _Frame) -> list[InlinedNode]:
        """Return the nodes that a function runs whether or not its results are needed."""
        function = frame.body.function
        assert function is not None
        names = sorted(function.control_ret.values())
        if not names:
            # Older functions have no control results, and run every op that has state.
            ops = self._snapshot.ops_in(self._graph)
            stateful = {op for op in frame.body.op_names if (d := ops.get(op)) and d.is_stateful}
            names = [node.name for node in frame.body.nodes if node.op in stateful]
        return self._controls(frame, names)

    def _callee(self, frame: _Frame, node: Node) -> _Frame | None:
        """Return the frame that a direct call is expanded in; None for any other node."""
        if node not in frame.inner:
            call = next((call for call in self._calls_of(frame, node) if call.is_direct), None)
            if call is None or node in self._fed or frame.is_inside(call.callee):
                return None
            frame.inner[node] = self._new_frame(frame, call, frame.region)
            frame.inner[node].expanded = InlinedCall(frame.expanded)
            self._pending.append((frame.inner[node], None))
        return frame.inner[node]

    def _new_frame(self, parent: _Frame, call: Call, region: Region) -> _Frame:
        self._count(ahead=self._expanded_size(call.callee))
        if len(parent.calls) == _DEEPEST_CALL:
            raise TooLargeError(f"the model's calls are nested more than {_DEEPEST_CALL} deep")
        self._frames.append(_Frame(call.callee, region, parent, call, (*parent.calls, call.node)))
        return self._frames[-1]

    def _node(self, frame: _Frame, node: Node) -> InlinedNode:
        if node not in frame.nodes:
            self._count()
            inlined = InlinedNode(node, frame.body, frame.calls, frame.region, call=frame.expanded)
            frame.nodes[node] = inlined
            frame.region.nodes.append(inlined)
            self._pending.append((frame, inlined))
        return frame.nodes[node]

    def _stub(self, frame: _Frame, node: Node) -> InlinedNode:
        """Return the node, without inputs, that gives the fed outputs of a top-level node."""
        if node.name not in self._stubs:
            self._stubs[node.name] = InlinedNode(node, frame.body, (), frame.region)
            frame.region.nodes.append(self._stubs[node.name])
        return self._stubs[node.name]

    def _expanded_size(self, function: Body) -> int:
        """Return how many nodes a function has with its calls expanded, recursion aside."""
        sizes, calls = self._expanded_sizes, self._graph.calls
        unsized = dependency_order([function], lambda f: [] if f in sizes else calls.callees(f))[0]
        for body in unsized:
            if body not in sizes:
                inner = (sizes.get(call.callee, 0) for call in calls.made_in(body))
                sizes[body] = len(body.nodes) + sum(inner)
        return sizes[function]

    def _count(self, ahead: int = 0) -> None:
        """Count one node. Knowing how many more are `ahead` rejects too many without the wait."""
        self._size += 1
        if self._size + ahead > _MOST_NODES:
            raise TooLargeError(f"the model's calls expand to more than {_MOST_NODES:,} nodes")

    def _calls_of(self, frame: _Frame, node: Node) -> list[Call]:
        if frame.body not in self._calls:
            by_node = self._calls[frame.body] = {}
            for call in self._graph.calls.made_in(frame.body):
                by_node.setdefault(call.node, []).append(call)
        return self._calls[frame.body].get(node, [])


def _item(texts: Sequence[str], index: int) -> str:
    return texts[index] if index < len(texts) else ""


def _padded(keys: Sequence[str], count: int) -> list[str]:
    return [_item(keys, index) or str(index) for index in range(count)]


def _sort(region: Region, inputs: list[InlinedNode]) -> None:
    """Put a region's nodes in execution order: its inputs, what the results need, then the rest."""

    def earlier(node: InlinedNode, sources: list[InlinedNode]) -> list[InlinedNode]:
        if node.op == "Exit":
            sources = [*sources, *round_ends.get(_loop_condition(node.producers), ())]
        return [s for s in sources if s.region is region and not is_loop_edge(s.node, node.node)]

    round_ends = _round_ends(region)

    # Data inputs decide first, so that a weight stands just before the node that reads it.
    results = [tensor.node for tensor in region.results if tensor]
    by_data, _ = dependency_order(results, lambda node: earlier(node, node.producers))
    region.nodes, _ = dependency_order(
        [*inputs, *region.arguments, *by_data, *region.nodes],
        lambda node: earlier(node, [*node.producers, *node.control_inputs]),
    )


def _round_ends(region: Region) -> dict[InlinedNode | None, list[InlinedNode]]:
    """Return each `LoopCond`'s `NextIteration` nodes, which come before what follows the loop."""
    found: dict[InlinedNode | None, list[InlinedNode]] = {}
    for node in (node for node in region.nodes if node.op == "Switch"):
        if condition := _loop_condition([node]):
            merge = node.producers[0]
            ends = (each for each in merge.producers if is_loop_edge(each.node, merge.node))
            found.setdefault(condition, []).extend(ends)
    return found


def _loop_condition(switches: list[InlinedNode]) -> InlinedNode | None:
    return next((n for switch in switches for n in switch.producers if n.op == "LoopCond"), None)
