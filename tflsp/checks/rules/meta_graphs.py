"""Checks the node and tensor names in signatures, collections and the saver."""

from collections.abc import Iterator
from copy import deepcopy
from functools import lru_cache, partial
from typing import NamedTuple

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix, Severity
from tflsp.checks.edits import set_string
from tflsp.checks.rule import GraphCheck, Rule, RuleExample
from tflsp.checks.rules.inputs import output_problem
from tflsp.checks.scope import Scope
from tflsp.graph.model import Graph
from tflsp.graph.places import Place
from tflsp.graph.reference_fields import node_references
from tflsp.graph.references import source_name
from tflsp.graph.tensors import accepts, dtype_number
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.saved_model.places import place_in
from tflsp.support.names import nearest, quoted
from tflsp.syntax.pieces import Piece
from tflsp.syntax.printer import escaped, print_string
from tflsp.syntax.schema import Proto, protos
from tflsp.text.edits import Span

_SECTIONS = {
    "signature_def": "signature",
    "collection_def": "collection",
    "saver_def": "the saver",
    "asset_file_def": "an asset",
}
_MOST_SUGGESTIONS = 20


class _Section(NamedTuple):
    """A signature, a collection or the like, with the nodes and tensors that it names.

    If it `is_run`, loading a SavedModel or a request to it needs them.
    """

    title: str
    severity: Severity
    piece: Piece | None
    references: list[str]
    is_run: bool = True


def _sections_of(graph: Graph) -> list[_Section]:
    if graph.meta is None:
        return []
    return _sections_in_text(graph.pieces) if graph.pieces else list(_sections(graph.meta, None))


# An edit of a node leaves these pieces as they are.
@lru_cache(maxsize=8)
def _sections_in_text(pieces: tuple[Piece, ...]) -> list[_Section]:
    readable = (piece for piece in pieces if piece.field in _SECTIONS and not piece.faults)
    return [s for p in readable for s in _sections(protos.MetaGraphDef.FromString(p.wire), p)]


def _sections(meta: Proto, piece: Piece | None) -> Iterator[_Section]:
    for field, content in meta.ListFields():
        if field.name in ("signature_def", "collection_def"):
            for key in sorted(content):
                references = node_references(
                    protos.MetaGraphDef(**{field.name: {key: content[key]}})
                )
                # `import_meta_graph` looks up all that collections name, unless it is packed.
                is_read = field.name == "collection_def" and not content[key].HasField("any_list")
                title = f"{_SECTIONS[field.name]} {quoted(key)}"
                is_run = field.name == "signature_def"
                yield _Section(title, "error" if is_read else "warning", piece, references, is_run)
        elif field.name in _SECTIONS:
            references = node_references(deepcopy(protos.MetaGraphDef(**{field.name: content})))
            if field.name == "saver_def":
                # Only saving again needs the save tensor.
                run = (content.restore_op_name, content.filename_tensor_name)
                unrun = [name for name in references if name not in run]
                yield _Section(_SECTIONS[field.name], "warning", piece, unrun, is_run=False)
                references = [name for name in references if name in run]
            yield _Section(_SECTIONS[field.name], "warning", piece, references)


def _check_references(scope: Scope) -> Iterator[Diagnostic]:
    known = scope.body.by_name
    found = 0
    for section in _sections_of(scope.graph):
        for reference in section.references:
            name, _, port = reference.partition(":")
            # A collection may name thousands of tensors, and nearly every node has an output 0.
            if name in known and (not port or (port == "0" and not section.is_run)):
                continue
            name = source_name(reference)
            near = nearest(name, known) if name not in known and found < _MOST_SUGGESTIONS else []
            problem = output_problem(scope, reference) if name in known else "names no node"
            if problem is None:
                continue
            found += 1
            message = f"{quoted(reference)} in {section.title} {problem}"
            message += f"; did you mean {quoted(near[0])}?" if near else ""
            place, is_literal = _place(section.piece, reference)
            meant = [reference.replace(name, other, 1) for other in near if is_literal]
            fixes = partial(_correct, place, meant)
            is_needed = scope.is_saved_model and section.is_run
            severity: Severity = "error" if is_needed else section.severity
            yield Diagnostic("dangling-reference", severity, message, place, fixes=fixes)


