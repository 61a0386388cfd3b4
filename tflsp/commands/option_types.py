"""The types of a request's options. Each reads a value the same way for all callers."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tflsp.errors import TflspError
from tflsp.support import arguments

if TYPE_CHECKING:
    from tflsp.files.open import Source


class InputValues(dict[str, object]):
    """A value or a `Path` for each input, by name. `archives` are the `.npz` files already read."""

    archives: Sequence[Path] = ()


class Caller:
    """Says what a path or a model means to whoever makes a request: by default, a process."""

    def path(self, name: str, value: object) -> str:
        """Return a path, with the leading `~` expanded that a shell leaves after `--flag=`."""
        return os.path.expanduser(arguments.path(name, value))

    def model(self, name: str, value: object) -> "Source":
        """Return what `open_model` is to open."""
        return self.path(name, value)

    def input_values(self, name: str, value: object) -> dict[str, object]:
        """Return a value or a `Path` by name, from a mapping or from `NAME=VALUE` texts."""
        if isinstance(value, Mapping):
            keys = [arguments.string(f"a key of {name.strip('`')}", key) for key in value]
            values = (Path(v) if isinstance(v, os.PathLike) else v for v in value.values())
            return dict(zip(keys, values, strict=True))
        if not isinstance(value, str | os.PathLike | list | tuple):
            raise arguments.wrong_type(name, "a dict of values by name", value)
        if not (texts := arguments.paths(name, value)):
            return {}
        # This loads NumPy, which most commands do without.
        from tflsp.execution.inputs.given_values import read_inputs

        folder = self.input_folder()
        given = InputValues(read_inputs(texts, folder))
        given.archives = [folder / os.path.expanduser(text) for text in texts]
        return given

    def input_folder(self) -> Path:
        """Return the folder in which the relative name of an input file starts."""
        return Path()


class OptionType(NamedTuple):
    """`read(name, value, caller)` returns a checked value, or raises `TflspError`.

    `form` is how the command line takes it: as a switch, as one text, as a text that may repeat,
    or as a number. `files_read` gives the files that a command reads for a checked value.
    """

    read: Callable[[str, object, Caller], object]
    default: object = None
    form: Literal["switch", "text", "repeated", "integer", "number"] = "text"
    metavar: str | None = None
    files_read: Callable[[Any], Iterable[Path]] = lambda value: ()


def _several(name: str, value: object, read: Callable[[str, object], object]) -> tuple[object, ...]:
    values = value if isinstance(value, list | tuple) else None
    if values is None:
        is_one = isinstance(value, str | os.PathLike) or not hasattr(value, "__iter__")
        values = [value] if is_one else arguments.items(name, value, "a path or a list of paths")
    return tuple(read(name, item) for item in values)


def _named_files(value: object) -> list[Path]:
    """Return the paths in a value of one or several paths or models."""
    values = value if isinstance(value, tuple) else (value,)
    return [Path(each) for each in values if isinstance(each, str | Path)]


def _input_files(values: Mapping[str, object]) -> list[Path]:
    archives = values.archives if isinstance(values, InputValues) else ()
    return [*archives, *(value for value in values.values() if isinstance(value, Path))]


def _count(name: str, value: object, _: Caller) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise arguments.wrong_type(name, "a whole number", value)
    if int(value) < 0:
        raise TflspError(f"{name} must be 0 or more, not {value}")
    return int(value)


def _tolerance(name: str, value: object, _: Caller) -> float:
    if isinstance(value, bool) or not isinstance(value, float | Real):
        raise arguments.wrong_type(name, "a number", value)
    if not float(value) >= 0:
        raise TflspError(f"{name} must be 0 or more, not {value}")
    return float(value)


FLAG = OptionType(lambda name, value, _: arguments.flag(name, value), False, "switch")
TEXT = OptionType(lambda name, value, _: arguments.string(name, value))
TEXTS = OptionType(lambda name, value, _: tuple(arguments.strings(name, value)), (), "repeated")
NAMES = OptionType(lambda name, value, _: tuple(arguments.names(name, value)), (), metavar="A,B")
COUNT = OptionType(_count, form="integer", metavar="N")
TOLERANCE = OptionType(_tolerance, form="number")
# A path that the command writes to. It must not be a file that another option names.
OUTPUT = OptionType(lambda name, value, caller: caller.path(name, value), metavar="PATH")
PATH = OUTPUT._replace(files_read=_named_files)
PATHS = OptionType(
    lambda name, value, by: _several(name, value, by.path), (), "repeated", "PATH", _named_files
)
MODEL = PATH._replace(read=lambda name, value, caller: caller.model(name, value))
MODELS = PATHS._replace(read=lambda name, value, by: _several(name, value, by.model))
INPUT_VALUES = OptionType(
    lambda name, value, caller: caller.input_values(name, value),
    MappingProxyType({}),
    "repeated",
    "NAME=VALUE",
    _input_files,
)

MODEL_HELP = "a graph file, a SavedModel, a server's model folder or a training folder"
TAGS_HELP = "the meta graph to take, such as serve,gpu (default: serve, else the first)"
INPUT_HELP = (
    "NAME=FILE (.npy, an image), NAME=JSON or FILE.npz; other inputs are synthetic."
    """ In a shell, quote JSON whole: 'words=["a","b"]'"""
)
COMPACT_HELP = "write graphs in the compact layout: an attr on a line, repeated values as lists"
COPY_LINKS_HELP = "copy files that the model links to from elsewhere, which could be private"
