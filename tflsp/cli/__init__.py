"""The command line. It finds the command, and turns every failure into a message."""

import errno
import os
import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NoReturn

from tflsp.cli import serve
from tflsp.cli.early_start import may_name_graph
from tflsp.cli.output import drop_unwritable_output, is_closed_pipe, prepare_streams, say
from tflsp.commands.catalog import COMMANDS, Command
from tflsp.engine.client import shared_engine
from tflsp.engine.limits import use_one_blas_thread
from tflsp.errors import TflspError
from tflsp.support.garbage_collection import collect_rarely, exempt_from_collection
from tflsp.support.names import did_you_mean, quoted

if TYPE_CHECKING:
    from tflsp.cli.command_line import CommandLine

# The commands that have flags or output of their own, with their class in `cli/commands`.
_OWN_COMMAND_LINES = {
    "check": "check:CheckCommandLine",
    "checkpoint": "checkpoint:CheckpointCommandLine",
    "diff": "diff:DiffCommandLine",
    "freeze": "freeze:FreezeCommandLine",
    "rewrite-checkpoint": "checkpoint:SummaryLastCommandLine",
    "transform": "transform:TransformCommandLine",
    "view": "view:ViewCommandLine",
}
_INTERRUPTED = 130


def main(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status. Every failure becomes a message."""
    name = arguments[0] if arguments else ""
    # `diff` has the statuses of `compare_graphs`, where 255 means that it could not run.
    failure = 255 if name == "diff" else 2
    try:
        status = _command(name, arguments[1:])
        sys.stdout.flush()
        return status
    except TflspError as error:
        say(f"error: {error}")
    except OSError as error:
        if not is_closed_pipe(error):
            say(f"error: {'standard output is closed' if error.errno == errno.EBADF else error}")
    except MemoryError:
        say("error: there is not enough memory for this file")
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if os.environ.get("TFLSP_DEBUG"):
            raise
        say(f"internal error: {error!r}. Please report it; TFLSP_DEBUG=1 shows where it arose")
    return failure


def _command(name: str, arguments: Sequence[str]) -> int:
    if name == "serve":
        serve.serve(arguments)
    if name not in COMMANDS:
        return _without_command(name)
    command = COMMANDS[name]
    is_needed = command.starts_worker is True or command.starts_worker in arguments
    # `check` also takes configs, which need no TensorFlow.
    is_needed = is_needed and (name != "check" or may_name_graph(arguments))
    if is_needed and arguments and "--help" not in arguments:
        shared_engine().start()
    return command_line_of(command).main(arguments)


def command_line_of(command: Command) -> "CommandLine":
    """Return a command's command line. Only now are its modules imported."""
    own = _OWN_COMMAND_LINES.get(command.name)
    where = f"tflsp.cli.commands.{own}" if own else "tflsp.cli.command_line:CommandLine"
    found: CommandLine = resolve_name(where)(command)
    return found


def _without_command(word: str) -> int:
    if word == "--version":
        from importlib.metadata import version

        print(f"tflsp {version('tflsp')}")
        return 0
    summaries = {name: each.summary for name, each in COMMANDS.items()} | {"serve": serve.SUMMARY}
    if word not in ("", "-h", "--help"):
        raise TflspError(f"unknown command {quoted(word)}{did_you_mean(word, summaries)}")
    commands = "".join(f"  {name:<18} {summary}\n" for name, summary in summaries.items())
    print(
        f"usage: tflsp COMMAND [ARGUMENTS]\n\ncommands:\n{commands}\n"
        "`tflsp COMMAND --help` explains one; `tflsp --version` prints the version.",
        file=sys.stdout if word else sys.stderr,
    )
    return 0 if word else 2


def run() -> NoReturn:
    """Run the command line of this process, and exit with its status."""
    prepare_streams()
    collect_rarely()
    use_one_blas_thread()
    status = main(sys.argv[1:])
    drop_unwritable_output()
    # Python would walk the whole model for garbage as it exits.
    exempt_from_collection()
    sys.exit(status)
