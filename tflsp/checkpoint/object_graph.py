"""The object graph that a TF2 checkpoint stores beside its tensors."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from copy import deepcopy

from google.protobuf.message import DecodeError

from tflsp.checkpoint.key_names import is_optimizer_state
from tflsp.syntax.schema import Proto, protos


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


def model_keys(object_graph: Proto) -> set[str]:
    """Return the keys that are not optimizer state, judged by the objects and not by the keys.

    A key is the shortest path to its variable, which for a Keras 3 model's weights leads through
    the optimizer.
    """
    nodes = object_graph.nodes
    reached, pending = set(), [0]
    while pending:
        number = pending.pop()
        if number in reached or not 0 <= number < len(nodes):
            continue
        reached.add(number)
        children = {child.local_name: child.node_id for child in nodes[number].children}
        if "_trainable_variables" in children and {"_iterations", "iterations"} & children.keys():
            pending.append(children["_trainable_variables"])
        elif not nodes[number].slot_variables:
            pending += (child for name, child in children.items() if not is_optimizer_state(name))
    return {entry.checkpoint_key for number in reached for entry in nodes[number].attributes}


def with_keys(object_graph: Proto, new_keys: Mapping[str, str]) -> tuple[Proto, list[str]]:
    """Return the object graph for tensors with these new keys; one that has none is dropped.

    Objects are restored by their attributes' names, so those are renamed as the keys' paths are.
    The list has the new keys for which that is not possible.
    """
    result = deepcopy(object_graph)
    unmoved = _rename_children(result, new_keys)
    emptied = set()
    for number, node in enumerate(result.nodes):
        had_values = bool(node.attributes)
        _keep(node.attributes, lambda attribute: attribute.checkpoint_key in new_keys)
        for attribute in node.attributes:
            attribute.checkpoint_key = new_keys[attribute.checkpoint_key]
        if had_values and not node.attributes and not node.children:
            emptied.add(number)
    for node in result.nodes:
        _keep(node.children, lambda child: child.node_id not in emptied)
        _keep(
            node.slot_variables,
            lambda slot: not {slot.slot_variable_node_id, slot.original_variable_node_id} & emptied,
        )
    return result, unmoved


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


def _keep(field: Proto, is_kept: Callable[[Proto], bool]) -> None:
    for index in reversed(range(len(field))):
        if not is_kept(field[index]):
            del field[index]
