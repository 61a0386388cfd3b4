"""Builds the violations that Triton's rules report."""

from collections.abc import Collection

from tflsp.dialects.dialect import Violation
from tflsp.dialects.triton.block import ConfigBlock
from tflsp.dialects.triton.codes import CONFIG_CODE
from tflsp.support.names import nearest, quoted
from tflsp.support.severity import Severity
from tflsp.support.wording import listed_names
from tflsp.text.edits import Fix, Span

_MOST_CHOICES = 8


def error(message: str, span: Span, *fixes: Fix) -> Violation:
    return Violation(CONFIG_CODE, "error", message, span, fixes)


def warning(message: str, span: Span, *fixes: Fix) -> Violation:
    return Violation(CONFIG_CODE, "warning", message, span, fixes)


def unknown_name(
    message: str,
    block: ConfigBlock,
    field: str,
    known: Collection[str],
    meant: str | None = None,
    severity: Severity = "error",
) -> Violation:
    """Return a violation at a string field, with the name that was `meant`, or the `known` ones."""
    meant = meant or likely_name(block.text(field), known)
    if meant:
        message += f"; did you mean {quoted(meant)}?"
    elif 0 < len(known) <= _MOST_CHOICES:
        message += f"; choose from {listed_names(known)}"
    choices = [meant] if meant else list(known) if len(known) <= _MOST_CHOICES else []
    fixes = [block.renaming(field, name) for name in choices]
    return Violation(CONFIG_CODE, severity, message, block.span(field), fixes)


def likely_name(name: str, known: Collection[str]) -> str | None:
    """Return the known name that `name` misspells, or extends by a port as in `x:0`."""
    stem = name.rpartition(":")[0]
    return stem if stem and stem in known else next(iter(nearest(name, known, limit=1)), None)
