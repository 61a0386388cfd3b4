"""A body under many small rewrites, each at a cost that does not grow with the body."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import deepcopy
from functools import cache, cached_property

from tflsp.analysis.snapshot import Snapshot
from tflsp.edit.draft import DraftBody
from tflsp.edit.following import tidy_inputs, visit_mentions
from tflsp.engine.registry import installed_ops
from tflsp.errors import TflspError
from tflsp.graph.node_building import changed
from tflsp.graph.op_kinds import INPUT_OPS
from tflsp.graph.ops import Binding, Ops, attr_or_default
from tflsp.graph.order import dependency_order, is_loop_edge
from tflsp.graph.references import Reference, data_inputs, parse_reference, unused_name
from tflsp.graph.tensors import TensorType
from tflsp.support.names import quoted
from tflsp.support.wording import inside_function
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos
from tflsp.transforms.definition import Job

_FRAME_STEPS = {"Enter": 1, "RefEnter": 1, "Exit": -1, "RefExit": -1}


def tensor_name(name: str, port: int) -> str:
    return f"{name}:{port}" if port else name


def reference(spelling: str) -> Reference:
    # An unknown op's outputs keep a function's spelling, as their numbers cannot be told.
    return parse_reference(spelling, in_function=True)


def surgeries(
    job: Job, ops: Collection[str] | None, bodies: Iterable[DraftBody] | None = None
) -> Iterator["Surgery"]:
    """Each body that has one of `ops`. Its changes reach the draft when the next is asked for."""
    snapshot = cache(lambda: job.snapshot(use_recorded=False))
    ops_known = job.ops()
    for body in job.draft.bodies if bodies is None else bodies:
        if ops is None or any(node.op in ops for node in body.nodes):
            surgery = Surgery(job, body, ops_known, snapshot)
            yield surgery
            surgery.commit()


class Surgery:
    """Inputs are spelled `name:1` here, also for a function, whose arguments are bare names.

    `exposed` maps each node that is used from outside the body to the ports that are. `fed` are
    the nodes whose value the caller supplies, and `users` the nodes with an input from a name.
    """

    def __init__(
        self,
        job: Job,
        body: DraftBody,
        ops: Ops,
        snapshot: Callable[[], Snapshot],
    ) -> None:
        self.job = job
        self.body = body
        self._ops = ops
        self._snapshot = snapshot
        self._source = body.indexed().by_name
        if len(self._source) < len(body.nodes):
            twin = next(node for node in body.nodes if self._source[node.name] is not node)
            raise TflspError(f"two nodes are named {self.label(twin)}; rename one first")
        self.nodes = dict(self._source)
        if body.in_function:
            self.nodes = {
                name: changed(node, inputs=map(self._numbered, node.inputs))
                for name, node in self._source.items()
            }
        self.users: dict[str, set[str]] = defaultdict(set)
        for node in self.nodes.values():
            self._link(node)
        self.fed: set[str] = set()
        self.exposed: dict[str, set[int]] = {}
        self._find_outside_uses()
        self._inserted: dict[str, dict[str, None]] = defaultdict(dict)
        self._anchors: dict[str, str] = {}
        self._is_changed = False

    def label(self, node: Node) -> str:
        return quoted(node.name) + inside_function(self.body.name)

    def with_op(self, ops: Collection[str]) -> Iterator[Node]:
        """In file order, each as it is when its turn comes."""
        for name in [name for name, node in self.nodes.items() if node.op in ops]:
            if name in self.nodes and self.nodes[name].op in ops:
                yield self.nodes[name]

    def producer(self, spelling: str) -> Node | None:
        return self.nodes.get(reference(spelling).node)

    def in_order(self) -> list[Node]:
        def needs(node: Node) -> list[Node]:
            found = map(self.producer, node.inputs)
            return [other for other in found if other and not is_loop_edge(other, node)]

        return dependency_order(self.nodes.values(), needs)[0]

    def read_ports(self, node: Node) -> set[int]:
        inputs = (sp for name in self.users[node.name] for sp in data_inputs(self.nodes[name]))
        return {found.port for found in map(reference, inputs) if found.node == node.name}

    def used_ports(self, node: Node) -> set[int]:
        return self.read_ports(node) | self.exposed.get(node.name, set())

    def results(self) -> list[str]:
        """What a function returns, in order."""
        function: Proto = self.body.function
        spellings = (
            function.ret.get(argument.name, "") for argument in function.signature.output_arg
        )
        return list(map(self._numbered, spellings))

    def binding(self, node: Node) -> Binding | None:
        return self._ops.bind(node.op, node.attrs)

    def output_dtypes(self, node: Node) -> list[int]:
        binding = self.binding(node)
        return [port.dtype for port in (binding.outputs if binding else None) or ()]

    def is_function(self, op: str) -> bool:
        return installed_ops(self.job.engine).get(op) is None and self._ops.get(op) is not None

    def attr(self, node: Node, key: str) -> Proto:
        """The light value in force; an empty one if there is none."""
        binding = self.binding(node)
        found = attr_or_default(binding.op_def, node.attrs, key) if binding else node.attr(key)
        return protos.AttrValue() if found is None else found

    def inferred(self, spelling: str) -> TensorType:
        """What was known of a tensor of the top level before any change."""
        found = reference(spelling)
        if self.body.in_function:
            # Its callers may pass any shapes.
            return TensorType()
        snapshot = self._snapshot()
        graph = snapshot.model.graphs[0]
        given = snapshot.input_type(graph, graph.body, tensor_name(found.node, found.port))
        return given or TensorType()

    @cached_property
    def in_loops(self) -> set[str]:
        """The nodes between `Enter` and `Exit`, where a new constant needs a control input."""
        depths: dict[str, int] = {}
        if any(node.op in _FRAME_STEPS for node in self.nodes.values()):
            for node in self.in_order():
                outer = max((depths.get(reference(sp).node, 0) for sp in node.inputs), default=0)
                depths[node.name] = outer + _FRAME_STEPS.get(node.op, 0)
        return {name for name, depth in depths.items() if depth > 0}

    def fresh_name(self, wanted: str) -> str:
        return unused_name(wanted, self.nodes, self.body.source.arguments)

    def put(self, node: Node, before: str | None = None) -> Node:
        """Take the place of the node with its name; a new name goes `before` another, or last."""
        if node.name in self.nodes:
            self._unlink(self.nodes[node.name])
        elif node.name not in self._source and node.name not in self._anchors:
            anchor = self._anchors[node.name] = self._anchors.get(before or "", before or "")
            self._inserted[anchor][node.name] = None
        self.nodes[node.name] = node
        self._link(node)
        self._is_changed = True
        return node

    def remove(self, name: str) -> None:
        self._unlink(self.nodes.pop(name))
        self._is_changed = True

    def rewire(self, name: str, respell: Callable[[Reference], Iterable[str] | None]) -> None:
        """Put `respell`'s inputs, unless it gives None, in place of each input from `name`."""
        for user in [self.nodes[user] for user in self.users[name]]:
            inputs: list[str] = []
            for spelling in user.inputs:
                found = reference(spelling)
                given = respell(found) if found.node == name else None
                inputs += [spelling] if given is None else given
            self.put(changed(user, inputs=tidy_inputs(inputs)))

    def sweep(self, spellings: Iterable[str]) -> int:
        """Remove those of these nodes that lost their last user, and all that only they needed."""
        pending, count = list(spellings), 0
        while pending:
            node = self.producer(pending.pop())
            if node is None or self.users[node.name] or node.name in self.exposed:
                continue
            binding = self.binding(node)
            if binding and not binding.op_def.is_stateful and node.op not in INPUT_OPS:
                self.remove(node.name)
                pending += node.inputs
                count += 1
        return count

    def commit(self) -> None:
        if not self._is_changed:
            return
        names = [n for old in (*self._source, "") for n in (*self._inserted.get(old, ()), old)]
        nodes = [self.nodes[name] for name in dict.fromkeys(names) if name in self.nodes]
        if self.body.function is not None:
            nodes = list(map(self._in_function_spelling, nodes))
            results = self.body.function.ret
            results.update({key: self._named(self._numbered(sp)) for key, sp in results.items()})
        self.body.nodes = nodes

    def _in_function_spelling(self, node: Node) -> Node:
        inputs, old = tuple(map(self._named, node.inputs)), self._source.get(node.name)
        if old and (old.op, old.attrs, old.device) == (node.op, node.attrs, node.device):
            node = old
        return changed(node, inputs=inputs)

    def _numbered(self, spelling: str) -> str:
        found = reference(spelling)
        producer = self._source.get(found.node)
        binding = producer and self.binding(producer)
        port = binding.output_index(found) if binding and spelling.count(":") == 2 else None
        return spelling if port is None else tensor_name(found.node, port)

    def _named(self, spelling: str) -> str:
        found = reference(spelling)
        producer = self.nodes.get(found.node)
        binding = producer and self.binding(producer)
        ports = (binding.outputs if binding else None) or ()
        if found.is_control or found.output is not None or found.port >= len(ports):
            return spelling
        return f"{found.node}:{ports[found.port].name_in_function}"

    def _find_outside_uses(self) -> None:
        def expose(spelling: str) -> str:
            found = reference(spelling)
            self.exposed.setdefault(found.node, set()).add(found.port)
            return spelling

        function, meta = self.body.function, self.job.draft.meta
        if function is not None:
            for spelling in (*function.ret.values(), *function.control_ret.values()):
                expose(self._numbered(spelling))
            return
        fed = self.job.inputs
        if meta is not None:
            meta = deepcopy(meta)
            # These list every tensor of a cond or a loop, but need none of them.
            for key in ("cond_context", "while_context"):
                meta.collection_def.pop(key, None)
            visit_mentions(meta, expose)
            signatures = meta.signature_def.values()
            fed += [info.name for entry in signatures for info in entry.inputs.values()]
            fed.append(meta.saver_def.filename_tensor_name)
            fed += [asset.tensor_info.name for asset in meta.asset_file_def]
        for spelling in (*fed, *self.job.outputs):
            expose(spelling)
        self.fed = {reference(spelling).node for spelling in fed}

    def _link(self, node: Node) -> None:
        for spelling in node.inputs:
            self.users[reference(spelling).node].add(node.name)

    def _unlink(self, node: Node) -> None:
        for spelling in node.inputs:
            self.users[reference(spelling).node].discard(node.name)
