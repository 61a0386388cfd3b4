"""What a transform is, what it is given, and how it reports."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tflsp.analysis.analyzer import analyze
from tflsp.analysis.snapshot import Snapshot
from tflsp.edit.draft import Draft
from tflsp.edit.following import names_used_outside
from tflsp.engine.client import Engine
from tflsp.engine.registry import installed_ops
from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.model import Model
from tflsp.graph.ops import Ops
from tflsp.graph.references import parse_reference, source_name
from tflsp.support.names import nearest, quoted
from tflsp.support.wording import how_many
from tflsp.syntax.kind import Kind
from tflsp.transforms.arguments import Argument

_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Example:
    """A small valid graph, a node a line, that the call changes. The docs show the outcome.

    `files` are the names and texts of files in the current folder that the call reads.
    """

    call: str
    graph: str
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Transform:
    """`summary` is one line, and `details` Markdown for the docs.

    `run` changes `job.draft`, or raises `TflspError`. It is called once for each meta graph.
    Afterwards, whatever `loc:@`, collections and the like say of removed nodes is dropped.
    """

    name: str
    summary: str
    run: Callable[["Job"], None]
    example: Example
    arguments: tuple[Argument, ...] = ()
    details: str = ""
    needs_outputs: bool = False


@dataclass
class Report:
    """`notes` say why a match was skipped, or why there was none. Each entry is one line."""

    transform: str
    changes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Job:
    """One transform's work on one graph.

    `arguments` has every declared name: its value, a list if it is repeated, or None. A transform
    sets `keeps_shapes` if it cannot have caused a fault that only shape inference finds; the
    search for new errors then need not wait for TensorFlow.
    """

    draft: Draft
    arguments: Mapping[str, Any]
    engine: Engine
    report: Report
    given_inputs: Sequence[str] = ()
    given_outputs: Sequence[str] = ()
    keeps_shapes: bool = False

    @property
    def inputs(self) -> list[str]:
        """As the user spelled them, `name` or `name:1`. Each names a node of the top level."""
        return self._checked(self.given_inputs, "input")

    @property
    def outputs(self) -> list[str]:
        return self._checked(self.given_outputs, "output")

    def pinned_names(self) -> set[str]:
        """Top-level nodes that are used by name: inputs, outputs, signatures, savers and so on."""
        given = map(source_name, (*self.inputs, *self.outputs))
        return names_used_outside(self.draft, self.draft.body).union(given)

    def changed(self, line: str) -> None:
        self.report.changes.append(line)

    def note(self, line: str) -> None:
        self.report.notes.append(line)

    def ops(self) -> Ops:
        """The installed ops and the graph's functions. Quick once the cache is warm."""
        return ops_of(self.draft, self.engine)

    def snapshot(self, use_recorded: bool = True) -> Snapshot:
        """The draft as it is now, with inferred shapes; its graph is `.model.graphs[0]`."""
        model = Model(Kind.GRAPH_DEF, [self.draft.graph()])
        snapshot = analyze(model, engine=self.engine, use_recorded=use_recorded)
        for problem in snapshot.problems:
            self.note(problem)
        return snapshot

    def _checked(self, spellings: Sequence[str], role: str) -> list[str]:
        names = self.draft.body.indexed().by_name if spellings else {}
        for name in map(source_name, spellings):
            if name not in names:
                raise no_such_node(role, name, names)
        return list(spellings)


def ops_of(draft: Draft, engine: Engine) -> Ops:
    signatures = (body.function.signature for body in draft.library if body.function)
    return Ops(signatures, installed_ops(engine))


def require_output(body: Body, role: str, spelling: str, ops: Callable[[], Ops]) -> None:
    """Refuses `name:7` if the node is known to have fewer outputs. `name:0` stands for `name`."""
    reference = parse_reference(spelling)
    node = body.by_name.get(reference.node) if reference.port else None
    binding = None if node is None else ops().bind(node.op, node.attrs)
    if binding and binding.outputs is not None and reference.port >= len(binding.outputs):
        raise TflspError(
            f"{role} {quoted(spelling)} names no tensor: {quoted(reference.node)} has"
            f" {how_many(len(binding.outputs), 'output')}, and the first is numbered 0"
        )


def no_such_node(role: str, name: str, names: Collection[str]) -> TflspError:
    """It suggests names with a slip mended, and names that only add a scope before or after."""
    lower = name.lower()
    scoped = (known for known in names if f"/{lower}/" in f"/{known.lower()}/")
    ranked = sorted(scoped, key=lambda known: (not known.lower().endswith(lower), len(known)))
    matches = list(dict.fromkeys([*nearest(name, names), *ranked]))[:_NAMES_SHOWN]
    hint = f"did you mean {' or '.join(map(quoted, matches))}?"
    return TflspError(
        f"{role} {quoted(name)} names no node;"
        f" {hint if matches else '`tflsp summarize` lists the likely inputs and outputs'}"
    )
