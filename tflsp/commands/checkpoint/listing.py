"""`checkpoint`: the tensors of a checkpoint, with their values or statistics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tflsp.checkpoint.paths import look_up
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.commands.checkpoint.plan import regular_expression
from tflsp.commands.environment import Environment
from tflsp.commands.option_types import FLAG, MODEL, PATH, TEXT, TEXTS
from tflsp.commands.request import Request, option
from tflsp.errors import TflspError
from tflsp.files.open import Source, open_model
from tflsp.graph.statistics import Statistics
from tflsp.graph.tensors import dtype_name, element_count, format_shape, has_values
from tflsp.graph.value_text import json_values
from tflsp.support.booleans import boolean
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import counted, counted_names


@dataclass(frozen=True)
class TensorListing:
    """The listed tensors: each key with its checkpoint's reader, and its statistics if asked for.

    Values are read only as they are shown, so one tensor is in memory at a time.
    """

    readers: Mapping[str, CheckpointReader]
    statistics: Mapping[str, Statistics]
    shows_values: bool
    print_options: Mapping[str, Any]
    notes: Sequence[str]
    status = 0

    def lines(self) -> Iterator[str]:
        for key, reader in self.readers.items():
            tensor = reader.tensors[key]
            line = f"{key} {format_shape(tensor.shape)} {dtype_name(tensor.dtype)}"
            if variable := reader.variable_names.get(key):
                line += f" ({variable})"
            yield f"{line} {self.statistics.get(key, '')}".rstrip(" ")
            if self.shows_values:
                yield from self._printed(key, reader).splitlines()

    def to_json(self) -> list[dict[str, object]]:
        listing = []
        for key, reader in self.readers.items():
            tensor, variable = reader.tensors[key], reader.variable_names.get(key)
            entry = {"name": key, **tensor.to_json(), "variable": variable}
            if key in self.statistics:
                entry |= self.statistics[key].to_json()
            if self.shows_values:
                values = reader.get_tensor(key).tolist() if has_values(tensor.dtype) else None
                entry["values"] = None if values is None else json_values(values)
            listing.append(entry)
        return listing

    def _printed(self, key: str, reader: CheckpointReader) -> str:
        import numpy

        if not has_values(reader.tensors[key].dtype):
            return "(only TensorFlow can decode these values)"
        with numpy.printoptions(**self.print_options):
            return str(reader.get_tensor(key))


@dataclass(frozen=True, kw_only=True)
class CheckpointRequest(Request):
    """The options of `checkpoint`, which include those of `inspect_checkpoint`."""

    has_json = True

    path: str | None = option(
        PATH,
        "a checkpoint's prefix or any of its files, a state file, or a folder",
        "PATH",
        "--file_name",
    )
    graph: Source | None = option(MODEL, "list this graph's checkpoints instead", key="uri")
    tensor_name: str | None = option(
        TEXT, "print this tensor's values", "--tensor_name", metavar="NAME"
    )
    all_tensors: bool = option(FLAG, "print every tensor's values", "--all_tensors")
    all_tensor_names: bool = option(
        FLAG, "list every tensor, even if one is named", "--all_tensor_names"
    )
    count_exclude_pattern: str | None = option(
        TEXT, "leave these out of the count of values", "--count_exclude_pattern", metavar="REGEX"
    )
    printoptions: tuple[str, ...] = option(
        TEXTS, "for numpy.set_printoptions, such as threshold=100000", metavar="KEY=VALUE"
    )
    stats: bool = option(FLAG, "add each tensor's min, max, mean and count of NaN and infinity")

    def __post_init__(self) -> None:
        if bool(self.path) == bool(self.graph):
            raise TflspError("name one checkpoint")

    def execute(self, environment: Environment) -> TensorListing:
        notes: list[str] = []
        readers = self._readers(environment, notes)
        # The first checkpoint that has a key wins.
        shown = {key: reader for reader in reversed(readers) for key in reader.tensors}
        shows_values = self.all_tensors
        if self.tensor_name and not (self.all_tensors or self.all_tensor_names):
            holder = next((r for r in readers if r.has_tensor(self.tensor_name)), readers[0])
            shown, shows_values = {holder.key_of(self.tensor_name): holder}, not self.stats
        statistics: dict[str, Statistics] = {}
        for reader in readers:
            if problem := reader.data_problem():
                if shows_values and reader.files.absent:
                    raise TflspError(problem)
                notes.append(f"warning: {problem}")
            notes.append(_total(reader, self.count_exclude_pattern))
            if self.stats:
                statistics |= _statistics(reader, (key for key in shown if shown[key] is reader))
        options = _print_options(self.printoptions)
        return TensorListing(dict(sorted(shown.items())), statistics, shows_values, options, notes)

    def _readers(self, environment: Environment, notes: list[str]) -> list[CheckpointReader]:
        if self.graph:
            return _readers_of_graph(environment, self.graph)
        lookup = look_up(self.path or "")
        files, dead_path = lookup.require(), lookup.dead_path
        if dead_path is not None:
            notes.append(
                f"the state file names {quoted(dead_path)}, which is not there; using {files.path}"
            )
        return [CheckpointReader(files, environment.engine)]


def _readers_of_graph(environment: Environment, graph: Source) -> list[CheckpointReader]:
    snapshot = environment.snapshot(open_model(graph))
    found = snapshot.checkpoints.found
    if not found:
        raise TflspError(
            snapshot.problems[0]
            if snapshot.problems
            else f"no checkpoint was found for {snapshot.model.label}; name one with the"
            " `tflsp.checkpoint` setting, or a first line `# tflsp: checkpoint=PATH`"
        )
    if unreadable := [checkpoint for checkpoint in found if checkpoint.reader is None]:
        raise TflspError(unreadable[0].problem)
    return [checkpoint.reader for checkpoint in found if checkpoint.reader]


def _statistics(reader: CheckpointReader, keys: Iterable[str]) -> dict[str, Statistics]:
    found = reader.statistics(keys)
    reasons = {key: reason for key, reason in found.items() if isinstance(reason, str)}
    if reasons:
        raise TflspError(
            f"cannot read {counted_names(list(reasons), 'tensor')} of {reader.files.path}:"
            f" {next(iter(reasons.values()))}"
        )
    return {key: figures for key, figures in found.items() if isinstance(figures, Statistics)}


def _total(reader: CheckpointReader, excluding: str | None) -> str:
    """Return a line that says how many values and tensors a checkpoint has."""
    pattern = regular_expression("count_exclude_pattern", excluding) if excluding else None
    tensors = [t for key, t in reader.tensors.items() if not (pattern and pattern.search(key))]
    values = sum(element_count(tensor.shape) or 0 for tensor in tensors)
    return (
        f"{reader.files.path} (V{reader.files.version}): {counted(values, 'value')} in"
        f" {counted(len(tensors), 'tensor')}"
        + (f", without those that match {quoted(excluding)}" if excluding else "")
    )


def _print_options(pairs: Sequence[str]) -> dict[str, Any]:
    if not pairs:
        return {}
    import numpy

    defaults: dict[str, Any] = dict(numpy.get_printoptions())
    known = {key: type(value) for key, value in defaults.items() if value is not None}
    options: dict[str, Any] = {}
    for pair in pairs:
        key, _, text = pair.partition("=")
        if key not in known:
            raise TflspError(f"{quoted(key)} is not a print option{did_you_mean(key, known)}")
        try:
            options[key] = boolean(text) if known[key] is bool else known[key](text)
            with numpy.printoptions(**options):
                # NumPy looks at some options only when it prints.
                str(numpy.array([0.5]))
        except (ValueError, TypeError):
            raise TflspError(f"{quoted(text)} is not a value of the print option {key}") from None
    return options
