"""Every command. To add one, give it a line here."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tflsp.commands.request import Request


class Command(NamedTuple):
    """A command's name and summary, and its request class as `module:Class` in this package.

    The class is imported only when needed, so that each command starts quickly. TensorFlow is the
    slowest to load, so the command line starts the worker before that import. `starts_worker` says
    when: always, never, or only if the flag that it names is given.
    """

    name: str
    summary: str
    request_class: str
    starts_worker: bool | str = True

    @property
    def request_type(self) -> type["Request"]:
        found: type[Request] = resolve_name(f"tflsp.commands.{self.request_class}")
        return found


_COMMANDS = [
    Command("check", "report every fault in graphs and configs", "check.command:CheckRequest"),
    Command(
        "summarize",
        "list a model's signatures, layers, inputs, outputs and variables",
        "summarize.command:SummarizeRequest",
    ),
    Command(
        "diff", "compare two graphs, models or checkpoints", "diff.command:DiffRequest", "--model"
    ),
    Command(
        "run",
        "run a model, and find its first NaN or where it diverges from another",
        "run.command:RunRequest",
    ),
    Command(
        "transform",
        "rewrite a graph with transforms",
        "transform.command:TransformRequest",
        "--verify",
    ),
    Command(
        "freeze",
        "turn a graph's variables into constants from a checkpoint",
        "freeze.command:FreezeRequest",
    ),
    Command(
        "export", "make a SavedModel of a frozen graph or a training graph", "export:ExportRequest"
    ),
    Command("convert", "convert between text and binary", "convert:ConvertRequest", False),
    Command("format", "lay out text files", "format:FormatRequest", False),
    Command(
        "checkpoint",
        "list or print a checkpoint's tensors",
        "checkpoint.listing:CheckpointRequest",
        False,
    ),
    Command(
        "rewrite-checkpoint",
        "write a changed copy of a checkpoint",
        "checkpoint.rewrite:RewriteRequest",
    ),
    Command("view", "draw a model, a diff or a run as an HTML page", "view.command:ViewRequest"),
]
COMMANDS = {command.name: command for command in _COMMANDS}
