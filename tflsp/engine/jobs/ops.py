"""The ops that this TensorFlow has."""

from tflsp.engine.jobs import native


def registered() -> bytes:
    """A serialized `OpList`."""
    return native.registered_ops()


def graph_version() -> int:
    return native.graph_version()
