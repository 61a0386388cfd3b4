"""Commands that inspect a model: diff, view, checkpoint, text, and finding a node."""

import asyncio
from dataclasses import replace
from pathlib import Path

from lsprotocol import types

from tflsp.commands.checkpoint.listing import CheckpointRequest
from tflsp.commands.diff.command import DiffRequest
from tflsp.commands.view.command import ViewRequest
from tflsp.compare.changes import Change
from tflsp.errors import TflspError
from tflsp.files.abridged.graph_file import abridged_model
from tflsp.files.open import choose_graph, open_model
from tflsp.graph.model import Model
from tflsp.graph.places import Place, name_of, span_of
from tflsp.lsp.command_call import LONGEST_TEXT, CommandCall
from tflsp.lsp.positions import Positions
from tflsp.lsp.uris import path_of, require_path
from tflsp.support.files import is_same_file
from tflsp.syntax.printer import print_message

_MOST_CHANGES = 10_000
_FILE_START = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 0}}


async def diff(call: CommandCall) -> object:
    """`tflsp.diff`: return the changes from another file or a revision, with their ranges."""
    uri, other = call.required("uri", str), call.optional("other", str)
    request = await call.request(DiffRequest)
    if other and not _is_another(uri, other):
        request = replace(request, graph=await _older(call, uri, other))
    result = await asyncio.to_thread(request.execute, call.environment)
    old, new = result.old, result.new
    here = call.positions(uri, new) if isinstance(new, Model) else None
    there = call.positions(other or "", old) if isinstance(old, Model) else None

    def entry(change: Change) -> dict[str, object]:
        other_range = _range(old, change.old_place, there)
        if change.new_place is None and other_range and _is_another(uri, other):
            location = {"uri": other, "range": other_range}
        else:
            own_range = _range(new, change.new_place or change.near, here)
            location = {"uri": uri, "range": own_range or _FILE_START}
        places = {"isRemoval": change.is_removal, "location": location, "otherRange": other_range}
        return result.change_json(change) | places

    shown = await asyncio.to_thread(list, map(entry, result.changes[:_MOST_CHANGES]))
    return {
        "equal": result.equal,
        "changes": shown,
        "omitted": len(result.changes) - len(shown),
        "notes": result.notes,
        "suggestsModel": result.suggests_model,
        **({"cost": result.cost.to_json()} if result.cost else {}),
    }


async def _older(call: CommandCall, uri: str, other: str | None) -> Model | None:
    """Return the graph to compare with. A file's own URI stands for what is saved in it."""
    if other and _is_another(uri, other):
        return await call.model(other)
    if other:
        old = await call.model_on_disk(uri)
    elif (revision := call.optional("revision", str)) is not None:
        old = (await asyncio.to_thread(open_model, require_path(uri), revision=revision)).model
    else:
        return None
    # An editor shows the two texts side by side, so both are abridged or neither is.
    file = call.server.file_at(uri)
    return await asyncio.to_thread(abridged_model, old) if file and file.abridged else old


def _is_another(uri: str, other: str | None) -> bool:
    """Return whether `other` is given and is another file than `uri`."""
    path = path_of(uri)
    return other not in (None, "", uri) and not (path and is_same_file(path, path_of(other or "")))


def _range(model: Model | Path, place: Place | None, positions: Positions | None) -> object:
    span = None if place is None or isinstance(model, Path) else span_of(model, place)
    return None if span is None or positions is None else positions.range_json(span)


async def checkpoint(call: CommandCall) -> object:
    """`tflsp.checkpoint`: return the tensors of the graph's checkpoints."""
    request = await call.request(CheckpointRequest)
    return await asyncio.to_thread(lambda given: request.execute(given).to_json(), call.environment)


async def view(call: CommandCall) -> object:
    """`tflsp.view`: return the graph view's model, or write its page to `out`."""
    request = await call.request(ViewRequest, "folder")
    uri, other = call.required("uri", str), call.optional("against", str)
    if other or (request.revision is not None and not request.model):
        request = replace(request, against=await _older(call, uri, other), revision=None)
    return (await asyncio.to_thread(request.execute, call.environment)).to_json()


async def text(call: CommandCall) -> object:
    """`tflsp.text`: return a file or a revision of it as text, even if it is binary."""
    uri = call.required("uri", str)
    saved = uri if call.flag("saved") else None
    model = await _older(call, uri, saved) or await call.model(uri)
    if model.document is None:
        content = await asyncio.to_thread(print_message, model.binary)
    else:
        content = model.document.buffer.text()
    if len(content) > LONGEST_TEXT:
        raise TflspError(f"{model.label} is too large to show as text; use `tflsp convert`")
    return {"text": content}


async def node_at(call: CommandCall) -> object:
    """`tflsp.nodeAt`: return the node at a position."""
    file = call.server.file_at(call.required("uri", str))
    position = call.required("position", dict)
    line, character = position.get("line"), position.get("character")
    if file is None or not isinstance(line, int) or not isinstance(character, int):
        return None
    node = file.document.node_at(
        file.positions.offset(types.Position(max(line, 0), max(character, 0)))
    )
    return node and {"node": node.name, "function": file.model.owner_of(node)[1].name}


async def locate(call: CommandCall) -> object:
    """`tflsp.locate`: return the location of a node's name."""
    uri, function = call.required("uri", str), call.optional("function", str)
    model = await call.model(uri)
    graph = choose_graph(model, call.names("tags"))
    body = graph.functions.get(function) if function else graph.body
    node = body and body.by_name.get(call.required("node", str))
    found = node and _range(model, name_of(node), call.positions(uri, model))
    return {"uri": uri, "range": found} if found else None
