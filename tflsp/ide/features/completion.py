"""Completion: fields and values from the schema, ops and attrs from their definitions."""

import re
from dataclasses import dataclass, replace

from google.protobuf.descriptor import FieldDescriptor as Types

from tflsp.analysis.snapshot import Snapshot
from tflsp.graph.attr_definitions import VALUE_FIELDS, attr_definition, element_type, is_list
from tflsp.graph.reference_fields import referent_of
from tflsp.graph.references import COLOCATION_ATTR, COLOCATION_PREFIX, is_control_input
from tflsp.graph.tensors import dtype_enum_name, dtype_name
from tflsp.ide.completion_candidates import (
    MOST_CANDIDATES,
    CandidateKind,
    CompletionCandidate,
    node_candidates,
    tensor_candidates,
)
from tflsp.ide.completion_context import CompletionContext, context_at
from tflsp.ide.markup import Markup, one_line
from tflsp.ide.name_search import matching
from tflsp.ide.occurrences import schema_name
from tflsp.ide.op_markup import describe_attr, signature_of, summary_of
from tflsp.ide.schema_markup import describe_meaning, type_name
from tflsp.ide.snippets import (
    attr_template,
    compact_template,
    field_template,
    node_contents,
    node_template,
    render,
)
from tflsp.ide.trees import TreeScope, document_of, scope_of
from tflsp.syntax.formatting import is_compact
from tflsp.syntax.layout import INDENT
from tflsp.syntax.named_types import extensions_of
from tflsp.syntax.parser import fields_of
from tflsp.syntax.printer import escaped
from tflsp.syntax.scalars import TEXT_TYPES
from tflsp.syntax.schema import FieldDescriptor, Proto
from tflsp.text.edits import Span

_MOST_OPS = 30
_LONGEST_LABEL = 300
_USUAL_DEVICES = ("/device:CPU:0", "/device:GPU:0")
_DEVICE_REACH = 1000
_MARGIN = re.compile(r"[ \t]*")


@dataclass(frozen=True)
class Completion:
    """A completion item: `text` replaces `span`, and `typed_as` is its filter text."""

    label: str
    kind: CandidateKind
    span: Span
    text: str
    is_snippet: bool
    typed_as: str
    detail: str
    documentation: str


@dataclass(frozen=True)
class _Request:
    """One completion request."""

    snapshot: Snapshot
    scope: TreeScope | None
    context: CompletionContext
    markdown: bool
    offset: int

    @property
    def op_def(self) -> Proto | None:
        """The definition of the op of the node being typed."""
        node = self.context.tree.piece.node
        return node and self.scope and self.snapshot.ops_in(self.scope.graph).get(node.op)

    def meaning_of(self, full_name: str) -> str:
        """Return the documentation of a config's field or enum value."""
        out = Markup(self.markdown)
        describe_meaning(out, self.snapshot.recognition, full_name)
        return out.text()


def complete(
    snapshot: Snapshot, offset: int, snippets: bool = True, markdown: bool = True
) -> list[Completion]:
    """Return the items for the cursor, best first. Long lists are cut, so ask again on typing."""
    document = document_of(snapshot.model)
    context = context_at(document, offset)
    if context is None or context.message is None:
        return []
    request = _Request(
        snapshot, scope_of(snapshot.model, context.tree.piece), context, markdown, offset
    )
    candidates = _names(request) if context.field is None else _values(request, context.field)
    line_start = document.buffer.line_start(document.buffer.line_of(offset))
    line = document.buffer.slice(line_start, min(offset, line_start + 200))
    margin = _MARGIN.match(line)
    if is_compact(document, document.buffer.chunk_at(offset)):
        candidates = [_compacted(each, line.lstrip().startswith("node")) for each in candidates]
    return [_completion(context, p, snippets, margin[0] if margin else "") for p in candidates]


def _compacted(candidate: CompletionCandidate, is_on_first_line: bool) -> CompletionCandidate:
    """Return a candidate for compact text. Below a node's first line, fields are indented."""
    if candidate.template is None:
        return candidate
    template = compact_template(candidate.template)
    if is_on_first_line and candidate.kind == "op":
        template = template.replace("\n", "\n" + INDENT)
    return replace(candidate, template=template)


