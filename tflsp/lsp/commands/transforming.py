"""Commands that transform a graph."""

import asyncio
from pathlib import Path

from tflsp.commands.transform.command import TransformRequest
from tflsp.commands.transform.edited_model import EditedModel
from tflsp.errors import TflspError
from tflsp.lsp.command_call import CommandCall
from tflsp.lsp.open_file import OpenFile
from tflsp.lsp.requests import text_changed_error
from tflsp.support.files import explaining_failure
from tflsp.support.wording import first_lines
from tflsp.text.edits import joined_edits
from tflsp.transforms.catalog import TRANSFORMS

_LONGEST_PREVIEW = 20_000_000
_MOST_LINES = 1000
# Neovim takes far longer for many small edits than for a few large ones.
_MOST_EDITS = 200


async def transform(call: CommandCall) -> object:
    """`tflsp.transform`: run transforms, then edit the document, write `out` or preview."""
    request = await call.request(TransformRequest, "version")
    uri = call.required("uri", str)
    file = call.server.file_at(uri)
    if file is None and not request.out and not request.dry_run:
        raise TflspError(f"{uri} is not open; open it, or name a file to write with `out`")
    if file is not None and call.optional("version", int) not in (None, file.version):
        raise text_changed_error()
    if request.out and not request.dry_run:
        with explaining_failure(Path(request.out)):
            Path(request.out).parent.mkdir(parents=True, exist_ok=True)
    await call.show_progress("Transforming")
    result = await asyncio.to_thread(request.execute, call.environment)
    edited = result.accepted(_MOST_LINES)
    if result.saved is not None:
        edited.reports[-1].notes += result.saved.notes
    reply = _outcome(edited) | {"applied": result.saved is not None}
    if request.dry_run:
        reply |= await asyncio.to_thread(_preview, edited)
    elif file and not request.out and await asyncio.to_thread(lambda: bool(edited.edits)):
        await _apply(call, file, edited)
        reply["applied"] = True
    return reply


async def _apply(call: CommandCall, file: OpenFile, result: EditedModel) -> None:
    server = call.server
    document = result.source.document
    assert document is not None
    edits = await asyncio.to_thread(joined_edits, result.edits, document.buffer.slice, _MOST_EDITS)
    edit = await asyncio.to_thread(server.workspace_edit, file, edits)
    if file.model.document is not document or server.files.get(file.uri) is not file:
        raise text_changed_error()
    await server.apply_edit(edit, ", ".join(report.transform for report in result.reports))


def _outcome(result: EditedModel) -> dict[str, object]:
    reports = [
        {"transform": r.transform, "changes": _bounded(r.changes), "notes": _bounded(r.notes)}
        for r in result.reports
    ]
    errors = _bounded(result.new_errors)
    return {"changed": result.changed, "applied": False, "reports": reports, "newErrors": errors}


def _bounded(lines: list[str]) -> list[str]:
    return first_lines(lines, _MOST_LINES)


def _preview(result: EditedModel) -> dict[str, object]:
    diff, text = result.diff(), result.text()
    if len(diff) > _LONGEST_PREVIEW:
        diff = diff[:_LONGEST_PREVIEW] + "\n[the rest is too long to show]\n"
    return {"diff": diff, "text": text} if len(text) < _LONGEST_PREVIEW else {"diff": diff}


async def catalog(call: CommandCall) -> object:
    """`tflsp.transforms`: return every transform with its arguments."""
    return [
        {
            "name": entry.name,
            "summary": entry.summary,
            "needsOutputs": entry.needs_outputs,
            "arguments": [
                {
                    key: getattr(argument, key)
                    for key in ("name", "help", "required", "repeated", "default")
                }
                for argument in entry.arguments
            ],
        }
        for entry in TRANSFORMS
    ]
