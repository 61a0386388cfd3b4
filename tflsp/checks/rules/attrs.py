"""A node's attrs against its op: `missing-attr`, `unknown-attr` and `attr-value`."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.attr_values import allowed_values, elements, kind_problem, show, value_problem
from tflsp.checks.diagnostic import Diagnostic, Fix, Severity
from tflsp.checks.edits import rewrite, set_string
from tflsp.checks.rules.ops import recorded_op
from tflsp.checks.scope import Scope, bare
from tflsp.graph.attr_definitions import VALUE_FIELDS, default_value, element_type, is_list
from tflsp.graph.ops import MAX_PORTS, Ops
from tflsp.graph.places import attr_key_of, attr_value_of, op_of
from tflsp.graph.references import COLOCATION_ATTR, data_inputs
from tflsp.graph.tensors import base_dtype
from tflsp.support.names import did_you_mean, nearest, quoted
from tflsp.support.wording import listed
from tflsp.syntax.nodes import Attr, Node
from tflsp.syntax.printer import print_message
from tflsp.syntax.schema import Proto, protos


class _Declared(NamedTuple):
    """`in_signature` are the attrs that type or count the op's inputs and outputs."""

    by_key: dict[str, Proto]
    required: frozenset[str]
    in_signature: frozenset[str]


@lru_cache(maxsize=1 << 11)
def _registered(ops: Ops, op: str) -> _Declared:
    return _read(ops.get(op))


def _read(op_def: Proto) -> _Declared:
    arguments = (*op_def.input_arg, *op_def.output_arg)
    return _Declared(
        {definition.name: definition for definition in op_def.attr},
        frozenset(d.name for d in op_def.attr if not d.HasField("default_value")),
        frozenset(k for a in arguments for k in (a.type_attr, a.type_list_attr, a.number_attr)),
    )


def _declared(snapshot: Snapshot, functions: dict[str, Proto], op: str) -> _Declared:
    if op in functions:
        return _read(functions[op].function.signature)
    return _registered(snapshot.ops, op)


def attr_diagnostics(scope: Scope, node: Node) -> Iterator[Diagnostic]:
    declared = _declared(scope.snapshot, scope.graph.functions, node.op)
    if not node.attrs.keys() >= declared.required:
        for key in sorted(declared.required - node.attrs.keys()):
            yield _missing(scope, node, declared, key)
    for key, attr in node.attrs.items():
        if key in declared.by_key or key == COLOCATION_ATTR:
            found = _wrong_value(scope, node, declared, attr)
        else:
            found = None if key.startswith("_") else _unknown(scope, node, declared, key)
        if found is not None:
            yield found


def _missing(scope: Scope, node: Node, declared: _Declared, key: str) -> Diagnostic:
    definition = declared.by_key[key]
    strangers = [other for other in node.attrs if other not in declared.by_key]
    misspelled = next((s for s in strangers if _meant(node, declared, s)[:1] == [key]), None)
    message = f"{scope.name_and_op(node)} lacks the attr {quoted(key)} ({definition.type})"
    if misspelled is not None:
        message += f"; it has {quoted(misspelled)} instead"
    elif element_type(definition) == "string" and allowed_values(definition):
        message += f", which is {listed([*map(show, allowed_values(definition))], 'or')}"
    fixes = partial(_supply, node, definition, misspelled)
    return Diagnostic("missing-attr", "error", message, op_of(node), fixes=fixes)


def _meant(node: Node, declared: _Declared, key: str) -> list[str]:
    absent = [other for other in declared.by_key if other not in node.attrs]
    return [] if key.startswith("_") else nearest(key, absent)


def _supply(node: Node, definition: Proto, misspelled: str | None, snapshot: Snapshot) -> list[Fix]:
    key = definition.name
    if misspelled is not None:
        return [_rename(node, misspelled, key, snapshot)]
    deduced = deduce(snapshot, node, key)
    is_sure = deduced is not None and value_problem(definition, deduced) is None
    return [
        Fix(
            f"Add {bare(key)} {{ {print_message(value, one_line=True)} }}",
            rewrite(snapshot, node, attrs={key: value}),
            is_safe=is_sure,
        )
        for value in ([deduced] if is_sure else _starting_values(definition))
    ]


def deduce(snapshot: Snapshot, node: Node, key: str) -> Proto | None:
    """The only value that fits the node's inputs, for an attr that types or counts them."""
    graph, body = snapshot.model.owner_of(node)
    op_def = snapshot.ops_in(graph).get(node.op)
    if op_def is None:
        return None
    data = data_inputs(node)
    lists = [a for a in op_def.input_arg if a.number_attr or a.type_list_attr]
    spare = len(data) - (len(op_def.input_arg) - len(lists))
    length, left = divmod(spare, len(lists)) if lists else (0, spare)
    if spare < 0 or left or len({a.number_attr or a.type_list_attr for a in lists}) > 1:
        return None
    given = iter(snapshot.input_type(graph, body, spelling) for spelling in data)
    dtypes: set[int] = set()
    for argument in op_def.input_arg:
        tensors = [next(given) for _ in range(length if argument in lists else 1)]
        own = [0 if tensor is None else base_dtype(tensor.dtype) for tensor in tensors]
        if argument.number_attr == key:
            return protos.AttrValue(i=length)
        if argument.type_list_attr == key and all(own):
            return protos.AttrValue(list={"type": own})
        if argument.type_attr == key:
            dtypes.update(filter(None, own))
    if node.op == "Const" and key == "dtype" and (value := node.attr("value")):
        dtypes.add(value.tensor.dtype)
    return protos.AttrValue(type=dtypes.pop()) if len(dtypes) == 1 else None


