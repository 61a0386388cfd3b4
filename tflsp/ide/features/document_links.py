"""The comment that names a graph's checkpoint."""

from dataclasses import dataclass
from pathlib import Path

from tflsp.analysis.snapshot import Snapshot
from tflsp.analysis.variable_keys import describe_checkpoints
from tflsp.checkpoint.finding import directives
from tflsp.checkpoint.paths import look_up
from tflsp.ide.page import Page
from tflsp.text.edits import Span


@dataclass(frozen=True)
class Link:
    """A checkpoint's `prefix` is no file, so the `target` is its index. Else see `problem`."""

    span: Span
    prefix: Path | None
    target: Path | None
    problem: str | None


def checkpoint_links(snapshot: Snapshot) -> list[Link]:
    model, links = snapshot.model, []
    for spelling, span in directives(model) if model.graphs else ():
        files, problem, _ = look_up(spelling, model.path.parent if model.path else Path())
        stamps = (*files.tables, *files.data) if files else ()
        target = files.path.parent / stamps[0].name if files and stamps else None
        links.append(Link(span, files.path if files else None, target, problem))
    return links


def describe_link(page: Page, snapshot: Snapshot, link: Link) -> None:
    found = next((c for c in snapshot.checkpoints.found if c.path == link.prefix), None)
    if link.prefix is None:
        page.fact("No checkpoint", page.code(link.problem))
        return
    page.fact("Checkpoint", page.code(link.prefix))
    if found is None:
        if taken := describe_checkpoints(snapshot):
            page.fact("In use instead", page.code(taken))
    elif found.tensors is None:
        page.paragraph(page.code(found.problem))
    else:
        page.paragraph(f"Tensors: {len(found.tensors):,}. It is {found.rule.value}.")
