"""Schemas from the generated files of an installed package, none of whose code is run."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from tflsp.errors import TflspError
from tflsp.syntax.schema import Descriptor, GeneratedFiles, find_message

_UNREADABLE = (OSError, ValueError, TypeError, SyntaxError, ImportError)


@dataclass(frozen=True)
class PackageSchema:
    """A dialect's `find_schema`, for a `*_pb2` module and the PyPI package that has it."""

    package: str
    module: str

    def __call__(self, message_name: str) -> Descriptor:
        try:
            return _file_of(self.module).pool.FindMessageTypeByName(message_name)
        except ModuleNotFoundError:
            raise TflspError(f"its schema is in the package {self.package}; install it") from None
        except (*_UNREADABLE, KeyError):
            raise TflspError(f"its schema cannot be read; install {self.package} again") from None


def tensorflow_schema(message_name: str) -> Descriptor:
    """Return one of TensorFlow's own message types, as a dialect's `find_schema`."""
    if (found := find_message(message_name)) is None:
        raise TflspError(f"the installed TensorFlow has no message {message_name}")
    return found


def installed_file(name: str) -> Any:
    """Return the descriptor of a file such as `a/b.proto`, if the module `a.b_pb2` is installed."""
    parts = name.removesuffix(".proto").split("/")
    with suppress(*_UNREADABLE):
        if all(part.isidentifier() for part in parts):
            return _file_of(".".join(parts) + "_pb2")
    return None


@cache
def _file_of(module: str) -> Any:
    return GeneratedFiles().load(module)