def _check_unnamed(scope: Scope) -> Iterator[Diagnostic]:
    """Report the names that a SavedModel's loader or a request needs, and that are empty."""
    graph = scope.graph
    if not scope.is_saved_model or scope.has_damaged_meta_graph:
        return
    meta = meta_graph_of(graph)
    unnamed: list[tuple[str, Place]] = []
    if meta.saver is not None and graph.meta is not None:
        unnamed += [
            (f"{field} of the saver", place_in(graph, "saver_def"))
            for field in ("filename_tensor_name", "restore_op_name")
            if not getattr(graph.meta.saver_def, field)
        ]
        # Only Python builds a whole saver, and `tf.saved_model.load` only without an object graph.
        if not graph.meta.saver_def.save_tensor_name:
            message = (
                "save_tensor_name of the saver names nothing, so tf.compat.v1.saved_model.load"
                " fails; give it its tensor's name"
            )
            severity: Severity = "warning" if meta.object_graph else "error"
            yield Diagnostic("dangling-reference", severity, message, place_in(graph, "saver_def"))
    for key, signature in meta.signatures.items():
        unnamed += [
            (f"{quoted(name)} of signature {quoted(key)}", place_in(graph, "signature_def", key))
            for name, tensor in (*signature.inputs.items(), *signature.outputs.items())
            if not all(tensor.components)
        ]
    for subject, place in unnamed:
        message = f"{subject} names nothing, so a Session fails; give it its tensor's name"
        yield Diagnostic("dangling-reference", "error", message, place)


def _check_loading(scope: Scope) -> Iterator[Diagnostic]:
    """Report an init op that a `Session` cannot tell, and a tensor that cannot take its path."""
    graph = scope.graph
    if not scope.is_saved_model or scope.has_damaged_meta_graph:
        return
    meta = meta_graph_of(graph)
    if found := meta.init_op_problem:
        problem, field, key = found
        message = f"{problem}, so loading into a Session fails; make it name exactly one init op"
        yield Diagnostic("dangling-reference", "error", message, place_in(graph, field, key))
    name = meta.saver and meta.saver.filename_tensor
    tensor = scope.input_type(name) if name else None
    if not name or tensor is None:
        return
    if not accepts(dtype_number("DT_STRING"), tensor.dtype) or tensor.shape not in (None, ()):
        message = (
            f"filename_tensor_name of the saver is {quoted(name)}, which is {tensor}, so loading"
            " into a Session fails; name the scalar string that takes the checkpoint's path"
        )
        yield Diagnostic("type-mismatch", "error", message, place_in(graph, "saver_def", name))


def _place(piece: Piece | None, reference: str) -> tuple[Place, bool]:
    """Return the place of a name, and False if that is only a serialized message that holds it."""
    if piece is None:
        return Place(None), False
    for literal, is_whole in (
        (print_string(reference), True),
        (escaped(reference), False),
    ):
        start = piece.text.find(literal, piece.text.find("value") + 1)
        if start >= 0:
            return Place(piece, within=Span(start, start + len(literal))), is_whole
    return Place(piece), False


def _correct(place: Place, references: list[str], snapshot: Snapshot) -> list[Fix]:
    return [Fix(f"Change to {quoted(s)}", set_string(snapshot, place, s)) for s in references]


DANGLING_REFERENCE = Rule(
    code="dangling-reference",
    severity="warning; error where import fails, or a SavedModel's loading or request",
    meaning="A signature, saver, collection or function result names no node, or an attr or a"
    " gradient names no function.",
    way_out="Correct the name or remove the entry. A quick fix takes the nearest node name.",
    example=RuleExample(
        'graph_def { node { name: "train" op: "NoOp" } }\n'
        'collection_def { key: "train_op" value { node_list { value: "trian" } } }\n'
    ),
    checks=(GraphCheck(_check_references), GraphCheck(_check_unnamed), GraphCheck(_check_loading)),
)
