"""The hover text of an op or an attr, from its definition and TensorFlow's documentation."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tflsp.engine.registry import op_docs
from tflsp.graph.attr_definitions import is_list
from tflsp.graph.tensors import TensorType, dtype_name
from tflsp.graph.value_text import value_text
from tflsp.ide.markup import Markup
from tflsp.support.wording import with_ellipsis
from tflsp.syntax.schema import Proto

_MOST_SHOWN = 30
_LONGEST_DESCRIPTION = 2000
_ARGUMENT = re.compile(r"^  (\w+):(.*(?:\n    .*|\n(?=\n    ))*)", re.MULTILINE)
# The wrappers start an argument's text with its Python type, which the signature says better.
_PYTHON_TYPE = re.compile(
    r"\s*(?:An?|The) (?:optional |mutable |list of (?:at least \d+ )?)*`.*?\.(?=\s|$)"
    r"(?:\s+(?:Defaults to|Must be one of|Must have the same).*?\.(?=\s|$))*",
    re.DOTALL,
)


class OpDoc(NamedTuple):
    """The parts of an op's documentation, in TensorFlow's own Markdown."""

    summary: str
    description: str
    arguments: dict[str, str]


def op_doc(op: str) -> OpDoc:
    return _read_doc(op_docs().get(op, ""))


@cache
def _read_doc(doc: str) -> OpDoc:
    prose, _, rest = doc.partition("\nArgs:\n")
    summary, _, description = prose.strip().partition("\n\n")
    if len(description) > _LONGEST_DESCRIPTION:
        description = description[:_LONGEST_DESCRIPTION].rpartition("\n\n")[0]
        if description.count("```") % 2:
            description = description.rpartition("```")[0]
    arguments = {}
    for name, text in _ARGUMENT.findall(rest.partition("\nReturns:\n")[0]):
        python_type = _PYTHON_TYPE.match(text)
        arguments[name] = " ".join(text[python_type.end() if python_type else 0 :].split())
    return OpDoc(" ".join(summary.split()), description.strip(), arguments)


def summary_of(out: Markup, op_def: Proto) -> str:
    """Return an op's summary. That of a custom op or a function is user text, so is escaped."""
    return out.code(op_def.summary) if op_def.summary else op_doc(op_def.name).summary


def signature_of(op_def: Proto) -> str:
    """Return an op's signature, such as `MatMul(a: T, b: T) -> product: T`."""
    inputs, outputs = (
        with_ellipsis([_argument_text(argument) for argument in side[:_MOST_SHOWN]], len(side))
        for side in (op_def.input_arg, op_def.output_arg)
    )
    return f"{op_def.name}({inputs}) -> {outputs}" if outputs else f"{op_def.name}({inputs})"


def describe_op(out: Markup, op_def: Proto, outputs: Sequence[TensorType] = ()) -> None:
    """Write an op's signature, attrs and documentation, and the `outputs` of the hovered node."""
    out.fence([signature_of(op_def)])
    out.paragraph(summary_of(out, op_def))
    if outputs:
        out.fact("Outputs here", out.codes(outputs[:_MOST_SHOWN], len(outputs)))
    if op_def.HasField("deprecation"):
        deprecation = op_def.deprecation
        advice = out.code(deprecation.explanation)
        out.fact("Removed", f"at producer version {deprecation.version}: {advice}")
    attrs = [
        f"{out.code(f'{attr.name}: {attr.type}')}, {', '.join(_attr_rules(out, attr))}"
        for attr in op_def.attr[:_MOST_SHOWN]
    ]
    out.bullets("Attrs", attrs, len(op_def.attr))
    if description := op_doc(op_def.name).description:
        out.rule()
        out.paragraph(description)


def describe_attr(out: Markup, op_def: Proto, attr: Proto) -> None:
    """Write an attr's type, documentation, default and allowed values."""
    out.paragraph(f"{out.bold(out.code(f'{attr.name}: {attr.type}'))} of {out.code(op_def.name)}")
    out.paragraph(op_doc(op_def.name).arguments.get(attr.name, ""))
    for rule in _attr_rules(out, attr):
        out.paragraph(rule[0].upper() + rule[1:])
    governed = [
        argument.name
        for argument in (*op_def.input_arg, *op_def.output_arg)
        if attr.name in (argument.type_attr, argument.type_list_attr, argument.number_attr)
    ]
    if governed:
        what = "length" if attr.type == "int" else "dtype"
        out.paragraph(f"Sets the {what} of {out.codes(governed[:_MOST_SHOWN], len(governed))}")


def _attr_rules(out: Markup, attr: Proto) -> list[str]:
    has_default = attr.HasField("default_value")
    rules = [f"default {out.code(value_text(attr.default_value))}" if has_default else "required"]
    allowed = attr.allowed_values.list
    choices = [*map(dtype_name, allowed.type), *(s.decode(errors="replace") for s in allowed.s)]
    if choices:
        rules.append(f"one of {out.codes(choices[:_MOST_SHOWN], len(choices))}")
    if attr.has_minimum and (attr.minimum or attr.type == "int"):
        rules.append(f"at least {attr.minimum}{' long' if is_list(attr) else ''}")
    return rules


def _argument_text(argument: Proto) -> str:
    dtype = argument.type_attr or argument.type_list_attr or dtype_name(argument.type)
    if argument.is_ref:
        dtype = f"ref {dtype}"
    count = f"{argument.number_attr} * " if argument.number_attr else ""
    return f"{argument.name}: {count}{dtype}"
