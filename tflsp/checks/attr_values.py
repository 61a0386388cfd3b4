"""Whether an attr's value is one that its definition allows, and how to say so."""

from tflsp.graph.attr_definitions import VALUE_FIELDS, element_type, is_list
from tflsp.graph.tensors import dtype_name, is_ref, shape_from_proto
from tflsp.support.names import quoted
from tflsp.support.wording import how_many, listed
from tflsp.syntax.schema import Proto

_TYPES = {field: name for name, field in VALUE_FIELDS.items()}


def elements(definition: Proto, value: Proto) -> list[Proto]:
    field = VALUE_FIELDS[element_type(definition)]
    return list(getattr(value.list, field)) if is_list(definition) else [getattr(value, field)]


def kind_problem(definition: Proto, value: Proto) -> str | None:
    """The end of a sentence about the attr, if its value is of the wrong kind."""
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
    spelling = f"{wanted} {{ ... }}" if is_block else f"{wanted}: ..."
    spelling = f"list {{ {spelling} }}" if is_list(definition) else spelling
    return f"is {given}, but must be {definition.type}, written `{spelling}`"


def value_problem(definition: Proto, value: Proto) -> str | None:
    """The same, for a value of the right kind that is not allowed."""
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
    """Dtypes or strings; empty if any is allowed."""
    return [*definition.allowed_values.list.type, *definition.allowed_values.list.s]


def show(choice: int | bytes) -> str:
    if isinstance(choice, bytes):
        return quoted(choice.decode(errors="replace"))
    return dtype_name(choice, show_ref=True)
