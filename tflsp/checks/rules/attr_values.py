"""Checks an attr's value against its definition in the op."""

from collections.abc import Collection, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.diagnostic import Diagnostic, Fix
from tflsp.checks.edits import rewrite
from tflsp.checks.function_severity import attr_severity
from tflsp.checks.rule import Cache, NodeCheck, Rule, RuleExample
from tflsp.checks.scope import Scope
from tflsp.graph import examples
from tflsp.graph.attr_definitions import VALUE_FIELDS, attr_from_inputs, element_type, is_list
from tflsp.graph.ops import MAX_PORTS, Ops
from tflsp.graph.places import attr_value_of
from tflsp.graph.references import COLOCATION_ATTR, data_inputs
from tflsp.graph.tensors import base_dtype, dtype_name, is_ref, shape_from_proto
from tflsp.support.names import did_you_mean, nearest, quoted
from tflsp.support.wording import how_many, listed
from tflsp.syntax.nodes import Attr, Node
from tflsp.syntax.printer import print_message
from tflsp.syntax.schema import Proto, protos

_TYPES = {field: name for name, field in VALUE_FIELDS.items()}


def elements(definition: Proto, value: Proto) -> list[Proto]:
    field = VALUE_FIELDS[element_type(definition)]
    return list(getattr(value.list, field)) if is_list(definition) else [getattr(value, field)]


def kind_problem(definition: Proto, value: Proto) -> str | None:
    """Return the end of a sentence about an attr whose value is of the wrong kind."""
    field = value.WhichOneof("value")
    if field is None:
        # An empty value is an empty list, and Python's import fills in a default.
        is_fine = is_list(definition) or definition.HasField("default_value")
        given = definition.type if is_fine else "empty"
    elif field == "list":
        kinds = [f"list({_TYPES[inner.name]})" for inner, _ in value.list.ListFields()]
        given = " and ".join(kinds) or (definition.type if is_list(definition) else "a list")
    else:
        given = _TYPES.get(field, "a placeholder, which only a function may hold")
    if given == definition.type or element_type(definition) not in VALUE_FIELDS:
        return None
    wanted = VALUE_FIELDS[element_type(definition)]
    is_block = value.DESCRIPTOR.fields_by_name[wanted].message_type is not None
    written = f"{wanted} {{ ... }}" if is_block else f"{wanted}: ..."
    written = f"list {{ {written} }}" if is_list(definition) else written
    return f"is {given}, but must be {definition.type}, written `{written}`"


def value_problem(definition: Proto, value: Proto) -> str | None:
    """Return the end of a sentence about an attr whose value is not allowed."""
    if definition.type == "tensor":
        return None
    kind = element_type(definition)
    if kind not in VALUE_FIELDS or (value.WhichOneof("value") is None and not is_list(definition)):
        return None
    given = elements(definition, value)
    if definition.has_minimum and is_list(definition) and len(given) < definition.minimum:
        return f"has {how_many(len(given), 'value')}, but needs at least {definition.minimum}"
    if definition.has_minimum and definition.type == "int" and value.i < definition.minimum:
        return f"is {value.i}, but must be at least {definition.minimum}"
    verb = "holds" if is_list(definition) else "is"
    allowed = allowed_values(definition)
    for element in given:
        if kind == "type" and dtype_name(element) == "?":
            return f"{verb} no valid dtype"
        if kind == "type" and is_ref(element):
            return f"{verb} {show(element)}, but an attr cannot be a reference type"
        if kind == "shape" and (size := min(shape_from_proto(element) or (0,))) < -1:
            return f"has a dimension of {size}; an unknown dimension is -1"
        if allowed and element not in allowed:
            choices = listed([show(choice) for choice in allowed], "or", most=16)
            return f"{verb} {show(element)}, but must be {choices}"
    return None


def allowed_values(definition: Proto) -> list[int | bytes]:
    """Return the dtypes or strings that an attr may be; empty if any is allowed."""
    return [*definition.allowed_values.list.type, *definition.allowed_values.list.s]


def show(choice: int | bytes) -> str:
    """Return a dtype or a string as a message shows it."""
    if isinstance(choice, bytes):
        return quoted(choice.decode(errors="replace"))
    return dtype_name(choice, show_ref=True)


class DeclaredAttrs(NamedTuple):
    """The attrs of an op. Those `in_signature` type or count its inputs and outputs."""

    by_key: dict[str, Proto]
    required: frozenset[str]
    in_signature: frozenset[str]


@lru_cache(maxsize=1 << 11)
def _registered(ops: Ops, op: str) -> DeclaredAttrs | None:
    op_def = ops.get(op)
    return None if op_def is None else _read(op_def)


def _read(op_def: Proto) -> DeclaredAttrs:
    arguments = (*op_def.input_arg, *op_def.output_arg)
    return DeclaredAttrs(
        {definition.name: definition for definition in op_def.attr},
        frozenset(d.name for d in op_def.attr if not d.HasField("default_value")),
        frozenset(k for a in arguments for k in (a.type_attr, a.type_list_attr, a.number_attr)),
    )


def declared_attrs(scope: Scope, node: Node) -> DeclaredAttrs | None:
    """Return the attrs of a node's op, or None if the op is not known."""
    ops, function = scope.snapshot.ops, scope.graph.functions.get(node.op)
    if ops is None:
        return None
    if function is not None and function.function is not None:
        return _read(function.function.signature)
    return _registered(ops, node.op)


