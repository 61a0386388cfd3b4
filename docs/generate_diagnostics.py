"""Writes reference/diagnostics.md: `python -m docs.generate_diagnostics`.

Each message on the page is the real result of checking the rule's example.
"""

import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path

from tflsp.analysis.analyzer import analyze
from tflsp.checks.catalog import all_rules
from tflsp.checks.rule import Rule, RuleExample
from tflsp.checks.runner import Checker
from tflsp.cli import main
from tflsp.graph.model import model_from_text

PAGE = Path(__file__).parent / "reference" / "diagnostics.md"
_CHECKPOINT_FOLDER = Path(__file__).parents[1] / "examples" / "classifier"
_EDITOR_ONLY = "too-many-diagnostics"

_INTRODUCTION = """\
# Diagnostics

<!-- Made by `python -m docs.generate_diagnostics` from tflsp/checks/rules. Do not edit. -->

The editors and [`tflsp check`](../check.md) report these codes. Each entry gives the severity, \
the cause, the fix and a sample message. Inside a function, a fault is an error only if import or \
a SavedModel's loader rejects it, and otherwise a warning.
"""


def output_of(code: str, example: RuleExample) -> list[str]:
    """Return the lines with this code that checking the example prints."""
    if code == _EDITOR_ONLY:
        found = Checker().in_depth(analyze(model_from_text(example.graph)))
        return [f"{d.severity}: {d.message} [{d.code}]" for d in found if d.code == code]
    printed = io.StringIO()
    with contextlib.ExitStack() as stack:
        # A message may name the folder, so its name is fixed.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()), "example")
        folder.mkdir()
        stack.enter_context(contextlib.chdir(folder))
        for path in _CHECKPOINT_FOLDER.glob("model.ckpt*") if example.checkpoint else ():
            shutil.copy(path, folder)
        for name, text in ((example.name, example.graph), *example.files):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
            main(["check", example.name, *example.arguments])
    return [line for line in printed.getvalue().splitlines() if line.endswith(f"[{code}]")]


def page() -> str:
    """Return the page's text."""
    return "\n".join([_INTRODUCTION, *map(_section, all_rules().values())])


def _section(rule: Rule) -> str:
    output = output_of(rule.code, rule.example)
    if not output:
        raise ValueError(f"the example of {rule.code} does not give that diagnostic")
    line = next((line for line in output if "error: " in line), output[0])
    message = re.split(r"(?:error|warning|information|hint): ", line, maxsplit=1)[1]
    severity = rule.severity[0].upper() + rule.severity[1:]
    parts = [
        f"## {rule.code}",
        f"*{severity}.* {rule.meaning} {rule.way_out}",
        f"    {message.removesuffix(f' [{rule.code}]')}",
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
