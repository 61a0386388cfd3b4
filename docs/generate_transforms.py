"""Writes reference/transforms.md by running each transform's example.

Run `python -m docs.generate_transforms` after changing a transform.
"""

import difflib
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

from tflsp.commands.transform.edited_model import EditedModel, transform_model
from tflsp.graph.body import Body
from tflsp.graph.model import Model, model_from_text
from tflsp.graph.value_text import constant_text, value_text
from tflsp.saved_model.meta_graph import Signature, meta_graph_of
from tflsp.syntax.nodes import Attr, Node
from tflsp.transforms.arguments import Argument
from tflsp.transforms.catalog import TRANSFORMS
from tflsp.transforms.definition import Transform, TransformExample

PAGE = Path(__file__).parent / "reference" / "transforms.md"
_INTRODUCTION = """\
# Transforms

<!-- Made by `python -m docs.generate_transforms` from tflsp/transforms/passes. Do not edit. -->

`tflsp transform`, the editors and `tflsp.transform` take a list of calls, such as \
`remove_device remove_nodes(op=Identity, op=CheckNumerics)`. Spaces or line breaks separate \
calls, and commas separate arguments. No space is allowed before `(`, `)` or `,`, or around `=`. \
A value needs double quotes unless it has only letters, digits, `_`, `-`, `.` and `/`; inside \
quotes, write `\\"` and `\\\\`.

Every transform takes `ignore_errors=true`, which skips it if it fails. Some can be limited to \
certain nodes: `function` names a function, and `node_name`, which may repeat, a node of that \
function or of the top level. See also [what an edit updates](edits.md).

An argument is listed with its default. An example shows the nodes that change, as \
`name = Op(inputs, attrs)`.

## General transforms"""
# The introduction explains these arguments.
_LIMITS = ("node_name", "function")
_FOR_OLD_RUNTIMES = (
    "backport_concatv2 backport_tensor_array_v3 flatten_atrous_conv fuse_pad_and_conv"
    " fuse_resize_and_conv fuse_resize_pad_and_conv quantize_nodes freeze_requantization_ranges"
    " sparsify_gather"
).split()
_OLD_RUNTIMES_INTRODUCTION = """\
## Transforms for old TF1 runtimes

These are for early releases of TensorFlow 1 and for TensorFlow Mobile."""


def run_example(example: TransformExample) -> EditedModel:
    """Return the result of an example's call on its graph."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, text in example.files.items():
            Path(name).write_text(text, encoding="utf-8")
        model = model_from_text(example.graph)
        return transform_model(model, example.call, example.inputs, example.outputs)


def page() -> str:
    """Return the page's text."""
    by_name = {transform.name: transform for transform in TRANSFORMS}
    old = [by_name.pop(name) for name in _FOR_OLD_RUNTIMES]
    general = _reference(list(by_name.values()))
    parts = [_INTRODUCTION, *general, _OLD_RUNTIMES_INTRODUCTION, *_reference(old)]
    return "\n\n".join(parts) + "\n"


def _reference(transforms: list[Transform[Any]]) -> Iterator[str]:
    """Yield an index, then each transform's section. Shared details are printed once."""
    yield ", ".join(f"[`{each.name}`](#{each.name})" for each in transforms)
    for transform in transforms:
        details = transform.details
        first = next(other for other in transforms if other.details == details)
        if details and first is not transform:
            details = f"The limits of [`{first.name}`](#{first.name}) apply."
        yield _section(transform, details)


def _section(transform: Transform[Any], details: str) -> str:
    needs = "Needs `--outputs`." * transform.needs_outputs
    limits = " and ".join(f"`{a.name}`" for a in transform.arguments if a.name in _LIMITS)
    sentences = (transform.summary, needs, details, limits and f"Takes {limits}.")
    example = transform.example
    ends = {"inputs": example.inputs, "outputs": example.outputs}
    flags = "".join(f" --{flag}={','.join(names)}" for flag, names in ends.items() if names)
    lines = [f"# {example.call}{flags}", *_changes(run_example(example))]
    parts = [
        f"### {transform.name}",
        " ".join(filter(None, sentences)),
        "\n".join(_argument_line(a) for a in transform.arguments if a.name not in _LIMITS),
        *(f"With `{text.strip()}` in `{name}`:" for name, text in example.files.items()),
        "```diff\n" + "\n".join(lines) + "\n```",
    ]
    return "\n\n".join(filter(None, parts))


def _argument_line(argument: Argument) -> str:
    name = f"{argument.name}={argument.default}" if argument.default else argument.name
    remarks = ", ".join(["required"] * argument.required + ["may repeat"] * argument.repeated)
    return f"- `{name}`{remarks and f' ({remarks})'}: {argument.help}"


def _changes(result: EditedModel) -> list[str]:
    before, after = _lines(result.source), _lines(result.model)
    lines = [line for line in difflib.ndiff(before, after) if line.startswith(("-", "+"))]
    return [line[0] + line[2:] for line in sorted(lines, key=lambda line: line[0] == "+")]


def _lines(model: Model) -> list[str]:
    graph = model.graphs[0]
    lines = [f"tags {', '.join(graph.tags)}"] if graph.tags else []
    lines += [line for body in graph.bodies for line in _body_lines(body)]
    return lines + list(map(_signature_line, meta_graph_of(graph).signatures.values()))


def _signature_line(signature: Signature) -> str:
    inputs, outputs = (
        ", ".join(f"{key}={tensor.name}" for key, tensor in side.items())
        for side in (signature.inputs, signature.outputs)
    )
    return f"signature {signature.key}({inputs}) -> {outputs}"


def _body_lines(body: Body) -> list[str]:
    if body.function is None:
        return list(map(_node_line, body.nodes))
    results = ", ".join(body.function.ret[key] for key in sorted(body.function.ret))
    inside = [*map(_node_line, body.nodes), f"return {results}"]
    return [f"function {body.name}({', '.join(body.arguments)})", *(f"  {x}" for x in inside)]


def _node_line(node: Node) -> str:
    attrs = [f"{key}={_value(node.attrs[key])}" for key in sorted(node.attrs)]
    device = f" on {node.device}" * bool(node.device)
    return f"{node.name} = {node.op}({', '.join([*node.inputs, *attrs])}){device}"


def _value(attr: Attr) -> str:
    values = constant_text(attr) if attr.without_tensor_data.HasField("tensor") else None
    return values or value_text(attr.without_tensor_data)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
