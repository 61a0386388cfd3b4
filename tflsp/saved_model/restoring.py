"""How `tf.saved_model.load` finds each object's value in the checkpoint.

It does not use the saver's keys. It walks the checkpoint's own object graph beside the model's,
from the root and by the attributes' names.
"""

from collections import deque

from tflsp.graph.order import dependency_order
from tflsp.saved_model.object_graph import ObjectGraph
from tflsp.syntax.schema import Proto

_VARIABLE_VALUE = "VARIABLE_VALUE"


def restored_keys(objects: ObjectGraph, stored: Proto) -> dict[int, str | None]:
    """Return the objects that a `TrackableObjectGraph` matches, each with its variable's key.

    The key is None where the checkpoint's object is not a variable.
    """
    keys: dict[int, str | None] = {}
    taken = {0}
    pending = deque([(0, 0)] if stored.nodes else [])
    while pending:
        stored_id, node_id = pending.popleft()
        saved = stored.nodes[stored_id]
        values = (a.checkpoint_key for a in saved.attributes if a.name == _VARIABLE_VALUE)
        keys.setdefault(node_id, next(values, None))
        children = objects.children(node_id) if saved.children else {}
        for child in saved.children:
            is_new = child.node_id not in taken and 0 <= child.node_id < len(stored.nodes)
            if is_new and child.local_name in children:
                taken.add(child.node_id)
                pending.append((child.node_id, children[child.local_name]))
    return keys


def tracked_objects(objects: ObjectGraph) -> list[int]:
    """Return the objects that the loader must find in the checkpoint, if they have a value."""

    def tracked_by(node_id: int) -> list[int]:
        is_container = objects.kind(node_id) in ("user_object", "resource")
        return list(objects.children(node_id).values()) if is_container else []

    return dependency_order([0], tracked_by)[0]
