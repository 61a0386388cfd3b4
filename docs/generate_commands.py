"""Writes reference/commands.md from the commands' options: `python -m docs.generate_commands`."""

import argparse
import re
from pathlib import Path

from tflsp.cli import command_line_of
from tflsp.commands.catalog import COMMANDS, Command
from tflsp.commands.request import Option
from tflsp.support.option_names import as_flag

PAGE = Path(__file__).parent / "reference" / "commands.md"
_INTRODUCTION = """\
# Commands

<!-- Made by `python -m docs.generate_commands` from tflsp/commands. Do not edit. -->

`tflsp COMMAND --help` prints the same flags. A switch also takes a value, as in `--strict=false`, \
and `freeze` and `checkpoint` accept abbreviated flags. \
In [`tflsp.execute`](python.md#functions), an option's keyword is its flag with `_` for `-`, \
unless another is given in brackets. `tflsp serve` runs [the language server](protocol.md).

| command | exit status 1 means |
|---|---|
| `check` | an error, or with `--strict` a warning |
| `diff` | a difference |
| `run` | an output has NaN or infinity, or differs from the other model's |
| `transform` | the result has new errors, or `--verify` or `--strict` rejected it |
| `format --check` | a file would change |

The status is 0 for success, and 2 if the job could not be done; `diff` uses 255 for that. \
Results go to standard output, and notes to standard error.
"""
# A command that takes all the options of another lists only those that it adds or words anew.
_EXTENDS = {"view": "run"}


def page() -> str:
    """Return the page's text."""
    return "\n".join([_INTRODUCTION, *map(_section, COMMANDS.values())])


def _section(command: Command) -> str:
    text = f"{command.summary[0].upper()}{command.summary[1:]}."
    lines = _argument_lines(command)
    if base := _EXTENDS.get(command.name):
        text += f" It also takes the arguments of [`{base}`](#{base}), except `--format`."
        inherited = _argument_lines(COMMANDS[base])
        lines = [line for line in lines if line not in inherited]
    epilog = command_line_of(command).parser.epilog or ""
    if epilog.startswith("Accepted"):
        text += f" {_markdown(epilog)}"
    return f"## {command.name}\n\n{text}\n\n" + "".join(f"- {line}\n" for line in lines)


def _argument_lines(command: Command) -> list[str]:
    """Return a line for each argument of the parser, which has a few more than the request."""
    found = command_line_of(command)
    return [
        _argument_line(action, found.options.get(action.dest.removesuffix("_argument")))
        for action in found.parser._actions
        if action.dest != "help" and action.help != argparse.SUPPRESS
    ]


def _argument_line(action: argparse.Action, option: Option | None) -> str:
    value = action.metavar or ("|".join(action.choices) if action.choices else "")
    if not value and action.nargs is None:
        value = action.dest.upper()
    line = f"`{' '.join(filter(None, [', '.join(action.option_strings), str(value)]))}`"
    if option and as_flag(option.name).replace("-", "_") not in {
        flag.replace("-", "_") for flag in action.option_strings
    }:
        line += f" [`{option.name}`]"
    return f"{line}: {_markdown(action.help.replace('%%', '%'))}" if action.help else line


def _markdown(help: str) -> str:
    """Return a help text with its flags, and what Markdown would misread, set as code."""
    return re.sub(r"""(`.*?`)|(--[\w-]+|'\S*\[\S*'|\\\d|\S*<\w+>\S*)""", _as_code, help)


def _as_code(match: re.Match[str]) -> str:
    return match[1] or f"`{match[2]}`"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
