"""`rewrite-checkpoint`: plans a changed copy of a checkpoint, then writes its tensors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from tflsp.checkpoint.archives import (
    ARCHIVE_DTYPES,
    ArchiveReader,
    has_trailing_zero,
    parse_metadata,
    write_archive,
)
from tflsp.checkpoint.finding import SearchRule
from tflsp.checkpoint.key_names import METADATA_KEY, OBJECT_GRAPH_KEY
from tflsp.checkpoint.object_graph import parse_object_graph, split_key, with_keys
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.checkpoint.writer import object_graph_tensor, write_checkpoint
from tflsp.commands.checkpoint.fitting import Fitting
from tflsp.commands.checkpoint.plan import Plan
from tflsp.commands.environment import Environment
from tflsp.commands.option_types import FLAG, MODEL, OUTPUT, PATH, TEXT, TEXTS, Caller, OptionType
from tflsp.commands.request import Request, option
from tflsp.engine.client import Engine
from tflsp.engine.protocol import Array, SavedTensor
from tflsp.errors import TflspError
from tflsp.files.checkpoint_output import checkpoint_destination, placing_checkpoint
from tflsp.files.open import Source, open_model, require_undamaged
from tflsp.files.save import require_free
from tflsp.graph.tensors import dtype_name
from tflsp.graph.values import cast_numbers
from tflsp.support import arguments
from tflsp.support.names import quoted
from tflsp.support.option_names import option_name
from tflsp.support.progress import Progress
from tflsp.support.wording import counted, counted_names
from tflsp.variables.key_pairing import Checkpoint

Reader = CheckpointReader | ArchiveReader


@dataclass(frozen=True)
class RewriteResult:
    """The copy's `path` and `keys`, a line for each decision, and whether it was written."""

    path: Path
    keys: tuple[str, ...]
    decisions: tuple[str, ...]
    written: bool
    status = 0

    @property
    def notes(self) -> list[str]:
        verb = "wrote" if self.written else "would write"
        return [f"{verb} {counted(len(self.keys), 'tensor')} to {self.path}"]

    def lines(self) -> Sequence[str]:
        return self.decisions

    def to_json(self) -> dict[str, object]:
        return {**asdict(self), "path": str(self.path)}

    def __str__(self) -> str:
        return "\n".join((*self.decisions, *self.notes))


def _rename_rules(name: str, value: object, _: Caller) -> tuple[tuple[str, str], ...]:
    """Return each pattern with its replacement, from a mapping or from `REGEX=NEW` texts."""
    if isinstance(value, Mapping):
        return tuple((arguments.string(name, k), arguments.string(name, value[k])) for k in value)
    rules = []
    for text in arguments.strings(name, value):
        # A lookahead has an equals sign too.
        pattern, _sign, replacement = text.rpartition("=")
        if not pattern:
            raise TflspError(f"{name} takes REGEX=NEW, not {quoted(text)}")
        rules.append((pattern, replacement))
    return tuple(rules)


@dataclass(frozen=True, kw_only=True)
class RewriteRequest(Request):
    """The options of `rewrite-checkpoint`. The changes apply in this order."""

    has_json = True

    source: str = option(PATH, "a checkpoint, .npz or .safetensors file", "IN", required=True)
    out: str = option(OUTPUT, "a new prefix, .npz or .safetensors file", "OUT", required=True)
    drop: tuple[str, ...] = option(TEXTS, "leave out the tensors that match", metavar="REGEX")
    drop_optimizer: bool = option(FLAG, "leave out optimizer state")
    rename: tuple[tuple[str, str], ...] = option(
        OptionType(_rename_rules, (), "repeated", "REGEX=NEW"),
        r"replace matches in each key; NEW may use \1",
    )
    cast: str | None = option(TEXT, "convert the floating-point tensors", metavar="DTYPE")
    fit: Source | None = option(MODEL, "make the checkpoint that GRAPH restores", metavar="GRAPH")
    dry_run: bool = option(FLAG, "report, and write nothing")

    def execute(self, environment: Environment) -> RewriteResult:
        engine = environment.engine
        fitted = None if self.fit is None else open_model(self.fit)
        reader = _open(self.source, engine)
        inputs = [reader.path] if isinstance(reader, ArchiveReader) else reader.files.paths
        target = checkpoint_destination(self.out, inputs)
        plan = self._plan(reader)
        fitting = None
        if fitted is not None:
            if target.suffix in ARCHIVE_DTYPES:
                require_free(target, fitted)
            found = []
            if isinstance(reader, CheckpointReader):
                found.append(Checkpoint(SearchRule.SETTING, reader.files.path, reader))
            fitting = Fitting(plan, require_undamaged(fitted.model), found, engine)
        _fit_to_format(reader, plan, target.suffix)
        keys = plan.entries.keys() - ({METADATA_KEY} if target.suffix == ".safetensors" else set())
        if not keys:
            raise TflspError("no tensor would be left to write")
        computed = _new_object_graph(reader, plan)
        if not self.dry_run:
            if fitting is not None:
                computed |= fitting.initial_values(lambda k: next(_values(reader, plan, [k], {})))
            with (
                environment.task("Writing a checkpoint") as progress,
                placing_checkpoint(target, plan.decisions) as path,
            ):
                _write(reader, plan, computed, path, engine, progress)
        return RewriteResult(target, tuple(sorted(keys)), tuple(plan.decisions), not self.dry_run)

    def _plan(self, reader: Reader) -> Plan:
        object_graph = None
        if OBJECT_GRAPH_KEY in reader.tensors:
            object_graph = parse_object_graph(next(reader.values([OBJECT_GRAPH_KEY])).tolist())
        plan = Plan(reader.tensors, object_graph)
        plan.drop_matching(self.drop)
        if self.drop_optimizer:
            plan.drop_optimizer()
        plan.rename_matching(self.rename)
        if self.cast is not None:
            plan.cast_floats(self.cast)
        return plan


