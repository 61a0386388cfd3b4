"""Templates of text to insert, rendered as LSP snippets or as plain text."""

import re
from itertools import count
from textwrap import indent

from google.protobuf.descriptor import FieldDescriptor as Types

from tflsp.graph.attr_definitions import element_type, is_list
from tflsp.graph.tensors import dtype_enum_name, dtype_number
from tflsp.syntax.printer import escaped
from tflsp.syntax.scalars import TEXT_TYPES
from tflsp.syntax.schema import FieldDescriptor, Proto, is_map

_MOST_LISTED_INPUTS = 8
# Names are escaped as string literals before they enter a template, so they hold neither mark.
_BLANK = re.compile("\0([^\1]*)\1")
_ENTRY = re.compile(r"^( *)\w+ \{\n\1  key: .*?\n\1\}", re.MULTILINE | re.DOTALL)
_NODE_TITLE = re.compile(r"\{\n *(name: .*)\n *(op: .*)")


def blank(suggestion: str = "") -> str:
    """Return a place in a template for the user to fill in, which becomes a tab stop."""
    return f"\0{suggestion}\1"


def render(template: str, as_snippet: bool, margin: str) -> str:
    """Return a template as a snippet, or as plain text indented by its line's `margin`."""
    if not as_snippet:
        return _BLANK.sub(r"\1", template).replace("\n", "\n" + margin)
    numbers = count(1)

    def tab_stop(match: re.Match[str]) -> str:
        suggestion = match[1].replace("}", "\\}")
        number = next(numbers)
        return f"${{{number}:{suggestion}}}" if suggestion else f"${{{number}}}"

    return _BLANK.sub(tab_stop, template.replace("\\", "\\\\").replace("$", "\\$"))


def compact_template(template: str) -> str:
    """Return a template in the compact layout: a line for each attr, and one for name and op."""
    template = _ENTRY.sub(
        lambda entry: entry[1] + re.sub(r"\n *", " ", entry[0].lstrip()), template
    )
    return _NODE_TITLE.sub(r"{ \1 \2", template)


def field_template(field: FieldDescriptor) -> str:
    """Return the template of a field with an empty value."""
    if field.message_type is None:
        return f'{field.name}: "{blank()}"' if field.type in TEXT_TYPES else f"{field.name}: "
    if field.message_type.full_name == "tensorflow.NodeDef":
        return _block(field.name, f'name: "{blank()}"', f'op: "{blank()}"')
    if is_map(field):
        key, value = field.message_type.fields
        key_line = f'key: "{blank()}"' if key.type == Types.TYPE_STRING else f"key: {blank()}"
        return _block(field.name, key_line, field_template(value))
    return _block(field.name, blank())


def node_template(field_name: str, op_def: Proto) -> str:
    """Return the template of a whole node of an op."""
    name = f'name: "{blank(escaped(op_def.name))}"'
    return _block(field_name, name, f'op: "{escaped(op_def.name)}"', *node_contents(op_def))


def node_contents(op_def: Proto) -> list[str]:
    """Return the op's inputs, and its attrs that have no default."""
    lengths = {attr.name: _length_set_by(attr) for attr in op_def.attr}
    lines = []
    for argument in op_def.input_arg:
        length = lengths.get(argument.number_attr or argument.type_list_attr, 1)
        lines += [f'input: "{blank(escaped(argument.name))}"'] * length
    return lines + [attr_template(a) for a in op_def.attr if not a.HasField("default_value")]


def attr_template(attr: Proto) -> str:
    """Return the template of an `attr` entry with a likely value."""
    value = _item(element_type(attr), attr)
    if is_list(attr):
        value = _block("list", *[value] * _list_length(attr.minimum))
    return _block("attr", f'key: "{escaped(attr.name)}"', _block("value", value))


def _item(kind: str, attr: Proto) -> str:
    allowed, default = attr.allowed_values.list, attr.default_value
    match kind:
        case "string":
            return f's: "{blank(escaped(default.s or next(iter(allowed.s), b"")))}"'
        case "int":
            is_set = default.HasField("i")
            return f"i: {blank(str(default.i if is_set else max(attr.minimum, 1)))}"
        case "float":
            return f"f: {blank(f'{default.f:g}')}"
        case "bool":
            return f"b: {blank(str(default.b).lower())}"
        case "type":
            usual = dtype_number("DT_FLOAT")
            dtype = default.type or (
                usual if usual in (allowed.type or [usual]) else allowed.type[0]
            )
            return f"type: {blank(dtype_enum_name(dtype))}"
        case "shape":
            return _block("shape", _block("dim", f"size: {blank('-1')}"))
        case "tensor":
            lines = f"dtype: {blank('DT_FLOAT')}", "tensor_shape {\n}", blank("float_val: 0")
            return _block("tensor", *lines)
        case "func":
            return _block("func", f'name: "{blank()}"')
    return blank()


def _length_set_by(attr: Proto) -> int:
    """Return how many inputs a list argument has, with the attr as a skeleton leaves it."""
    if not attr.HasField("default_value"):
        return _list_length(attr.minimum)
    return min(attr.default_value.i or len(attr.default_value.list.type), _MOST_LISTED_INPUTS)


def _list_length(minimum: int) -> int:
    return min(max(minimum, 1), _MOST_LISTED_INPUTS)


def _block(name: str, *lines: str) -> str:
    return f"{name} {{\n" + indent("\n".join(lines), "  ") + "\n}"