def _completion(
    context: CompletionContext, candidate: CompletionCandidate, snippets: bool, margin: str
) -> Completion:
    span, label = context.span, candidate.label
    text = label if candidate.template is None else render(candidate.template, snippets, margin)
    if context.field is not None and context.field.type in TEXT_TYPES:
        quote = context.quote or '"'
        # The closing quote is written anew, as a template goes on after it.
        has_closing = bool(context.quote) and context.is_finished
        if candidate.template is None:
            text = escaped(label) if has_closing else escaped(label) + quote
        else:
            text, span = label + quote + text, Span(span.start, span.end + has_closing)
        if not context.quote:
            text = quote + text
    shown, detail = (one_line(part, _LONGEST_LABEL) for part in (label, candidate.detail))
    is_snippet = snippets and candidate.template is not None
    typed_as = candidate.typed_as or label
    return Completion(
        shown, candidate.kind, span, text, is_snippet, typed_as, detail, candidate.documentation
    )


def _names(request: _Request) -> list[CompletionCandidate]:
    context, fields = (
        request.context,
        fields_of(request.context.message) | extensions_of(request.context.message),
    )
    expected = _expected_value_field(request)
    candidates = [
        CompletionCandidate(
            name,
            "field",
            type_name(field),
            request.meaning_of(field.full_name),
            None if context.is_finished else field_template(field).replace(field.name, name, 1),
        )
        for name, field in sorted(fields.items(), key=lambda pair: pair[0] != expected)
    ]
    if (
        context.message is not None
        and context.message.name == "NodeDef"
        and not context.is_finished
    ):
        candidates += _attrs(request, as_entries=True)
    fitting = matching(
        context.typed, [candidate.label for candidate in candidates], len(candidates)
    )
    candidates = [candidate for candidate in candidates if candidate.label in fitting]
    if not context.typed or context.is_finished:
        return candidates
    for name in fields.keys() & {"node", "node_def"}:
        candidates += (
            _op_candidate(request, op_def, "skeleton", node_template(name, op_def))
            for op_def in _matching_ops(request)
        )
    return candidates


def _expected_value_field(request: _Request) -> str | None:
    attr = attr_definition(request.op_def, request.context.attr_key)
    if attr is None:
        return None
    if is_list(attr) and request.context.blocks[-1].name != "list":
        return "list"
    return VALUE_FIELDS.get(element_type(attr))


def _values(request: _Request, field: FieldDescriptor) -> list[CompletionCandidate]:
    if field.type in TEXT_TYPES:
        if config := request.snapshot.config:
            offered = request.snapshot.recognition.dialect.complete(config, request.offset, field)
            details = dict(offered)
            names = matching(request.context.typed, details, MOST_CANDIDATES)
            return [CompletionCandidate(name, "value", details[name]) for name in names]
        return [] if request.scope is None else _strings(request, request.scope, field)
    if request.context.quote:
        return []
    if field.type == Types.TYPE_BOOL:
        return [CompletionCandidate(word, "value") for word in ("true", "false")]
    if field.enum_type is None:
        return []
    if (enum := field.enum_type.full_name) != "tensorflow.DataType":
        names = [value.name for value in field.enum_type.values]
        return [
            CompletionCandidate(n, "value", "", request.meaning_of(f"{enum}.{n}")) for n in names
        ]
    attr = attr_definition(request.op_def, request.context.attr_key)
    allowed = attr.allowed_values.list.type if attr else ()
    with_refs = "_R" in request.context.typed.upper()
    dtypes = allowed or [
        value.number
        for value in field.enum_type.values
        if value.number and (with_refs or not value.name.endswith("_REF"))
    ]
    return [
        CompletionCandidate(dtype_enum_name(dtype), "value", dtype_name(dtype)) for dtype in dtypes
    ]


