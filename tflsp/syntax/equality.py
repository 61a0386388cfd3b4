"""Comparing messages by their bytes, so that NaN equals NaN and 0 differs from -0."""

from typing import Any

from tflsp.syntax.schema import Proto


def deterministic_bytes(message: Proto) -> bytes:
    """Return a message's bytes, with the entries of its maps in a fixed order."""
    return bytes(message.SerializeToString(deterministic=True))


def same_message(message_class: Any, one: bytes, other: bytes) -> bool:
    """Return whether two byte strings encode the same message."""
    return deterministic_bytes(message_class.FromString(one)) == deterministic_bytes(
        message_class.FromString(other)
    )
