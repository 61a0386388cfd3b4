"""The object graph that a TF2 checkpoint stores beside its tensors."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy

from google.protobuf.message import DecodeError

from tflsp.errors import TflspError
from tflsp.support.wording import listed_names
from tflsp.syntax.repeated_fields import keep_only
from tflsp.syntax.schema import Proto, protos

# The attributes by which an optimizer of each generation of Keras is recognized.
_OPTIMIZER_CHILDREN = (
    ("_iterations", "_variables"),
    ("iterations", "_variables"),
    ("iter", "decay"),
)


def parse_object_graph(serialized: object) -> Proto | None:
    """Return the `TrackableObjectGraph` in a tensor's value; None if it holds none."""
    if not isinstance(serialized, bytes):
        return None
    try:
        return protos.TrackableObjectGraph.FromString(serialized)
    except DecodeError:
        return None


def variable_names(object_graph: Proto) -> dict[str, str]:
    """Return the variables' names by key. Several variables may have one name."""
    return {
        attribute.checkpoint_key: attribute.full_name
        for node in object_graph.nodes
        for attribute in node.attributes
        if attribute.full_name
    }


def split_key(key: str) -> tuple[str, str]:
    """Return a key's object path and its ending, such as `/.ATTRIBUTES/VARIABLE_VALUE`."""
    path, marker, attribute = key.partition("/.ATTRIBUTES/")
    return path, marker + attribute


def optimizer_keys(object_graph: Proto, keys: Collection[str]) -> list[str]:
    """Return those of the stored `keys` that belong only to an optimizer.

    The objects decide, and not the keys: a key is the shortest path to its variable, which for a
    Keras 3 model's weights leads through the optimizer.
    """
    nodes = object_graph.nodes
    in_model: set[int] = set()
    pending = [("", 0)]
    while pending:
        name, number = pending.pop()
        if number in in_model or not 0 <= number < len(nodes):
            continue
        children = {child.local_name: child.node_id for child in nodes[number].children}
        if name == "optimizer" or nodes[number].slot_variables or _is_keras_optimizer(children):
            pending += (child for child in children.items() if child[0] == "_trainable_variables")
        else:
            in_model.add(number)
            pending += children.items()
    stored = _keys_by_attribute(object_graph, keys)
    return sorted(
        key
        for number, node in enumerate(nodes)
        if number not in in_model
        for attribute in node.attributes
        for key in stored[attribute.checkpoint_key]
    )


def _is_keras_optimizer(children: Collection[str]) -> bool:
    return any(all(name in children for name in names) for names in _OPTIMIZER_CHILDREN)


def _keys_by_attribute(object_graph: Proto, keys: Collection[str]) -> dict[str, list[str]]:
    """Return the stored keys under the `checkpoint_key` of each attribute.

    That can be just their prefix: a mutable table stores `…/table-keys` and `…/table-values`.
    """
    found: dict[str, list[str]] = {
        attribute.checkpoint_key: [] for node in object_graph.nodes for attribute in node.attributes
    }
    for key in keys:
        prefixes = (key[:end] for end in range(len(key), len(split_key(key)[0]) - 1, -1))
        if owner := next((prefix for prefix in prefixes if prefix in found), None):
            found[owner].append(key)
    return found


def with_keys(
    object_graph: Proto, keys: Collection[str], new_keys: Mapping[str, str]
) -> tuple[Proto, list[str]]:
    """Return the object graph of a copy in which the stored `keys` have become `new_keys`.

    A key that `new_keys` lacks is dropped. TensorFlow restores objects by their attribute names,
    so those are renamed like the keys' paths. The list has the new keys for which that is not
    possible. Raises `TflspError` if TensorFlow could not restore the result.
    """
    result = deepcopy(object_graph)
    unmoved = _rename_children(result, new_keys)
    stored = _keys_by_attribute(object_graph, keys)
    renamed = {old: _new_attribute_key(old, stored[old], new_keys) for old in stored}
    emptied = set()
    for number, node in enumerate(result.nodes):
        had_values = bool(node.attributes)
        keep_only(node.attributes, lambda attribute: renamed[attribute.checkpoint_key] is not None)
        for attribute in node.attributes:
            attribute.checkpoint_key = renamed[attribute.checkpoint_key]
        if had_values and not node.attributes and not node.children:
            emptied.add(number)
    for node in result.nodes:
        keep_only(node.children, lambda child: child.node_id not in emptied)
        keep_only(
            node.slot_variables,
            lambda slot: not {slot.slot_variable_node_id, slot.original_variable_node_id} & emptied,
        )
    return result, unmoved


def _new_attribute_key(old: str, keys: Sequence[str], new_keys: Mapping[str, str]) -> str | None:
    """Return the new `checkpoint_key` of the attribute that stores `keys`; None if it is gone."""
    paths = {split_key(new_keys[key])[0] if key in new_keys else None for key in keys}
    if len(paths) > 1:
        raise TflspError(
            f"{listed_names(keys)} are the state of one object, so they must be dropped or renamed"
            " together"
        )
    path = paths.pop() if paths else split_key(old)[0]
    return None if path is None else path + split_key(old)[1]


def _rename_children(object_graph: Proto, new_keys: Mapping[str, str]) -> list[str]:
    """Rename each child to which all keys below it give one new name; return the other keys."""
    children = {
        (number, child.local_name): child
        for number, node in enumerate(object_graph.nodes)
        for child in node.children
    }
    wanted: dict[tuple[int, str], dict[str, str]] = defaultdict(dict)
    unmoved = []
    for key, new_key in new_keys.items():
        old, new, parent = _attribute_names(key), _attribute_names(new_key), 0
        if len(old) != len(new):
            unmoved.append(new_key)
            new = old
        for old_name, new_name in zip(old, new, strict=True):
            if (parent, old_name) not in children:
                break
            wanted[parent, old_name][new_key] = new_name
            parent = children[parent, old_name].node_id
    agreed = {edge: names.pop() for edge in wanted if len(names := set(wanted[edge].values())) == 1}
    taken = Counter((edge[0], agreed.get(edge, edge[1])) for edge in children)
    has_clash = any(count > 1 for count in taken.values())
    for edge, names_by_key in wanted.items():
        if edge in agreed and not has_clash:
            children[edge].local_name = agreed[edge]
        else:
            unmoved += (key for key, name in names_by_key.items() if name != edge[1])
    return list(dict.fromkeys(unmoved))


def _attribute_names(key: str) -> list[str]:
    """Return the names on a key's object path, in which `.S` is a slash and `..` a dot."""
    parts = split_key(key)[0].split("/")
    return [re.sub(r"\.[.S]", lambda m: "/" if m[0] == ".S" else ".", part) for part in parts]
