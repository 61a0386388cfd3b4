"""What users have without tflsp."""

import shutil
import subprocess
import sys
from pathlib import Path

from google.protobuf import descriptor_pb2, text_format

from benchmarks.measuring import median_time, process_cost
from tflsp.graph.order import dependency_order
from tflsp.syntax.schema import protos

_IMPORT = """
import sys, time
import tensorflow as tf
from google.protobuf import text_format
graph_def = text_format.Parse(open(sys.argv[1]).read(), tf.compat.v1.GraphDef())
for _ in range(int(sys.argv[2])):
    with tf.Graph().as_default():
        start = time.perf_counter()
        tf.import_graph_def(graph_def, name="")
        print(time.perf_counter() - start)
"""


def text_format_seconds(text: str, runs: int) -> float:
    return median_time(lambda: text_format.Parse(text, protos.GraphDef()), runs)


def protoc_seconds(path: Path) -> float | None:
    """None without `protoc` on the PATH."""
    if shutil.which("protoc") is None:
        return None
    schema = descriptor_pb2.FileDescriptorSet()
    for file in dependency_order([protos.GraphDef.DESCRIPTOR.file], lambda f: f.dependencies)[0]:
        schema.file.add().MergeFromString(file.serialized_pb)
    schema_path = path.with_name("schema.bin")
    schema_path.write_bytes(schema.SerializeToString())
    command = ["protoc", f"--descriptor_set_in={schema_path}", "--encode=tensorflow.GraphDef"]

    def encode() -> None:
        with path.open("rb") as text:
            subprocess.run(command, stdin=text, stdout=subprocess.DEVNULL, check=True)

    return median_time(encode)


def import_graph_def_seconds(path: Path) -> float:
    command = [sys.executable, "-c", _IMPORT, str(path), "3"]
    return sorted(map(float, subprocess.check_output(command, stderr=subprocess.DEVNULL).split()))[
        1
    ]


def import_script_seconds(path: Path) -> float:
    return process_cost([sys.executable, "-c", _IMPORT, path, 1]).seconds
