"""Creates nodes. A node is immutable, so changing one gives a new node."""

from collections.abc import Iterable, Mapping

from tflsp.syntax.equality import same_message
from tflsp.syntax.nodes import Attr, Attrs, Node, attr_from_message
from tflsp.syntax.schema import Proto, protos


def changed(
    node: Node,
    *,
    name: str | None = None,
    op: str | None = None,
    inputs: Iterable[str] | None = None,
    device: str | None = None,
    attrs: Mapping[str, Proto | Attr | None] | None = None,
) -> Node:
    """Return a node that differs as given, or `node` itself if it does not.

    `attrs` sets each key to an `AttrValue`, or with None removes it; other attrs stay.
    """
    head = (
        node.name if name is None else name,
        node.op if op is None else op,
        node.inputs if inputs is None else tuple(inputs),
        node.device if device is None else device,
    )
    merged = with_attrs(node.attrs, attrs) if attrs else node.attrs
    if merged is node.attrs and head == (node.name, node.op, node.inputs, node.device):
        return node
    return Node(*head, merged, node.other_fields)


def new_node(
    name: str,
    op: str,
    inputs: Iterable[str] = (),
    attrs: Mapping[str, Proto | Attr] | None = None,
    device: str = "",
) -> Node:
    """Return a node. Each of `attrs` is an `AttrValue`, or another node's `Attr`."""
    return Node(name, op, tuple(inputs), device, with_attrs(Attrs(()), attrs or {}))


def same_value(one: Attr, other: Attr) -> bool:
    """Return whether two attrs hold equal messages, whatever their keys."""
    if one is other:
        return True
    first, second = one.full_wire(), other.full_wire()
    return first == second or same_message(protos.AttrValue, first, second)


def with_attrs(attrs: Attrs, changes: Mapping[str, Proto | Attr | None]) -> Attrs:
    """Return `attrs` with changes, where None removes a key; `attrs` itself if none differs."""
    merged = dict(attrs)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
            continue
        attr = value if isinstance(value, Attr) else attr_from_message(key, value)
        if key not in merged or not same_value(merged[key], attr):
            merged[key] = attr.with_key(key)
    return attrs if merged == attrs else Attrs(merged.values())
