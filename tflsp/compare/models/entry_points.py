"""All that a loader or a client can run in one model, as signature graphs."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tflsp.analysis.signatures.inlining import graph_behind, signature_graph
from tflsp.analysis.signatures.loaded_functions import LoadedFunctions
from tflsp.analysis.signatures.signature_graph import SignatureGraph
from tflsp.analysis.snapshot import Snapshot
from tflsp.compare.attrs import Normalizer
from tflsp.compare.models.computation import Computation
from tflsp.compare.models.state import ModelState
from tflsp.engine.client import Engine
from tflsp.errors import TflspError
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import RESTORE_OPS, TABLE_INITIALIZER_PREFIXES
from tflsp.graph.references import data_inputs
from tflsp.saved_model.meta_graph import meta_graph_of, tensor_names
from tflsp.saved_model.object_graph import SIGNATURES_ATTRIBUTE, ObjectGraph
from tflsp.saved_model.specs import flat_specs
from tflsp.syntax.equality import deterministic_bytes


class SavedFunction(NamedTuple):
    """The names of a `tf.function`'s concrete functions, and all that says how they are called."""

    traces: list[str]
    interface: list[object]


class EntryPoints:
    """One of the two models of a comparison."""

    def __init__(
        self, snapshot: Snapshot, graph: Graph, with_files: bool, engine: Engine | None
    ) -> None:
        self.snapshot, self.graph = snapshot, graph
        self.meta = meta_graph_of(graph)
        self._normalizer = Normalizer({}, snapshot.ops_in(graph).get, engine)
        self._state_ranks: dict[Hashable, int] = {}
        self.state = ModelState(snapshot, graph, self._normalizer, with_files)

    def computation(
        self, graph: SignatureGraph, output_keys: list[str], depth: int | None = None
    ) -> Computation:
        """Return what one of its graphs computes, and record the state that it writes."""
        computation = Computation(graph, self._normalizer, output_keys, self._state_ranks, depth)
        self.state.written |= computation.accesses.all_written
        return computation

    def signature(self, key: str | None) -> SignatureGraph:
        """Return a signature as a `Session` runs it; without a key, the likely outputs."""
        graph = signature_graph(self.snapshot, self.graph, key)
        if key is None and not graph.outputs:
            raise TflspError(
                f"{self.snapshot.model.label} has no signature and no likely output, so it is not"
                " known what it computes; compare the graphs instead of the models"
            )
        return graph

    def input_defaults(self, signature: SignatureGraph) -> dict[str, str]:
        """Return by input key the tensor that a `Session` uses if the input is not fed."""
        nodes = {key: tensor.node.node for key, tensor in signature.inputs.items() if tensor}
        return {
            key: data_inputs(node)[0]
            for key, node in nodes.items()
            if node.op == "PlaceholderWithDefault" and data_inputs(node)
        }

    def behind(self, name: str, signature: SignatureGraph) -> SignatureGraph:
        """Return what computes a tensor from a signature's inputs, as the output `value`."""
        fed = {}
        if signature.signature is not None:
            fed = tensor_names(self.meta.signature(signature.signature).inputs)
        graph = self._run([name], {tensor: key for key, tensor in fed.items()})
        used = {key: t for key, t in graph.inputs.items() if t and graph.consumers[t.node]}
        return replace(graph, inputs=used, outputs={"value": graph.outputs[name]})

    def initialization(self) -> SignatureGraph:
        """Return what the init op runs, or else the nodes that fill tables.

        Its inputs are the assets, by file name.
        """
        body = self.graph.body
        targets = [self.meta.init_op] if self.meta.init_op else []
        targets = targets or [
            node.name
            for node in body.nodes
            if node.op.startswith(TABLE_INITIALIZER_PREFIXES)
            and not any(p and p.op in RESTORE_OPS for p in map(body.producer, node.inputs))
        ]
        assets = {asset.tensor: asset.filename for asset in self.meta.assets}
        return replace(self._run(targets, assets), outputs={})

    @cached_property
    def loaded(self) -> LoadedFunctions | None:
        """Its functions in `tf.saved_model.load`; None if that loader reads the top level."""
        objects = self.meta.object_graph
        if objects is None:
            return None
        return LoadedFunctions(self.snapshot, self.graph, objects, self.state.restored.values())

    @cached_property
    def saved_functions(self) -> dict[str, SavedFunction]:
        """Each `tf.function` that users call, by its attribute path.

        The many that Keras 2 saves for its own use count only in a model without signatures.
        """
        objects, found = self.meta.object_graph, {}
        if objects is None:
            return {}
        parents = {path: node_id for node_id, path in objects.paths.items()}
        for node_id, path in objects.paths.items():
            is_public = all(name == "__call__" or not name.startswith("_") for name in path)
            if is_public and path[:1] != (SIGNATURES_ATTRIBUTE,) and objects.functions_of(node_id):
                parent = objects.get(parents[path[:-1]])
                assert parent is not None
                is_keras = parent.user_object.identifier.startswith("_tf_keras")
                is_internal = is_keras and (len(path) > 1 or bool(self.meta.signatures))
                if not is_internal and not parent.HasField("function"):
                    found[".".join(path)] = _saved_function(objects, node_id)
        return found

    @cached_property
    def served_functions(self) -> set[str | None]:
        """The names of the functions that the signatures run."""
        objects, functions = self.meta.object_graph, self.graph.functions
        names = [signature.function for signature in objects.signatures.values()] if objects else []
        return {f.name for f in self.graph.calls.reachable(filter(None, map(functions.get, names)))}

    def _run(self, targets: list[str], keys: dict[str, str]) -> SignatureGraph:
        """Return what runs for some nodes. `keys` has the input key of each tensor that is fed."""
        graph = graph_behind(self.snapshot, self.graph, targets, list(keys))
        return replace(graph, inputs={keys.get(n, n): t for n, t in graph.inputs.items()})


def _saved_function(objects: ObjectGraph, node_id: int) -> SavedFunction:
    def arguments_and_results(trace: str) -> list[bytes]:
        concrete = objects.message.concrete_functions.get(trace)
        if concrete is None:
            return []
        parts = deepcopy([concrete.canonicalized_input_signature, concrete.output_signature])
        # Keras numbers these names anew in each export.
        for spec in (spec for part in parts for spec in flat_specs(part) if spec is not None):
            spec.ClearField("name")
        return list(map(deterministic_bytes, parts))

    saved = objects.message.nodes[node_id]
    parameters = getattr(saved, saved.WhichOneof("kind")).function_spec.fullargspec
    traces = sorted(objects.functions_of(node_id), key=arguments_and_results)
    interface = deterministic_bytes(parameters), *map(arguments_and_results, traces)
    return SavedFunction(traces, list(interface))
