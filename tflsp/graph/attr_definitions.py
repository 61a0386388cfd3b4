"""What an op's definition says of an attr: its type and its default."""

from collections.abc import Sequence

from tflsp.syntax.schema import Proto, protos

# The field of an `AttrValue`, or of its list, for each type of attr.
VALUE_FIELDS = {
    "string": "s",
    "int": "i",
    "float": "f",
    "bool": "b",
    "type": "type",
    "shape": "shape",
    "tensor": "tensor",
    "func": "func",
}


def attr_definition(op_def: Proto | None, key: str) -> Proto | None:
    """Return the `AttrDef` of a key, or None."""
    return next((attr for attr in (op_def.attr if op_def else ()) if attr.name == key), None)


def element_type(definition: Proto) -> str:
    """Return `int` for an attr of the type `int` or `list(int)`."""
    return str(definition.type).removeprefix("list(").removesuffix(")")


def is_list(definition: Proto) -> bool:
    return bool(definition.type.startswith("list("))


def default_value(op_def: Proto | None, key: str) -> Proto | None:
    """Return the `AttrValue` that a node has if it lacks the attr, or None."""
    definition = attr_definition(op_def, key)
    return definition.default_value if definition and definition.HasField("default_value") else None


def attr_from_inputs(op_def: Proto, key: str, dtypes: Sequence[int]) -> Proto | None:
    """Return the only value that fits the inputs, for an attr that types or counts them.

    `dtypes` has an entry for each data input, which is 0 if its dtype is not known.
    """
    lists = [a for a in op_def.input_arg if a.number_attr or a.type_list_attr]
    in_lists = len(dtypes) - (len(op_def.input_arg) - len(lists))
    length, left = divmod(in_lists, len(lists)) if lists else (0, in_lists)
    if in_lists < 0 or left or len({a.number_attr or a.type_list_attr for a in lists}) > 1:
        return None
    remaining = iter(dtypes)
    found: set[int] = set()
    for argument in op_def.input_arg:
        own = [next(remaining) for _ in range(length if argument in lists else 1)]
        if argument.number_attr == key:
            return protos.AttrValue(i=length)
        if argument.type_list_attr == key and all(own):
            return protos.AttrValue(list={"type": own})
        if argument.type_attr == key:
            found.update(filter(None, own))
    return protos.AttrValue(type=found.pop()) if len(found) == 1 else None
