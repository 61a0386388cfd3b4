"""`freeze`: a graph with constants in place of its variables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tflsp.commands.environment import Environment
from tflsp.commands.freeze.nodes import FreezeJob
from tflsp.commands.freeze.signature import freeze_signature, needs_signature
from tflsp.commands.freeze.values import RestoredModel
from tflsp.commands.option_types import (
    FLAG,
    MODEL,
    MODEL_HELP,
    NAMES,
    OUTPUT,
    PATH,
    TAGS_HELP,
    TEXT,
)
from tflsp.commands.request import Request, option
from tflsp.errors import TflspError
from tflsp.files.open import Source, open_model, require_undamaged
from tflsp.files.save import is_written_as_text, save_model
from tflsp.graph.model import Model
from tflsp.graph.reading import read_content
from tflsp.graph.references import source_name
from tflsp.support.option_names import option_name
from tflsp.support.wording import counted
from tflsp.syntax.schema import protos


@dataclass(frozen=True)
class FreezeResult:
    """The frozen graph, the names of its frozen `variables`, and the file that holds it, if any."""

    model: Model
    variables: Sequence[str]
    remarks: Sequence[str]
    path: Path | None
    status = 0

    @property
    def summary(self) -> str:
        nodes = counted(len(self.model.graphs[0].body.nodes), "node")
        written = f"; wrote {nodes} to {self.path}" if self.path else ""
        return f"froze {counted(len(self.variables), 'variable')}{written}"

    @property
    def notes(self) -> list[str]:
        return [*self.remarks, self.summary]

    def lines(self) -> Iterable[str]:
        return ()

    def to_json(self) -> dict[str, object]:
        return {"path": self.path and str(self.path), "variables": list(self.variables)}


@dataclass(frozen=True, kw_only=True)
class FreezeRequest(Request):
    """The options of `freeze`, under the flags of `freeze_graph`."""

    has_json = True

    graph: Source = option(MODEL, MODEL_HELP, "--input_graph", key="uri", required=True)
    out: str | None = option(
        OUTPUT, "the file to write; text if its name is like .pbtxt", "--output_graph"
    )
    outputs: tuple[str, ...] = option(
        NAMES, "the nodes to keep, with all that they need", "--output_node_names"
    )
    signature: str | None = option(
        TEXT, "freeze it to one flat graph, named by its keys", metavar="KEY"
    )
    checkpoint: str | None = option(
        PATH, "the checkpoint (default: the graph's own)", "--input_checkpoint"
    )
    saver: str | None = option(
        PATH, "a SaverDef file that says which of the graph's savers to follow", "--input_saver"
    )
    initializer_nodes: tuple[str, ...] = option(
        NAMES, "nodes to run after restoring, before freezing", "--initializer_nodes"
    )
    variable_names_allowlist: tuple[str, ...] = option(
        NAMES, "freeze only these", "--variable_names_allowlist", "--variable_names_whitelist"
    )
    variable_names_denylist: tuple[str, ...] = option(
        NAMES, "do not freeze these", "--variable_names_denylist", "--variable_names_blacklist"
    )
    clear_devices: bool = option(
        FLAG, "remove the nodes' devices, unless given as =false", "--clear_devices", default=True
    )
    tags: tuple[str, ...] = option(NAMES, TAGS_HELP, "--tags", "--saved_model_tags")

    def execute(self, environment: Environment) -> FreezeResult:
        opened = open_model(self.graph, self.tags, [self.checkpoint] if self.checkpoint else ())
        restored = RestoredModel(
            require_undamaged(opened.model),
            opened.graph,
            environment.settings(opened).checkpoints,
            _saver_filename_node(Path(self.saver)) if self.saver else None,
            self.initializer_nodes,
            environment.engine,
        )
        only, excluded = self.variable_names_allowlist, self.variable_names_denylist
        job = FreezeJob(restored, only, excluded, self.clear_devices)
        if self.signature or needs_signature(restored, self.outputs):
            model = freeze_signature(job, self.signature or None, self.outputs)
        else:
            model = job.freeze_nodes(self.outputs)
        if self.out:
            as_text = is_written_as_text(opened.model, self.out)
            save_model(model, self.out, as_text, source=opened)
        remarks = [*opened.notes, *restored.notes, *job.notes]
        return FreezeResult(model, job.frozen, remarks, Path(self.out) if self.out else None)


def _saver_filename_node(path: Path) -> str:
    """Return the file name node of the `SaverDef` in a text or binary file."""
    content = read_content(path)
    try:
        saver = text_format.Parse(content.decode("utf-8-sig"), protos.SaverDef())
    except (text_format.ParseError, UnicodeDecodeError):
        try:
            saver = protos.SaverDef.FromString(content)
        except DecodeError:
            saver = protos.SaverDef()
    if not saver.filename_tensor_name:
        raise TflspError(
            f"{path} is not a SaverDef; without {option_name('saver')}, the saver that fits the"
            " checkpoint best is used"
        )
    return source_name(saver.filename_tensor_name)