def _strings(
    request: _Request, scope: TreeScope, field: FieldDescriptor
) -> list[CompletionCandidate]:
    snapshot, context, function = request.snapshot, request.context, scope.body.function
    match referent_of(field) or schema_name(field):
        case "tensor" if is_control_input(context.typed):
            return node_candidates(snapshot, scope, context, "^")
        case "tensor":
            return tensor_candidates(snapshot, scope, context)
        case "node":
            return node_candidates(snapshot, scope, context)
        case "function":
            names = matching(context.typed, scope.graph.functions, MOST_CANDIDATES)
            return [CompletionCandidate(name, "function") for name in names]
        case "NodeDef.name":
            missing = matching(context.typed, scope.body.unresolved, MOST_CANDIDATES)
            wanted = sorted(set(missing) - scope.body.arguments.keys() - {""})
            return [
                CompletionCandidate(name, "node", "named by an input, but missing")
                for name in wanted
            ]
        case "NodeDef.op":
            return _ops(request)
        case "NodeDef.device":
            return _devices(request)
        case "NodeDef.AttrEntry.key":
            return _attrs(request, as_entries=False)
        case "FunctionDef.RetEntry.key" if function is not None:
            results = function.signature.output_arg[:MOST_CANDIDATES]
            return [CompletionCandidate(result.name, "argument") for result in results]
        case "AttrValue.ListValue.s" if context.attr_key == COLOCATION_ATTR:
            return node_candidates(snapshot, scope, context, COLOCATION_PREFIX)
        case "AttrValue.s" | "AttrValue.ListValue.s":
            attr = attr_definition(request.op_def, context.attr_key)
            allowed = attr.allowed_values.list.s[:MOST_CANDIDATES] if attr else ()
            return [
                CompletionCandidate(value.decode(errors="replace"), "value") for value in allowed
            ]
    return []


def _ops(request: _Request) -> list[CompletionCandidate]:
    """Return the matching ops. In a node with only a name, an op brings its inputs and attrs."""
    node = request.context.tree.piece.node
    is_bare = node is not None and not node.inputs and not node.attrs
    candidates = []
    for op_def in _matching_ops(request):
        lines = node_contents(op_def) if is_bare and op_def.name.isidentifier() else []
        template = "".join(f"\n{line}" for line in lines) or None
        candidates.append(_op_candidate(request, op_def, "op", template))
    return candidates


def _matching_ops(request: _Request) -> list[Proto]:
    if request.scope is None:
        return []
    ops = request.snapshot.ops_in(request.scope.graph)
    typed = request.context.typed.lower()
    if not typed and (used := [*filter(None, map(ops.get, sorted(request.scope.body.op_names)))]):
        # With no letter to go by, the graph's own ops are likelier than the shortest of all.
        return used[:_MOST_OPS]
    names = matching(typed, dict.fromkeys(ops.names()), 10 * _MOST_OPS)
    # Ops that start with "_" are made by TensorFlow's own rewrites.
    names = [
        n for n in names if n[:1] != "_" or typed[:1] == "_" or n in request.scope.graph.functions
    ]
    # Of `Conv2D` and `Conv2DBackpropFilter`, the short one is the likelier.
    names.sort(key=lambda n: (not n.lower().startswith(typed), typed not in n.lower(), len(n), n))
    return [op_def for op_def in map(ops.get, names[:_MOST_OPS]) if op_def is not None]


def _op_candidate(
    request: _Request, op_def: Proto, kind: CandidateKind, template: str | None
) -> CompletionCandidate:
    summary = summary_of(Markup(request.markdown), op_def)
    return CompletionCandidate(op_def.name, kind, signature_of(op_def), summary, template)


def _attrs(request: _Request, as_entries: bool) -> list[CompletionCandidate]:
    """Return the attrs that the node lacks, the required ones first."""
    op_def, node = request.op_def, request.context.tree.piece.node
    if op_def is None or node is None:
        return []
    typed = document_of(request.snapshot.model).buffer.slice(*request.context.span)
    lacking = [a for a in op_def.attr if a.name not in node.attrs or a.name == typed]
    candidates = []
    for attr in sorted(lacking, key=lambda a: a.HasField("default_value"))[:MOST_CANDIDATES]:
        out = Markup(request.markdown)
        describe_attr(out, op_def, attr)
        detail = attr.type if attr.HasField("default_value") else f"{attr.type}, required"
        template = attr_template(attr) if as_entries else None
        candidates.append(CompletionCandidate(attr.name, "attr", detail, out.text(), template))
    return candidates


def _devices(request: _Request) -> list[CompletionCandidate]:
    document, tree = document_of(request.snapshot.model), request.context.tree
    index = document.buffer.chunk_at(tree.base)
    near = document.nodes[max(index - _DEVICE_REACH, 0) : index + _DEVICE_REACH]
    used = [node.device for node in near if node and node.device and node is not tree.piece.node]
    devices = list(dict.fromkeys((*used, *_USUAL_DEVICES)))
    return [CompletionCandidate(device, "value") for device in devices[:MOST_CANDIDATES]]
