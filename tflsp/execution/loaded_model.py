"""A model made ready to run, for the inputs and outputs that a user names."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from tflsp.analysis.outputs import likely_outputs
from tflsp.analysis.signatures.inlining import graph_behind
from tflsp.analysis.signatures.signature_graph import InlinedTensor, SignatureGraph
from tflsp.analysis.snapshot import Snapshot
from tflsp.edit.editor import GraphEditor
from tflsp.edit.name_resolver import named_tensor
from tflsp.edit.operation import Tensor
from tflsp.engine.client import Engine
from tflsp.engine.protocol import Array
from tflsp.errors import TflspError
from tflsp.execution.assets import assets_of
from tflsp.execution.inputs.defaults import partial_sparse_shape, signature_defaults
from tflsp.execution.runner import Runner
from tflsp.execution.savers import restore_runs
from tflsp.execution.seeds import shared_seeds
from tflsp.execution.state import updates_state
from tflsp.execution.subgraph import BrokenGraphError, must_be_fed
from tflsp.execution.tracing.trace import probes_of
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import SWITCH_OPS
from tflsp.graph.references import parse_reference, with_port
from tflsp.graph.tensors import is_handle
from tflsp.saved_model.folder import folder_of
from tflsp.saved_model.meta_graph import meta_graph_of, tensor_names
from tflsp.support.names import quoted
from tflsp.support.option_names import option_name
from tflsp.support.wording import listed_names


class LoadedModel(NamedTuple):
    """The part of a model that computes some outputs, with its runner.

    `graph.inputs` are the tensors that the outputs need fed, by key or name, and `feed_names` has
    the name of each in the runner's feeds. The runner fetches the outputs in `fetches`; the others
    need probes.
    """

    graph: SignatureGraph
    runner: Runner
    feed_names: dict[str, str]
    fetches: dict[str, str]

    @property
    def defaults(self) -> dict[str, Array]:
        """The value that a signature gives each optional input that a request omits, by key."""
        stated = signature_defaults(self.graph.graph)
        return {key: stated[name] for key, name in self.feed_names.items() if name in stated}

    def share_seeds_of(self, first: "LoadedModel") -> None:
        """Give each unseeded random op the seed of its twin in another model."""
        if self.runner.seeds and first.runner.seeds:
            seeds = first.runner.seeds
            self.runner.seeds = shared_seeds(first.graph, seeds, self.graph, self.runner.seeds)


class Endpoints:
    """Resolves a user's names for the inputs and outputs of one graph to tensors such as `x:0`."""

    def __init__(self, snapshot: Snapshot, graph: Graph, signature: str | None) -> None:
        self.snapshot, self.graph = snapshot, graph
        self.signature = signature
        self._editor = GraphEditor(graph, ops=snapshot.ops)
        self._meta = meta_graph_of(graph)
        self._signatures = self._meta.candidate_signatures(signature)
        self.input_keys = {
            key: with_port(name)
            for found in self._signatures
            for key, name in tensor_names(found.inputs).items()
        }

    def input(self, name: str) -> str:
        """Return the top-level tensor that a given input stands for."""
        if (found := self.find_input(name)) is None:
            raise self.unknown_input(name)
        return found

    def find_input(self, name: str) -> str | None:
        """Like `input`, but return None if the name means nothing that can be fed."""
        if name in self.input_keys:
            return self.input_keys[name]
        return self.find_output(name)

    def all_inputs(self, name: str) -> list[str]:
        """Return the tensor of an input key in each signature; else the one that is named."""
        keyed = [tensor_names(s.inputs).get(name) for s in self._meta.signatures.values()]
        if any(keyed):
            return list(map(with_port, filter(None, keyed)))
        return list(filter(None, [self.find_input(name)]))

    def unknown_input(self, name: str) -> TflspError:
        """Return the error for a name that `find_input` does not find."""
        try:
            self._tensor(name)
        except TflspError as error:
            fed = self.input_keys or [n.name for n in self.graph.body.nodes if must_be_fed(n)]
            known = listed_names(fed) or "none"
            separator = " " if str(error).endswith("?") else ". "
            return TflspError(f"the input {error}{separator}The model's inputs: {known}")
        return TflspError(
            f"{quoted(name)} is inside a function and cannot be fed;"
            " `tflsp freeze --signature` writes a graph without calls"
        )

    def find_output(self, name: str) -> str | None:
        """Return the top-level tensor that a name or a key means, if there is one."""
        with suppress(TflspError):
            tensor = self._tensor(name)
            if not tensor.node.body.is_function:
                return f"{tensor.node.name}:{tensor.port}"
        return None

    def has_value(self, tensor: str) -> bool:
        """Return whether a top-level tensor exists, and holds a value rather than a handle."""
        node = self._editor.top_level.get(parse_reference(tensor).node)
        return node is not None and _can_be_fetched(node.output(parse_reference(tensor).port))

    def _tensor(self, name: str) -> Tensor:
        """Return the tensor that a name means. An output's key comes first, then any other key."""
        keyed = {tensor_names(found.outputs).get(name) for found in self._signatures} - {None}
        if len(keyed) == 1 and (text := keyed.pop()):
            return named_tensor(self._editor, with_port(text))
        return named_tensor(self._editor, name, self.signature, key_first=True)

    def default_outputs(self) -> dict[str, str]:
        """Return the signature's outputs by key; without one, the likely outputs by name."""
        if self._meta.signatures or self.signature is not None:
            names = tensor_names(self._meta.signature(self.signature).outputs)
            return {key: with_port(name) for key, name in names.items()}
        if folder_of(self.snapshot.model) is not None and self._meta.object_graph is not None:
            raise TflspError(
                f"{self.snapshot.model.label} has no signatures, so it has nothing to run."
                " `tflsp summarize` lists its saved functions; save it again with `signatures=`"
            )
        body = self._editor.top_level
        likely = likely_outputs(self.snapshot, self.graph)
        last = (node for node in body.source.nodes if not body.source.consumers(node.name))
        # Each kind is looked at only if those before it give nothing.
        kinds = (
            (tensor for node in body.with_op(["_Retval"]) for tensor in node.inputs),
            (body.operation(node).output() for node in likely),
            (body.operation(node).output() for node in last if not updates_state(node.op)),
        )
        for tensors in kinds:
            if found := [f"{t.node.name}:{t.port}" for t in tensors if _can_be_fetched(t)]:
                return {name.removesuffix(":0"): name for name in found}
        raise TflspError(f"the graph has no likely output; name some with {option_name('outputs')}")

    def load(self, fed: Collection[str], outputs: Sequence[str], engine: Engine) -> LoadedModel:
        """Return the model that computes the named `outputs`, or by default its own."""
        named = {name: self._tensor(name) for name in outputs}
        for name, tensor in named.items():
            if not _can_be_fetched(tensor) and tensor.node.op != "VarHandleOp":
                raise TflspError(f"{quoted(name)} is a {tensor.node.op}, which gives no values")
        inner = {
            name: (tensor.node.body.source, _input_text(tensor))
            for name, tensor in named.items()
            if tensor.node.body.is_function
        }
        fetches = {n: f"{t.node.name}:{t.port}" for n, t in named.items() if n not in inner}
        own = self.default_outputs() if inner or not named else {}
        fed_nodes = self.fed_nodes(fed)
        roots = [*fetches.values(), *own.values()]
        whole = graph_behind(self.snapshot, self.graph, roots, fed_nodes, inner)
        tensors: dict[str, InlinedTensor | None] = {}
        for name in named or own:
            if name in inner:
                tensors |= _inner_outputs(whole, name)
            else:
                fetches.setdefault(name, own.get(name, ""))
                tensors[name] = whole.outputs[fetches[name]]
        if named and not SWITCH_OPS.isdisjoint(self.graph.body.op_names):
            # A session fails to fetch a tensor in a TensorFlow 1 branch that is not taken.
            probed = probes_of(whole, filter(None, tensors.values()))
            fetches = {key: name for key, name in fetches.items() if tensors[key] not in probed}
        return self.loaded(replace(whole, outputs=tensors), fed_nodes, fetches, engine)

    def fed_nodes(self, given: Collection[str]) -> list[str]:
        """Return the `given` tensors, and all tensors and nodes that cannot be computed."""
        body = self.graph.body
        served = ((tensor, body.producer(tensor)) for tensor in self.input_keys.values())
        return [
            *given,
            *(tensor for tensor, node in served if node and node.op != "PlaceholderWithDefault"),
            *signature_defaults(self.graph),
            *(n.name for n in body.nodes if must_be_fed(n) or partial_sparse_shape(self.graph, n)),
        ]

    def loaded(
        self, graph: SignatureGraph, fed: Sequence[str], fetches: Mapping[str, str], engine: Engine
    ) -> LoadedModel:
        """Return a runner for a graph's outputs, of which those in `fetches` can be fetched."""
        targets = []
        for key, tensor in graph.outputs.items():
            if tensor is None:
                raise BrokenGraphError(f"the output {quoted(key)} names no tensor")
            if key not in fetches:
                targets.append(tensor.node.top_level_node.name)
        runner = Runner(
            self.graph,
            list(fetches.values()),
            engine,
            fed=fed,
            seeded=True,
            assets=assets_of(self.snapshot, self.graph),
            restores=restore_runs(self.snapshot, self.graph),
            targets=targets,
        )
        keys = {name: key for key, name in self.input_keys.items()}
        top_level = {node.node: node for node in graph.top_level.nodes if not node.calls}
        top_level |= {node.node: node for node in graph.input_nodes}
        inputs, feed_names = {}, {}
        for needed in runner.inputs:
            key = keys.get(needed.name, needed.name.removesuffix(":0"))
            inputs[key] = InlinedTensor(top_level[needed.node], needed.port)
            feed_names[key] = needed.name
        return LoadedModel(replace(graph, inputs=inputs), runner, feed_names, dict(fetches))


def _can_be_fetched(tensor: Tensor) -> bool:
    node = tensor.node
    has_outputs = not node.is_node or node.binding is None or bool(node.output_ports)
    return has_outputs and not is_handle(tensor.dtype)


def _input_text(tensor: Tensor) -> str:
    node = tensor.node
    if not node.is_node:
        return node.name
    return node.body.source.output_text(node.name, tensor.port, node.output_ports) or node.name


def _inner_outputs(graph: SignatureGraph, name: str) -> dict[str, InlinedTensor | None]:
    """Return a function's tensor in each call of the function."""
    found = {key: t for key, t in graph.outputs.items() if key.partition("#")[0] == name}
    if not found:
        raise TflspError(
            f"{quoted(name)} is in a function that the model's outputs do not call;"
            f" {option_name('signature')} chooses other outputs, and {option_name('trace')} lists"
            " what runs"
        )
    if any(tensor and tensor.node.region.is_in_loop for tensor in found.values()):
        raise in_loop_error(name)
    return found


def in_loop_error(name: str) -> TflspError:
    """Return the error for an output that has a value in each round of a loop."""
    return TflspError(
        f"{quoted(name)} is inside a loop, so it has no single value;"
        f" {option_name('trace')} shows its statistics"
    )
