"""The command behind an editor's list of a model's signatures and layers."""

import asyncio
from collections.abc import Iterator

from tflsp.commands.summarize.command import SummarizeRequest
from tflsp.commands.summarize.formatting import columns
from tflsp.commands.summarize.layer_table import HEADINGS, NUMERIC_COLUMNS
from tflsp.commands.summarize.summary import Summary
from tflsp.graph.references import source_name
from tflsp.lsp.command_call import CommandCall
from tflsp.support.names import printable, shared_scopes
from tflsp.support.wording import byte_size, counted, magnitude

_NO_SIGNATURE = "This model has no signature, and so no layers. Its summary lists its functions."


async def layers(call: CommandCall) -> object:
    """`tflsp.layers`: return the signatures and layers of a summary, as texts with their nodes."""
    request = await call.request(SummarizeRequest)
    summary = await asyncio.to_thread(request.execute, call.environment)
    model_scope = _common_scope([layer.name for layer in summary.layers])
    rows = [(each.row()[0].removeprefix(model_scope), *each.row()[1:]) for each in summary.layers]
    has_only_functions = summary.saved_functions and not summary.signatures
    return {
        "signature": summary.signature,
        "signatures": [] if has_only_functions else list(_signatures(summary)),
        "layers": [
            {key: getattr(layer, key) for key in ("name", "depth", "nested", "node", "function")}
            | {"cells": dict(zip(HEADINGS, map(printable, row), strict=True))}
            for layer, row in zip(summary.layers, rows, strict=True)
        ],
        "table": list(columns([HEADINGS, *rows], NUMERIC_COLUMNS)),
        "total": _total(summary),
        "notes": [*summary.notes, *([_NO_SIGNATURE] if has_only_functions else [])],
    }


def _common_scope(names: list[str]) -> str:
    """Return the scopes, such as `net/`, that all names within a scope begin with."""
    shared = shared_scopes(name.split("/")[:-1] for name in names if "/" in name)
    return "".join(f"{scope}/" for scope in shared)


def _signatures(summary: Summary) -> Iterator[dict[str, object]]:
    """Yield each signature, the listed one first. Without any, the likely inputs and outputs."""
    for key in sorted(summary.signatures, key=lambda key: key != summary.signature):
        signature = summary.signatures[key]
        tensors = [
            _tensor(side, name, tensor.type, next(iter(tensor.components), ""))
            for side, by_key in (("input", signature.inputs), ("output", signature.outputs))
            for name, tensor in by_key.items()
        ]
        yield {"key": key, "label": printable(key), "tensors": tensors}
    if not summary.signatures:
        tensors = [
            _tensor(side, node.name, node.type, node.name)
            for side, nodes in (("input", summary.inputs), ("output", summary.outputs))
            for node in nodes
            if node.role is None
        ]
        yield {"key": None, "label": "Likely inputs and outputs", "tensors": tensors}


def _tensor(side: str, label: str, kind: object, tensor: str) -> dict[str, str]:
    return {
        "side": side,
        "label": printable(label),
        "type": str(kind or "?"),
        "node": source_name(tensor),
    }


def _total(summary: Summary) -> str:
    table = summary.layer_table
    parts = [
        counted(len(table.layers), "layer"),
        counted(sum(layer.parameters for layer in table.layers), "parameter"),
        f"{magnitude(table.flops)}{'+' * bool(table.uncounted)} FLOPs" if table.flops else "",
        byte_size(sum(layer.cost.weight_bytes for layer in table.layers)),
    ]
    return " · ".join(filter(None, parts))
