"""The label maps of TensorFlow's Object Detection API."""

from collections.abc import Collection, Iterator
from functools import cache

from tflsp.dialects.config import Config
from tflsp.dialects.dialect import DiagnosticCode, Dialect, Violation
from tflsp.support.names import quoted
from tflsp.syntax.declared_types import declared_types
from tflsp.syntax.schema import Descriptor
from tflsp.syntax.tree import Field
from tflsp.text.edits import Fix, TextEdit

_CODE = "label-map"
_PACKAGE = "object_detection.protos"
_ITEM = "StringIntLabelMapItem"
# No package with this schema installs beside a current TensorFlow. Each message's fields are in
# the order of their numbers, with their type and meaning.
_MESSAGES = {
    "StringIntLabelMap": [("item", f"repeated {_ITEM}", "One class.")],
    _ITEM: [
        ("name", "string", "The class as the training data spells it."),
        ("id", "int32", "The class's number in the model's output, from 1. 0 is the background."),
        ("display_name", "string", "The name to show to people, in place of name."),
        ("keypoints", "repeated KeypointMap", "A point on objects of this class, such as a nose."),
        ("ancestor_ids", "repeated int32", "The ids of the classes that include this one."),
        ("descendant_ids", "repeated int32", "The ids of the classes that this one includes."),
        ("frequency", "LVISFrequency", "How common the class is in the LVIS data set."),
        ("instance_count", "int32", "How many objects of this class the data has."),
    ],
    "KeypointMap": [
        ("id", "int32", "The point's number, which is unique within its class."),
        ("label", "string", "The point's name."),
    ],
}
_FREQUENCIES = ("UNSPECIFIED", "FREQUENT", "COMMON", "RARE")


@cache
def _find_schema(message_name: str) -> Descriptor:
    messages = {
        message: [(name, number, kind) for number, (name, kind, _) in enumerate(fields, 1)]
        for message, fields in _MESSAGES.items()
    }
    enums = {"LVISFrequency": _FREQUENCIES}
    pool = declared_types(_PACKAGE, messages, enums, file_name="string_int_label_map.proto")
    return pool.FindMessageTypeByName(message_name)


def _recognizes(file_name: str, fields: Collection[str]) -> bool:
    inside = {name.removeprefix("item.") for name in fields if name.startswith("item.")}
    known = inside & {name for name, _, _ in _MESSAGES[_ITEM]}
    if "label" in file_name and ("item" in fields or not fields):
        return True
    return "id" in known and 2 * len(known) > len(inside)


def _check(config: Config) -> Iterator[Violation]:
    items = [item for item in config.root.all("item") if item.children is not None]
    ids = [field.value for item in items for field in item.all("id")]
    next_id = max([0, *(number for number in ids if isinstance(number, int))]) + 1
    for item in items:
        yield from _check_item(item, next_id)
        yield from _repeats(item.all("keypoints"), "id", "keypoint")
    yield from _repeats(items, "id", "item")
    yield from _repeats(items, "name", "item")


def _check_item(item: Field, next_id: int) -> Iterator[Violation]:
    # What seems to be missing may be the faulty field.
    is_sound = all(
        child.descriptor and (child.value is not None or child.children is not None)
        for child in item.children or ()
    )
    names = [field.value for field in (*item.all("name"), *item.all("display_name"))]
    may_be_zero = "background" in names or not is_sound
    field = item.first("id")
    if field is None and not may_be_zero:
        message = 'this item has no id, so its id is 0, which is only for "background"'
        edit = TextEdit(item.value_start + 1, item.value_start + 1, f" id: {next_id} ")
        yield Violation(
            _CODE, "error", message, item.shown_span, [Fix(f"Add id {next_id}", [edit])]
        )
    elif field and isinstance(field.value, int) and field.value < (0 if may_be_zero else 1):
        rule = "an id cannot be negative" if field.value else 'id 0 is only for "background"'
        fix = Fix(f"Change to {next_id}", [TextEdit(*field.value_span, str(next_id))])
        yield Violation(_CODE, "error", f"{rule}; classes count from 1", field.value_span, [fix])
    if is_sound and not any(names):
        message = "this item has no name, so no label in the data matches it"
        yield Violation(_CODE, "warning", message, item.shown_span)


def _repeats(blocks: list[Field], name: str, noun: str) -> Iterator[Violation]:
    firsts: dict[object, Field] = {}
    for field in (block.first(name) for block in blocks):
        if field is None or field.value is None:
            continue
        if (first := firsts.setdefault(field.value, field)) is not field:
            shown = quoted(field.value) if isinstance(field.value, str) else repr(field.value)
            message = f"an earlier {noun} has the {name} {shown} too"
            related = [(first.value_span, f"the earlier {noun}")]
            yield Violation(_CODE, "warning", message, field.value_span, related=related)


LABEL_MAP = Dialect(
    title="a label map",
    message_name=f"{_PACKAGE}.StringIntLabelMap",
    recognizes=_recognizes,
    find_schema=_find_schema,
    parser="Python",
    field_docs={
        f"{_PACKAGE}.{message}.{name}": meaning
        for message, fields in _MESSAGES.items()
        for name, _, meaning in fields
    },
    codes=(
        DiagnosticCode(
            code=_CODE,
            severity="error; warning for a repeated id or name, or a missing name",
            meaning="The Object Detection API rejects a label map with a negative id, or with id 0"
            ' for a class other than "background". It accepts a repeated id or name, and then'
            " confuses the two classes.",
            way_out="Number the classes from 1, in the training data too. A quick fix takes the"
            " next free id.",
            example='item { id: 0 name: "kite" }\n',
            file_name="label_map.pbtxt",
        ),
    ),
    check=_check,
)
