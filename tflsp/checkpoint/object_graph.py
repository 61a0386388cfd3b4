"""The object graph that a TF2 checkpoint stores beside its tensors."""

from google.protobuf.message import DecodeError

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
