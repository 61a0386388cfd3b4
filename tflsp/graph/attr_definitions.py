"""What an op's definition says of an attr: its type and its default."""

from tflsp.syntax.schema import Proto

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
    return next((attr for attr in (op_def.attr if op_def else ()) if attr.name == key), None)


def element_type(definition: Proto) -> str:
    return str(definition.type).removeprefix("list(").removesuffix(")")


def is_list(definition: Proto) -> bool:
    return bool(definition.type.startswith("list("))


def default_value(op_def: Proto | None, key: str) -> Proto | None:
    for definition in () if op_def is None else op_def.attr:
        if definition.name == key and definition.HasField("default_value"):
            return definition.default_value
    return None
