"""A script that tells which ops an interpreter's TensorFlow has.

It runs in the user's own interpreter, as old as Python 3.7 with TensorFlow 1.15, so it imports
nothing of tflsp. It answers `locate`, `describe` or `load LIBRARY` with a line of JSON.
"""

from __future__ import annotations

import base64
import importlib
import importlib.util
import json
import os
import sys
from typing import Any


def locate() -> dict[str, Any]:
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        sys.exit("it has no TensorFlow")
    status = os.stat(spec.origin)
    return {"path": spec.origin, "size": status.st_size, "modified": status.st_mtime_ns}


def describe() -> dict[str, Any]:
    tf = importlib.import_module("tensorflow")
    return {
        "version": tf.version.VERSION,
        "graph_version": tf.version.GRAPH_DEF_VERSION,
        "refuses_unknown_attrs": _refuses_unknown_attrs(tf),
        "ops": _encoded(_registered_ops()),
    }


def load(library: str, *stamp: str) -> dict[str, Any]:
    tf = importlib.import_module("tensorflow")
    known = {op.name for op in _registered_ops().op}
    tf.load_op_library(library)
    after = _registered_ops()
    return {"ops": _encoded(type(after)(op=[op for op in after.op if op.name not in known]))}


def _registered_ops() -> Any:
    try:
        native = importlib.import_module("tensorflow.python.client.pywrap_tf_session")
    except ImportError:
        native = importlib.import_module("tensorflow.python.pywrap_tensorflow")
    op_list = importlib.import_module("tensorflow.core.framework.op_def_pb2").OpList
    return op_list.FromString(native.TF_GetBuffer(native.TF_GetAllOpList()))


def _encoded(op_list: Any) -> str:
    return base64.b64encode(op_list.SerializeToString()).decode()


def _refuses_unknown_attrs(tf: Any) -> bool:
    graph_def = tf.compat.v1.GraphDef()
    graph_def.node.add(name="probe", op="NoOp").attr["unheard_of"].b = True
    try:
        with tf.Graph().as_default():
            tf.import_graph_def(graph_def)
    except ValueError:
        return True
    return False


if __name__ == "__main__":
    # The modules beside this script must not hide those of the interpreter.
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    questions: dict[str, Any] = {"locate": locate, "describe": describe, "load": load}
    print("\ntflsp answer: " + json.dumps(questions[sys.argv[1]](*sys.argv[2:])))
