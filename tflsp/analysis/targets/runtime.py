"""The TensorFlow that a graph is judged against: the installed one, or a target."""

import os
import shutil
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from tflsp.analysis.targets.opencv import OPENCV
from tflsp.checkpoint.files import Stamp, stamp_of
from tflsp.engine.client import Engine
from tflsp.engine.foreign_ops import describe_interpreter, library_ops, read_op_list
from tflsp.engine.protocol import GRAPH_VERSION
from tflsp.engine.registry import installed_ops, ops_without_cpu_kernel
from tflsp.errors import TflspError
from tflsp.graph.model import Model
from tflsp.graph.ops import Ops

TFLITE = "tflite"
ONNX = "onnx"
# The targets that run a converter, with the name of the format.
CONVERTER_TARGETS = {TFLITE: "TFLite", ONNX: "ONNX"}
# The `min_consumer` that TensorFlow writes into any graph with functions.
_OLDEST = 12


@dataclass(frozen=True)
class Runtime:
    """The TensorFlow that a graph is checked against.

    `installed` holds the installed TensorFlow's ops, which a target's may differ from.
    `graph_version` is None if it is not known, or if no graph asks for a newer one. Python's
    loaders drop an unknown attr that holds the default in a meta graph's own op list.
    `ops_without_cpu_kernel` is empty for a target, whose kernels are not known.
    """

    name: str = "the installed TensorFlow"
    is_target: bool = False
    refuses_unknown_attrs: bool = False
    graph_version: int | None = None
    drops_recorded_defaults: bool = False
    installed: Ops | None = field(default=None, repr=False)
    ops_without_cpu_kernel: frozenset[str] = field(default=frozenset(), repr=False)


def runtime_for(
    model: Model, target: str | None, libraries: tuple[str, ...], engine: Engine
) -> tuple[Runtime, Ops]:
    """Return `load_runtime`'s result, with its kernels, and its graph version if that matters."""
    runtime, ops = load_runtime(target, libraries, engine)
    if runtime.is_target:
        return runtime, ops
    runtime = replace(runtime, ops_without_cpu_kernel=ops_without_cpu_kernel(engine))
    demands = (graph.other_fields.versions for graph in model.graphs)
    if any(v.min_consumer > _OLDEST or v.bad_consumers for v in demands):
        runtime = replace(runtime, graph_version=_installed_graph_version(engine))
    return runtime, ops


def load_runtime(
    target: str | None, libraries: tuple[str, ...], engine: Engine
) -> tuple[Runtime, Ops]:
    """Return the target and its ops, with the libraries' added. Cached until a file changes."""
    target = None if target in (OPENCV, *CONVERTER_TARGETS) else target
    stamps = tuple(map(_stamp, filter(None, (target, *libraries))))
    loaded = _load(target, libraries, installed_ops(engine), stamps)
    if isinstance(loaded, str):
        raise TflspError(loaded)
    return loaded


@lru_cache(maxsize=1)
def _installed_graph_version(engine: Engine) -> int:
    return engine.call(GRAPH_VERSION)


def _stamp(name: str) -> tuple[str, Stamp | None]:
    return os.path.abspath(name), stamp_of(Path(os.path.expanduser(name)))


@lru_cache(maxsize=8)
def _load(
    target: str | None, libraries: tuple[str, ...], installed: Ops, stamps: object
) -> tuple[Runtime, Ops] | str:
    """Return an error's message too, so that it is cached and no edit retries a broken target."""
    try:
        runtime, ops, interpreter = Runtime(), installed, None
        if target is not None:
            runtime, ops, interpreter = _target(target)
        for library in libraries:
            path = Path(os.path.expanduser(library))
            if not path.is_file():
                raise TflspError(f"the op library {library} is not a file")
            ops = Ops((read_op_list(path) or library_ops(path, interpreter)).op, ops)
    except TflspError as error:
        return str(error)
    return replace(runtime, installed=installed), ops


def _target(target: str) -> tuple[Runtime, Ops, Path | None]:
    path = Path(os.path.expanduser(target))
    if not path.is_file():
        found = shutil.which(target)
        if found is None:
            raise TflspError(
                f"the target {target} is {'a folder' if path.is_dir() else 'not found'}; name a"
                f" Python interpreter, an op-list file, {OPENCV}, {TFLITE} or {ONNX}"
            )
        path = Path(found)
    if op_list := read_op_list(path):
        return Runtime(f"the op list {path.name}", True, True), Ops(op_list.op), None
    found_there = describe_interpreter(path)
    runtime = Runtime(
        f"TensorFlow {found_there.version}",
        True,
        found_there.refuses_unknown_attrs,
        found_there.graph_version,
        drops_recorded_defaults=True,
    )
    return runtime, Ops(found_there.op_list.op), path