def _open(source: str, engine: Engine) -> Reader:
    if Path(source).suffix in ARCHIVE_DTYPES:
        return ArchiveReader(Path(source))
    reader = CheckpointReader(source, engine)
    if problem := reader.data_problem():
        raise TflspError(problem)
    return reader


def _fit_to_format(reader: Reader, plan: Plan, suffix: str) -> None:
    """Raise if the format cannot hold a tensor of the plan. Only the object graph is left out."""
    is_from_safetensors = isinstance(reader, ArchiveReader) and reader.path.suffix == ".safetensors"
    if suffix == ".safetensors" and OBJECT_GRAPH_KEY in plan.entries:
        plan.drop(OBJECT_GRAPH_KEY, ".safetensors cannot hold strings")
    if suffix != ".safetensors" and is_from_safetensors and METADATA_KEY in plan.entries:
        plan.decisions.append(f"keep the metadata as the string {quoted(METADATA_KEY)}")
    if suffix not in ARCHIVE_DTYPES:
        return
    problems = {key: why for key in plan.entries if (why := _why_unfit(reader, plan, key, suffix))}
    if not problems:
        return
    first, why = next(iter(problems.items()))
    if all(dtype_name(plan.entries[key].type.dtype) == "bfloat16" for key in problems):
        advice = f"convert with {option_name('cast')} float32"
    else:
        advice = f"write a checkpoint instead, or leave them out with {option_name('drop')}"
    raise TflspError(
        f"{suffix} cannot hold {counted_names(list(problems), 'tensor')}, as {quoted(first)} {why};"
        f" {advice}"
    )


def _why_unfit(reader: Reader, plan: Plan, key: str, suffix: str) -> str | None:
    """Return why an archive cannot hold a tensor; None if it can."""
    source, tensor = plan.entries[key]
    dtype = dtype_name(tensor.dtype)
    if suffix == ".safetensors" and key == METADATA_KEY:
        is_metadata = source and dtype == "string" and parse_metadata(*reader.values([source]))
        return None if is_metadata else "is the key of the file's metadata"
    if dtype not in ARCHIVE_DTYPES[suffix]:
        return f"is {dtype}"
    is_stored_text = dtype == "string" and key != OBJECT_GRAPH_KEY
    if source and is_stored_text and has_trailing_zero(*reader.values([source])):
        return "has a string that ends in a zero byte"
    return None


def _new_object_graph(reader: Reader, plan: Plan) -> dict[str, Array]:
    """Return the result's object graph under its key; nothing if it has none."""
    if plan.object_graph is None:
        return {}
    new_keys = {entry.source or key: key for key, entry in plan.entries.items()}
    for old, new in new_keys.items():
        if (ending := split_key(old)[1]) != split_key(new)[1]:
            raise TflspError(
                f"TensorFlow restores {quoted(new)} only if it ends in {quoted(ending)}; for a"
                f" checkpoint of plain names, add {option_name('drop')} {OBJECT_GRAPH_KEY}"
            )
    object_graph, unmoved = with_keys(plan.object_graph, reader.tensors, new_keys)
    if unmoved:
        plan.decisions.append(
            f"keep the object path of {counted_names(unmoved, 'key')}: only an object as a whole"
            " can get another name, so tf.train.Checkpoint restores these where it did"
        )
    return {OBJECT_GRAPH_KEY: object_graph_tensor(object_graph)}


def _values(
    reader: Reader, plan: Plan, keys: Sequence[str], computed: dict[str, Array]
) -> Iterator[Array]:
    """Yield the result's tensor for each key."""
    stored = reader.values(plan.entries[key].source or key for key in keys if key not in computed)
    for key in keys:
        if key in computed:
            yield computed[key]
            continue
        value, (source, tensor) = next(stored), plan.entries[key]
        if reader.tensors[source or key].dtype != tensor.dtype:
            value = _cast(key, value, dtype_name(tensor.dtype))
        yield value


def _cast(key: str, value: Array, dtype: str) -> Array:
    result = cast_numbers(value, dtype)
    if result is None:
        raise TflspError(f"{quoted(key)} has values that are too large for {dtype}")
    return result


def _write(
    reader: Reader,
    plan: Plan,
    computed: dict[str, Array],
    target: Path,
    engine: Engine,
    progress: Progress,
) -> None:
    types = {key: entry.type for key, entry in plan.entries.items()}
    if target.suffix in ARCHIVE_DTYPES:
        write_archive(target, types, lambda keys: _values(reader, plan, keys, computed))
        return
    source = reader if isinstance(reader, CheckpointReader) else None
    # The worker copies the tensors that do not change, so their values never come here.
    copied = {
        key: old_key
        for key, (old_key, tensor) in plan.entries.items()
        if source and old_key and key not in computed and source.tensors[old_key] == tensor
    }
    values = _values(reader, plan, [key for key in types if key not in copied], computed)

    def tensors() -> Iterator[SavedTensor]:
        for done, (key, tensor) in enumerate(types.items()):
            progress("writing", done, len(types))
            yield SavedTensor(key, copied[key] if key in copied else next(values), tensor.dtype)

    write_checkpoint(target, tensors(), source, engine)
