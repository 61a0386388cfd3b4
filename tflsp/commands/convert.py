"""`convert`: writes a model as text or as binary."""

from dataclasses import dataclass

from tflsp.commands.environment import Environment
from tflsp.commands.option_types import (
    COMPACT_HELP,
    COPY_LINKS_HELP,
    FLAG,
    MODEL,
    MODEL_HELP,
    OUTPUT,
)
from tflsp.commands.request import PlainResult, Request, option
from tflsp.errors import TflspError
from tflsp.files.encoding import encoded, exact_text_of
from tflsp.files.open import Source, open_model
from tflsp.files.save import TEXT_NAME_SUFFIXES, destination, has_text_name, save_model
from tflsp.support.option_names import option_name
from tflsp.syntax.document import parse
from tflsp.syntax.formatting import format_edits
from tflsp.syntax.printer import print_message
from tflsp.text.edits import apply_edits


@dataclass(frozen=True, kw_only=True)
class ConvertRequest(Request):
    """The options of `convert`."""

    graph: Source = option(MODEL, MODEL_HELP, "IN", key="uri", required=True)
    out: str = option(
        OUTPUT,
        f"text if its name ends in {', '.join(TEXT_NAME_SUFFIXES)}, or is - for standard output;"
        " otherwise a binary file, or a SavedModel's new folder",
        "OUT",
        required=True,
    )
    force: bool = option(FLAG, "write text even if it cannot hold everything")
    copy_links: bool = option(FLAG, COPY_LINKS_HELP)
    compact: bool = option(FLAG, COMPACT_HELP)

    def execute(self, environment: Environment) -> PlainResult:
        opened = open_model(self.graph)
        model = opened.model
        target = destination(model, self.out, self.out == "-" or has_text_name(self.out))
        content = None
        if self.compact and not target.is_text:
            raise TflspError(
                f"{option_name('compact')} is a layout of text, but {self.out} would be binary;"
                " give it a name that ends in .pbtxt"
            )
        if target.is_text and (model.binary is not None or self.compact):
            may_lose = self.force and model.binary is not None
            text = print_message(model.binary) if may_lose else exact_text_of(model)
            if self.compact:
                text = apply_edits(text, format_edits(parse(text, model.kind), compact=True))
            content = encoded(text, model.has_bom)
        saved = save_model(
            model, self.out, target.is_text, copy_links=self.copy_links, content=content
        )
        notes = [opened.origin, *saved.notes] if opened.origin else saved.notes
        return PlainResult({"path": str(saved.file)}, notes=notes)
