"""The scripts that a user would write with TensorFlow, in place of each command."""

import contextlib
import io
import statistics
import time
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.grappler.tf_optimizer import OptimizeGraph
from tensorflow.python.ops import summary_ops_v2

from benchmarks.model_files import ModelFiles

v1 = tf.compat.v1
tf.get_logger().setLevel("ERROR")


def _message(files: ModelFiles) -> Any:
    return SavedModel.FromString((files.model / "saved_model.pb").read_bytes())


def _frozen(files: ModelFiles) -> Any:
    return v1.GraphDef.FromString(files.frozen.read_bytes())


def _imported(graph_def: Any) -> Any:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return graph


def _request(files: ModelFiles) -> Any:
    loaded = tf.saved_model.load(str(files.model))
    specs = loaded.signatures["serving_default"].structured_input_signature[1]
    # A synthetic input of tflsp is a batch of two.
    inputs = {key: tf.ones([n or 2 for n in s.shape], s.dtype) for key, s in specs.items()}
    return lambda: loaded.signatures["serving_default"](**inputs)


def _tensors(folder: Any) -> dict[str, Any]:
    reader = tf.train.load_checkpoint(str(folder / "variables" / "variables"))
    dtypes = reader.get_variable_to_dtype_map()
    return {key: reader.get_tensor(key) for key in dtypes if dtypes[key] != tf.string}


def load(files: ModelFiles) -> object:
    return tf.saved_model.load(str(files.model))


def show(files: ModelFiles) -> None:
    from tensorflow.python.tools import saved_model_cli

    with contextlib.redirect_stdout(io.StringIO()):
        saved_model_cli._show_all(str(files.model))


def compare_nodes(files: ModelFiles) -> object:
    def nodes(folder: Any) -> dict[tuple[str, str], Any]:
        graph = _message(files._replace(model=folder)).meta_graphs[0].graph_def
        bodies = {f.signature.name: f.node_def for f in graph.library.function} | {"": graph.node}
        return {(name, node.name): node for name, body in bodies.items() for node in body}

    old, new = nodes(files.model), nodes(files.changed)
    return [key for key in old | new if old.get(key) != new.get(key)]


def compare_models(files: ModelFiles) -> object:
    old, new = _tensors(files.model), _tensors(files.changed)
    return compare_nodes(files), [key for key in old if not np.array_equal(old[key], new[key])]


def call(files: ModelFiles) -> object:
    return _request(files)()


def time_calls(files: ModelFiles) -> float:
    """Return the median time of a warm request, over about a second."""
    request, times = _request(files), []
    request()
    while len(times) < 3 or (sum(times) < 1 and len(times) < 1000):
        start = time.perf_counter()
        request()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def fold(files: ModelFiles) -> None:
    graph = _imported(_frozen(files))
    graph.add_to_collection("train_op", graph.get_operation_by_name(files.output))
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("constfold")
    with graph.as_default():
        folded = OptimizeGraph(config, v1.train.export_meta_graph())
    files.out(".pb").write_bytes(folded.SerializeToString())


def freeze(files: ModelFiles) -> None:
    loaded = tf.saved_model.load(str(files.model))
    frozen = convert_variables_to_constants_v2(loaded.signatures["serving_default"])
    files.out(".pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())


def export(files: ModelFiles) -> None:
    with v1.Session(graph=_imported(_frozen(files))) as session:
        inputs, outputs = (
            {name: session.graph.get_tensor_by_name(f"{name}:0")}
            for name in (files.input, files.output)
        )
        v1.saved_model.simple_save(session, str(files.out()), inputs, outputs)


def print_text(files: ModelFiles) -> None:
    files.out(".pbtxt").write_text(text_format.MessageToString(_message(files)))


def reprint_text(files: ModelFiles) -> object:
    return text_format.MessageToString(text_format.Parse(files.text.read_text(), SavedModel()))


def load_text(files: ModelFiles) -> object:
    return tf.saved_model.load(str(files.text.parent))


def weight_statistics(files: ModelFiles) -> object:
    return [(v.min(), v.max(), v.mean(), v.std()) for v in _tensors(files.model).values()]


def cast_weights(files: ModelFiles) -> None:
    tensors = _tensors(files.model)
    values = [v.astype("float16") if v.dtype == "float32" else v for v in tensors.values()]
    tf.raw_ops.SaveV2(
        prefix=str(files.out()),
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(values),
        tensors=values,
    )


def log_graph(files: ModelFiles) -> None:
    """Write what TensorBoard reads. Starting TensorBoard and drawing the graph are not counted."""
    with summary_ops_v2.create_file_writer_v2(str(files.out())).as_default():
        summary_ops_v2.graph(_message(files).meta_graphs[0].graph_def)


def edit_and_read_shapes(files: ModelFiles) -> None:
    graph_def, last = _frozen(files), files.output
    for number in range(files.edits):
        node = graph_def.node.add(name=f"added_{number}", op="Tanh", input=[last])
        node.attr["T"].type, last = tf.float32.as_datatype_enum, node.name
        assert _imported(graph_def).get_tensor_by_name(f"{last}:0").shape.rank
