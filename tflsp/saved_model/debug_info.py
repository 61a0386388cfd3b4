"""The Python lines that made a model's nodes, from TensorFlow's debug information.

Its paths come from the model, so they are only text until `Frame.local_file` accepts one.
"""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import DecodeError

from tflsp.checkpoint.files import Stamp, stamp_of
from tflsp.errors import TflspError
from tflsp.graph.body import Body
from tflsp.graph.model import Graph, Model
from tflsp.graph.reading import lfs_pointer_problem, read_content
from tflsp.saved_model.folder import folder_of
from tflsp.saved_model.parts import DEBUG_INFO_FILE
from tflsp.support.names import printable
from tflsp.syntax.kind import Kind
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto, protos

_FRAMEWORK_FILE = re.compile(
    r"[/\\](tensorflow(_\w+)?[/\\](python|core|contrib)|(tf_)?keras[/\\]src|\w+-packages[/\\]keras)[/\\]"
    r"|^<frozen |__autograph_generated_"
)
# A drive, or a root that is neither a share (`//host`) nor mounted on demand (`/net/host`).
_LOCAL_PATH = re.compile(r"[A-Za-z]:\\" if os.name == "nt" else r"/(?![/\\]|(net|afs|Network)/)")


class Frame(NamedTuple):
    """A line of a Python file, counted from 1, and the function that it is in."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        where = f" in {self.function}" if self.function else ""
        return printable(f"{self.file}:{self.line}{where}")

    def local_file(self, root: Path | None) -> Path | None:
        """Return the file, if it is a Python file on this machine. `root` is for a relative path.

        A network share is not even looked at, as that would send the user's credentials to it.
        """
        path = os.path.normpath(os.path.join(root or "", self.file))
        is_allowed = path.endswith(".py") and _LOCAL_PATH.match(path)
        return Path(path) if is_allowed and stamp_of(Path(path)) else None


def python_frames(model: Model, graph: Graph, body: Body, node: Node) -> list[Frame]:
    """Return the calls that made a node, innermost first; none without debug information.

    Those inside TensorFlow and Keras are left out, unless there are no others.
    """
    for info in _debug_infos(model, graph):
        for key in _keys(body, node):
            if frames := _frames(info, key):
                return [each for each in frames if not _FRAMEWORK_FILE.search(each.file)] or frames
    return []


def read_debug_info(file: Path) -> Proto | str | None:
    """Return a file's `GraphDebugInfo`, or why the loaders reject it, or None if it is absent."""
    stamp = stamp_of(file)
    return None if stamp is None else _read(file, stamp)


@lru_cache(maxsize=4)
def _read(file: Path, stamp: Stamp) -> Proto | str:
    try:
        content = read_content(file)
        return protos.GraphDebugInfo.FromString(content)
    except TflspError:
        return "cannot be read; delete it"
    except DecodeError:
        return lfs_pointer_problem(content[:64].decode("latin-1")) or "is damaged; delete it"


def _debug_infos(model: Model, graph: Graph) -> Iterator[Proto]:
    if graph.other_fields.HasField("debug_info"):
        yield graph.other_fields.debug_info
    found = None
    if folder := folder_of(model):
        found = read_debug_info(folder.path / DEBUG_INFO_FILE)
    elif model.kind is Kind.META_GRAPH and model.path is not None:
        # `export_meta_graph(save_debug_info=True)` writes this file.
        found = read_debug_info(model.path.with_suffix(".debug"))
    if found is not None and not isinstance(found, str):
        yield found


def _keys(body: Body, node: Node) -> Iterator[str]:
    """Yield the keys of a node's stack trace: its own, then those of the nodes that it replaced."""
    origins = protos.NodeDef.FromString(node.other_fields).experimental_debug_info
    replaced = zip_longest(origins.original_node_names, origins.original_func_names)
    for name, function in [(node.name, None), *replaced]:
        function = body.name if function is None else function
        yield from [f"{name}@{function}"] if function else [f"{name}@", str(name)]


def _frames(info: Proto, key: str) -> list[Frame]:
    if key in info.name_to_trace_id:
        trace = info.traces_by_id.get(info.name_to_trace_id[key])
        frames = [] if trace is None else list(map(info.frames_by_id.get, reversed(trace.frame_id)))
    else:
        # Older TensorFlow stores each trace whole, and from the innermost call.
        frames = list(info.traces[key].file_line_cols) if key in info.traces else []
    return [
        Frame(_text(info.files[frame.file_index]), max(frame.line, 1), _text(frame.func))
        for frame in frames
        if frame is not None and 0 <= frame.file_index < len(info.files)
    ]


def _text(value: str | bytes) -> str:
    """Return a proto2 string, which protobuf gives as bytes if it is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")
