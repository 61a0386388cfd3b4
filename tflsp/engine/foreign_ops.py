"""Op definitions from elsewhere: an op-list file, a custom-op library, or another interpreter.

Libraries and interpreters are asked in a process of their own, so the worker's registry stays
that of the installed TensorFlow.
"""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tflsp.engine.cache import cached
from tflsp.engine.limits import deadline_seconds
from tflsp.errors import TflspError
from tflsp.support.files import reading_error
from tflsp.syntax.schema import Proto, protos

_SCRIPT = Path(__file__).parent / "jobs" / "describe_runtime.py"
_ANSWER_MARK = b"\ntflsp answer: "
_TEXT_OP_LIST = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*+op\s*[:{<\[]")


class InterpreterInfo(NamedTuple):
    """The version and the ops of another interpreter's TensorFlow."""

    version: str
    graph_version: int
    refuses_unknown_attrs: bool
    op_list: Proto


def read_op_list(path: Path) -> Proto | None:
    """Return the `OpList` in a text or binary file; None if the file is something else."""
    try:
        with path.open("rb") as file:
            head = file.read(1 << 14)
            is_text = _TEXT_OP_LIST.match(head) is not None
            if not is_text and not head.startswith(b"\n"):
                return None
            content = head + file.read()
    except OSError as error:
        raise reading_error(path, error) from error
    if is_text:
        content = cached(_cache_name(content), lambda: _encode_op_list(path, content))
    try:
        op_list = protos.OpList.FromString(content)
    except DecodeError:
        return None
    is_op_list = op_list.op and all(
        op.name[:1].isupper() or op.name[:1] == "_" for op in op_list.op
    )
    return op_list if is_op_list else None


def _encode_op_list(path: Path, content: bytes) -> bytes:
    from google.protobuf import text_format

    try:
        text = content.decode("utf-8-sig")
        op_list = text_format.Parse(text, protos.OpList(), allow_unknown_field=True)
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise TflspError(f"the op list {path} is damaged: {error}") from None
    return bytes(op_list.SerializeToString())


def describe_interpreter(interpreter: Path) -> InterpreterInfo:
    """Ask a Python interpreter about its TensorFlow."""
    answer = _ask_once(interpreter, "describe")
    return InterpreterInfo(
        answer["version"], answer["graph_version"], answer["refuses_unknown_attrs"], _ops(answer)
    )


def library_ops(library: Path, interpreter: Path | None) -> Proto:
    """Return the `OpList` of the ops that a custom-op library adds.

    A library is built for one TensorFlow, so a target's interpreter loads it if there is one.
    """
    status = library.stat()
    stamp = f"{status.st_size} {status.st_mtime_ns}"
    return _ops(
        _ask_once(interpreter or Path(sys.executable), "load", str(library.absolute()), stamp)
    )


def _ops(answer: Any) -> Proto:
    return protos.OpList.FromString(base64.b64decode(answer["ops"]))


def _ask_once(interpreter: Path, *question: str) -> Any:
    """Return the interpreter's answer, cached until its TensorFlow changes."""
    name = _cache_name(repr((_ask(interpreter, "locate"), question)).encode())
    return json.loads(cached(name, lambda: _ask(interpreter, *question)))


def _cache_name(identity: bytes) -> str:
    return f"ops-{hashlib.sha256(identity).hexdigest()[:16]}"


def _ask(interpreter: Path, *question: str) -> bytes:
    is_library = question[0] == "load"
    failure = f"the op library {question[1]}" if is_library else f"the target {interpreter}"
    try:
        finished = subprocess.run(
            [str(interpreter.absolute()), str(_SCRIPT), *question],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=2 * deadline_seconds(),
            env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": "-1"},
        )
    except subprocess.TimeoutExpired as error:
        raise TflspError(
            f"{failure} gave no answer in {error.timeout:g} s (twice TFLSP_WORKER_TIMEOUT)"
        ) from None
    except OSError as error:
        raise TflspError(
            f"{failure} is not an op list, and cannot be run as Python: {error.strerror or error}"
        ) from None
    _, marked, answer = finished.stdout.rpartition(_ANSWER_MARK)
    if not marked:
        last_line = finished.stderr.decode(errors="replace").strip().splitlines()[-1:]
        cause = "".join(last_line)[:300] or f"it ended with status {finished.returncode}"
        problem = "is not an op list, and does not load" if is_library else "cannot be used"
        raise TflspError(f"{failure} {problem}: {cause}")
    return answer.partition(b"\n")[0]
