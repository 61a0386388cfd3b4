"""What stands around the nodes: a meta graph's references to them, and the graph's versions."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import NamedTuple

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix, Severity
from tflsp.checks.edits import set_string
from tflsp.checks.rules.inputs import output_problem
from tflsp.checks.scope import Scope
from tflsp.graph.model import Graph
from tflsp.graph.places import Place
from tflsp.graph.reference_fields import node_references
from tflsp.graph.references import source_name
from tflsp.support.names import nearest, quoted
from tflsp.syntax.pieces import Piece
from tflsp.syntax.printer import print_string
from tflsp.syntax.schema import Proto, protos
from tflsp.text.edits import Span

_SECTIONS = {
    "signature_def": "signature",
    "collection_def": "collection",
    "saver_def": "the saver",
    "asset_file_def": "an asset",
}
_MOST_SUGGESTIONS = 20


class Section(NamedTuple):
    """A signature, a collection or the like, with the nodes and tensors that it names."""

    title: str
    severity: Severity
    piece: Piece | None
    spellings: list[str]


def sections_of(graph: Graph) -> list[Section]:
    if graph.meta is None:
        return []
    if not graph.pieces:
        return list(_sections(graph.meta, None))
    pieces = (piece for piece in graph.pieces if piece.field in _SECTIONS and not piece.faults)
    return [s for p in pieces for s in _sections(protos.MetaGraphDef.FromString(p.wire), p)]


def _sections(meta: Proto, piece: Piece | None) -> Iterator[Section]:
    for field, content in meta.ListFields():
        if field.name in ("signature_def", "collection_def"):
            for key in sorted(content):
                spellings = node_references(
                    protos.MetaGraphDef(**{field.name: {key: content[key]}})
                )
                # `import_meta_graph` looks up all that collections name, unless it is packed.
                is_read = field.name == "collection_def" and not content[key].HasField("any_list")
                title = f"{_SECTIONS[field.name]} {quoted(key)}"
                yield Section(title, "error" if is_read else "warning", piece, spellings)
        elif field.name in _SECTIONS:
            spellings = node_references(deepcopy(protos.MetaGraphDef(**{field.name: content})))
            yield Section(_SECTIONS[field.name], "warning", piece, spellings)


def mention_diagnostics(scope: Scope, sections: list[Section]) -> Iterator[Diagnostic]:
    known = scope.body.by_name
    found = 0
    for section in sections:
        for spelling in section.spellings:
            name, _, port = spelling.partition(":")
            if name in known and port in ("", "0"):
                continue
            name = source_name(spelling)
            near = nearest(name, known) if name not in known and found < _MOST_SUGGESTIONS else []
            problem = output_problem(scope, spelling) if name in known else "names no node"
            if problem is None:
                continue
            found += 1
            message = f"{quoted(spelling)} in {section.title} {problem}"
            message += f"; did you mean {quoted(near[0])}?" if near else ""
            place, is_spelled_out = _place(section.piece, spelling)
            meant = [spelling.replace(name, other, 1) for other in near if is_spelled_out]
            fixes = partial(_respell, place, meant)
            yield Diagnostic("dangling-reference", section.severity, message, place, fixes=fixes)


def _place(piece: Piece | None, spelling: str) -> tuple[Place, bool]:
    """The string that is the spelling, or else the serialized message that holds it."""
    if piece is None:
        return Place(None), False
    for literal, is_whole in (
        (print_string(spelling), True),
        (print_string(spelling)[1:-1], False),
    ):
        start = piece.text.find(literal, piece.text.find("value") + 1)
        if start >= 0:
            return Place(piece, within=Span(start, start + len(literal))), is_whole
    return Place(piece), False


def _respell(place: Place, spellings: list[str], snapshot: Snapshot) -> list[Fix]:
    return [Fix(f"Change to {quoted(s)}", set_string(snapshot, place, s)) for s in spellings]


def version_diagnostics(snapshot: Snapshot, graph: Graph) -> Iterator[Diagnostic]:
    versions, runtime = graph.other_fields.versions, snapshot.runtime
    reader = f"{runtime.name} is at graph version {runtime.graph_version}"
    if versions.producer < 0:
        field, message = "producer", "producer cannot be negative"
    elif runtime.graph_version is None:
        return
    elif versions.min_consumer > runtime.graph_version:
        field, message = "min_consumer", f"min_consumer is {versions.min_consumer}, but {reader}"
    elif runtime.graph_version in versions.bad_consumers:
        field, message = "bad_consumers", f"{reader}, which bad_consumers rules out"
    else:
        return
    piece = next((piece for piece in graph.pieces if piece.field == "versions"), None)
    yield Diagnostic("field-value", "error", message, Place(piece, (field,)))
