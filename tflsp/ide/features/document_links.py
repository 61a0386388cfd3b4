"""Links and hover text for the comments that name a graph's checkpoint."""

from dataclasses import dataclass
from pathlib import Path

from tflsp.analysis.snapshot import Snapshot
from tflsp.analysis.variable_keys import describe_checkpoints
from tflsp.checkpoint.finding import directives
from tflsp.ide.markup import Markup
from tflsp.text.edits import Span


@dataclass(frozen=True)
class DocumentLink:
    """A `# tflsp: checkpoint=` path, with the `target` file to open or else the `problem`."""

    span: Span
    prefix: Path | None
    target: Path | None
    problem: str | None


def checkpoint_links(snapshot: Snapshot) -> list[DocumentLink]:
    """Return a link for each comment that names a checkpoint."""
    model, links = snapshot.model, []
    for directive in directives(model) if model.graphs else ():
        files, problem, _ = directive.look_up(model)
        prefix, target = (files.path, next(iter(files.paths), None)) if files else (None, None)
        links.append(DocumentLink(directive.span, prefix, target, problem))
    return links


def describe_link(out: Markup, snapshot: Snapshot, link: DocumentLink) -> None:
    """Write the hover text of a checkpoint link."""
    found = next((c for c in snapshot.checkpoints.found if c.path == link.prefix), None)
    if link.prefix is None:
        out.fact("No checkpoint", out.code(link.problem))
        return
    out.fact("Checkpoint", out.code(link.prefix))
    if found is None:
        if taken := describe_checkpoints(snapshot):
            out.fact("In use instead", out.code(taken))
    elif found.tensors is None:
        out.paragraph(out.code(found.problem))
    else:
        out.paragraph(f"Tensors: {len(found.tensors):,}. It is {found.rule.value}.")
