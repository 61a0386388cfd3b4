"""What every command is made of: a `Request` with declared options, and its `Result`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from tflsp.commands.option_types import OUTPUT, Caller, OptionType
from tflsp.errors import TflspError
from tflsp.support.files import is_same_file, output_path
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.option_names import camel_case, option_name

if TYPE_CHECKING:
    from tflsp.commands.environment import Environment

_ABSENT: Any = object()


class Result(Protocol):
    """What a command found or did. It is data; the command line, API or server shows it."""

    @property
    def status(self) -> int:
        """The exit status: 0, or 1 if the command found a fault or a difference."""

    @property
    def notes(self) -> Sequence[str]:
        """Remarks for the user, which the command line prints on standard error."""

    def lines(self) -> Iterable[str]:
        """Return the result as text."""

    def to_json(self) -> object:
        """Return the result as JSON."""


@dataclass(frozen=True)
class PlainResult:
    """The result of a command that has only a few values and lines to show."""

    values: Mapping[str, object]
    text: Sequence[str] = ()
    notes: Sequence[str] = ()
    status: int = 0

    def lines(self) -> Iterable[str]:
        return self.text

    def to_json(self) -> dict[str, object]:
        return dict(self.values)


class Option(NamedTuple):
    """One field of a request. Its name is the Python keyword.

    `flags` are its names on the command line; one without dashes is a positional argument. With
    none, the flag is made of the name. `key` is its name in the server's command, and by default
    the name in camel case.
    """

    name: str
    type: OptionType
    help: str
    flags: tuple[str, ...]
    key: str
    metavar: str | None
    is_required: bool


def option(
    type: OptionType,
    help: str,
    *flags: str,
    key: str | None = None,
    metavar: str | None = None,
    required: bool = False,
    default: Any = _ABSENT,
) -> Any:
    """Declare a field of a request. See `Option`; the default is that of the type."""
    metadata = {"declared": (type, help, flags, key, metavar, required)}
    if required:
        return field(metadata=metadata)
    value = type.default if default is _ABSENT else default
    return field(default_factory=lambda: value, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Request:
    """A command's options. A subclass declares them with `option`, and implements `execute`.

    Its `__post_init__` raises `TflspError` for options that do not go together.
    """

    # Whether the command line offers `--format json`, and the last lines of its `--help`.
    has_json: ClassVar[bool] = False
    epilog: ClassVar[str | None] = None

    def execute(self, environment: Environment) -> Result:
        """Do the command's work. Raises `TflspError` for bad input."""
        raise NotImplementedError

    @classmethod
    def options(cls) -> list[Option]:
        """Return the declared options, in order."""
        options = []
        for each in fields(cls):
            type, help, flags, key, metavar, required = each.metadata["declared"]
            key = key or camel_case(each.name)
            options.append(Option(each.name, type, help, flags, key, metavar, required))
        return options

    @classmethod
    def of(cls, values: Mapping[str, object], caller: Caller) -> Self:
        """Return the request for a user's values, by field name. None is an absent value."""
        options = {each.name: each for each in cls.options()}
        for name in values.keys() - options.keys():
            raise TflspError(f"unknown option {quoted(name)}{did_you_mean(name, options)}")
        read = {}
        for name, each in options.items():
            if name in values and (values[name] is not None or each.is_required):
                read[name] = each.type.read(option_name(name), values[name], caller)
            if each.is_required and read.get(name) in (None, "", ()):
                raise TflspError(f"{option_name(name)} is needed")
        request = cls(**read)
        request._require_inputs_kept()
        return request

    def _require_inputs_kept(self) -> None:
        """Raise `TflspError` if an output would overwrite a file that the command reads.

        The first option is the model or checkpoint that the command works on. A result may replace
        that, so the writer in `files` decides which of its files are safe.
        """
        _, *options = self.options()
        for output in (each for each in options if each.type is OUTPUT):
            file = output_path(getattr(self, output.name) or "")
            for each in options if os.path.isfile(file) else ():
                read = each.type.files_read(getattr(self, each.name))
                if any(is_same_file(file, path) for path in read):
                    raise TflspError(
                        f"{option_name(output.name)} would overwrite {file}, which"
                        f" {option_name(each.name)} names; name another file"
                    )

    def require_with(self, needed: str, *names: str) -> None:
        """Raise `TflspError` if one of the named options is given without the option `needed`."""
        defaults = {each.name: each.type.default for each in self.options()}
        given = [name for name in names if getattr(self, name) != defaults[name]]
        if given and not getattr(self, needed):
            raise TflspError(f"{option_name(given[0])} is only for use with {option_name(needed)}")