def deduce(snapshot: Snapshot, node: Node, key: str) -> Proto | None:
    """Return the only value of an attr that fits the node's inputs, or a constant's tensor."""
    if node.op == "Const" and key == "dtype" and (value := node.attr("value")):
        return protos.AttrValue(type=value.tensor.dtype)
    graph, body = snapshot.model.owner_of(node)
    op_def = snapshot.ops_in(graph).get(node.op)
    tensors = [snapshot.input_type(graph, body, name) for name in data_inputs(node)]
    dtypes = [0 if tensor is None else base_dtype(tensor.dtype) for tensor in tensors]
    return None if op_def is None else attr_from_inputs(op_def, key, dtypes)


def check_attr_values(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    """Report each value that the op does not allow, and each function that does not exist."""
    if declared := declared_attrs(scope, node):
        for key, attr in node.attrs.items():
            is_known = key in declared.by_key or key == COLOCATION_ATTR
            if is_known and (found := _wrong_value(scope, node, declared, attr)):
                yield found


def has_faulty_attr(scope: Scope, node: Node, keys: Collection[str]) -> bool:
    """Return whether one of these attrs has an error, which then explains what the attr decides."""
    declared = declared_attrs(scope, node)
    if declared is None:
        return False
    found = (_wrong_value(scope, node, declared, node.attrs[k]) for k in keys if k in node.attrs)
    return any(diagnostic and diagnostic.severity == "error" for diagnostic in found)


def _wrong_value(
    scope: Scope, node: Node, declared: DeclaredAttrs, attr: Attr
) -> Diagnostic | None:
    key, value = attr.key, attr.without_tensor_data
    in_function = scope.body.in_function
    if in_function and (value.HasField("placeholder") or key == COLOCATION_ATTR):
        return None
    definition = declared.by_key.get(key) or protos.OpDef.AttrDef(name=key, type="list(string)")
    is_tolerated = False
    problem = kind_problem(definition, value)
    if problem is None:
        problem = value_problem(definition, value)
        # Import does not hold a function's nodes to the dtypes that their ops allow.
        is_tolerated = in_function and key in declared.in_signature
    if problem is None and key in declared.in_signature and value.i > MAX_PORTS:
        problem = f"is {value.i:,}, but tflsp reads at most {MAX_PORTS:,} inputs or outputs"
    if problem is None:
        is_call = element_type(definition) == "func"
        return _missing_function(scope, node, key, elements(definition, value)) if is_call else None
    field = value.WhichOneof("value")
    return Diagnostic(
        "attr-value",
        "warning" if is_tolerated else attr_severity(scope, node),
        f"attr {quoted(key)} of {scope.name_and_op(node)} {problem}",
        attr_value_of(node, key, *filter(None, [field])),
        fixes=partial(_replace_value, node, definition),
    )


def _missing_function(scope: Scope, node: Node, key: str, named: list[Proto]) -> Diagnostic | None:
    """Report a function that does not exist. Import accepts that, but running the node fails."""
    ops = scope.snapshot.ops_in(scope.graph)
    name = next((f.name for f in named if f.name and ops.get(f.name) is None), None)
    if name is None:
        return None
    message = f"attr {quoted(key)} of {scope.name_and_op(node)} is {quoted(name)}, which names no"
    message += f" function{did_you_mean(name, scope.graph.functions)}"
    return Diagnostic(
        "dangling-reference", "warning", message, attr_value_of(node, key, "func", "name")
    )


def _replace_value(node: Node, definition: Proto, snapshot: Snapshot) -> list[Fix]:
    key, value = definition.name, node.attrs[definition.name].without_tensor_data
    field = VALUE_FIELDS.get(element_type(definition))
    candidates = [deduce(snapshot, node, key)]
    if definition.type == "string" and value.HasField("s"):
        words = [choice.decode() for choice in definition.allowed_values.list.s]
        near = nearest(value.s.decode(errors="replace"), words)[:1] or words[:4]
        candidates += [protos.AttrValue(s=word.encode()) for word in near]
    elif definition.type == "float" and value.HasField("i"):
        candidates.append(protos.AttrValue(f=value.i))
    elif definition.type == "bool" and value.HasField("i"):
        candidates.append(protos.AttrValue(b=bool(value.i)))
    elif is_list(definition) and value.WhichOneof("value") == field:
        single = elements(protos.OpDef.AttrDef(type=element_type(definition)), value)
        candidates.append(protos.AttrValue(list={field: single}))
    return [
        Fix(
            f"Change to {print_message(candidate, one_line=True)}",
            rewrite(snapshot, node, attrs={key: candidate}),
        )
        for candidate in candidates
        if candidate is not None and value_problem(definition, candidate) is None
    ]


ATTR_VALUE = Rule(
    code="attr-value",
    severity="error",
    meaning="An attr's value is of the wrong kind, or is not one that the op allows.",
    way_out="The message says what is allowed. A quick fix takes the nearest allowed value.",
    example=RuleExample(
        examples.placeholder("x") + examples.node("y", "LeakyRelu", "x", alpha="i: 1")
    ),
    checks=(NodeCheck(check_attr_values, Cache.OP_AND_TYPES),),
)