def _starting_values(definition: Proto) -> list[Proto]:
    """Allowed values, for the user to choose from or to edit."""
    kind = element_type(definition)
    plain = {"string": b"", "int": max(definition.minimum, 1), "float": 0, "bool": False}
    plain |= {"type": 1, "shape": {"unknown_rank": True}}
    choices = allowed_values(definition)[:3] or ([plain[kind]] if kind in plain else [])
    if is_list(definition):
        length = max(definition.minimum, 1)
        choices = [1] if kind == "int" else choices
        return [
            protos.AttrValue(list={VALUE_FIELDS[kind]: [choice] * length}) for choice in choices
        ]
    return [protos.AttrValue(**{VALUE_FIELDS[kind]: choice}) for choice in choices]


def _unknown(scope: Scope, node: Node, declared: _Declared, key: str) -> Diagnostic:
    runtime = scope.snapshot.runtime
    message = f"{scope.name_and_op(node)} has the attr {quoted(key)}, which "
    message += f"{runtime.name} does not know" if runtime.is_target else "its op does not take"
    # The default is known to the TensorFlow that wrote the graph, or to the installed one.
    is_recorded_default = _is_default(recorded_op(scope.graph, node.op), node, key)
    installed = None if runtime.installed is None else runtime.installed.get(node.op)
    holds_default = is_recorded_default or _is_default(installed, node, key)
    meant = [] if holds_default else _meant(node, declared, key)
    if holds_default:
        message += "; it holds its default, so it can be removed"
    elif meant:
        message += f"; did you mean {quoted(meant[0])}?"
    is_dropped = is_recorded_default and runtime.drops_recorded_defaults
    is_refused = runtime.refuses_unknown_attrs and not is_dropped and not scope.body.in_function
    return Diagnostic(
        "unknown-attr",
        "error" if is_refused else "warning",
        message,
        attr_key_of(node, key),
        fixes=partial(_rename_or_remove, node, key, tuple(meant), holds_default),
    )


def _is_default(op_def: Proto | None, node: Node, key: str) -> bool:
    default = default_value(op_def, key)
    return default is not None and bool(default == node.attr(key))


def _rename_or_remove(
    node: Node, key: str, meant: tuple[str, ...], holds_default: bool, snapshot: Snapshot
) -> list[Fix]:
    title = f"Remove {bare(key)}" + (", which holds its default" if holds_default else "")
    removal = Fix(title, rewrite(snapshot, node, attrs={key: None}), is_safe=holds_default)
    return [*(_rename(node, key, other, snapshot) for other in meant), removal]


def _rename(node: Node, key: str, meant: str, snapshot: Snapshot) -> Fix:
    if key:
        edits = set_string(snapshot, attr_key_of(node, key), meant)
    else:
        # The text may have no `key` field to change.
        edits = rewrite(snapshot, node, attrs={key: None, meant: node.attrs[key].value})
    return Fix(f"Rename {bare(key)} to {bare(meant)}", edits)


def _wrong_value(scope: Scope, node: Node, declared: _Declared, attr: Attr) -> Diagnostic | None:
    key, value = attr.key, attr.without_tensor_data
    in_function = scope.body.in_function
    if in_function and (value.HasField("placeholder") or key == COLOCATION_ATTR):
        return None
    definition = declared.by_key.get(key) or protos.OpDef.AttrDef(name=key, type="list(string)")
    severity: Severity = "error"
    problem = kind_problem(definition, value)
    if problem is None:
        problem = value_problem(definition, value)
        # Import does not hold a function's nodes to the dtypes that their ops allow.
        severity = "warning" if in_function and key in declared.in_signature else "error"
    if problem is None and key in declared.in_signature and value.i > MAX_PORTS:
        problem = f"is {value.i:,}, but tflsp reads at most {MAX_PORTS:,} inputs or outputs"
    if problem is None:
        is_call = element_type(definition) == "func"
        return _missing_function(scope, node, key, elements(definition, value)) if is_call else None
    field = value.WhichOneof("value")
    return Diagnostic(
        "attr-value",
        severity,
        f"attr {quoted(key)} of {scope.name_and_op(node)} {problem}",
        attr_value_of(node, key, *filter(None, [field])),
        fixes=partial(_replace_value, node, definition),
    )


def _missing_function(scope: Scope, node: Node, key: str, named: list[Proto]) -> Diagnostic | None:
    """Import accepts this, but running the node fails."""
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
