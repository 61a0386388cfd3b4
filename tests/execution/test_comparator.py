"""What `--verify` and `run --against` share."""

import numpy as np
import pytest

import tflsp
from tflsp.analysis.analyzer import analyze
from tflsp.commands.transform.verify import verify
from tflsp.engine.client import shared_engine
from tflsp.execution.comparison.agreement import Tolerance
from tflsp.execution.comparison.backends.tensorflow import TensorFlowBackend
from tflsp.execution.comparison.comparator import compare_outputs
from tflsp.execution.comparison.fetch_groups import fetch_groups
from tflsp.execution.inputs.feeds import input_types
from tflsp.execution.loaded_model import Endpoints
from tflsp.graph.examples import constant, float_node, node, placeholder
from tflsp.graph.model import model_from_text
from tflsp.graph.reading import read_model


@pytest.fixture(params=["verify", "against"])
def agrees(request, tmp_path):
    """Return the verdict on the output `y` of two graphs, through either command."""

    def verdict(one, other, tolerance=None):
        files = tmp_path / "one.pbtxt", tmp_path / "other.pbtxt"
        for file, text in zip(files, (one, other), strict=True):
            file.write_text(text)
        if request.param == "verify":
            return verify(*map(read_model, files), outputs=["y"], tolerance=tolerance).agrees
        return tflsp.run(files[0], outputs="y", against=files[1], tolerance=tolerance).is_sound

    return verdict


def adding(number):
    offset = constant("offset", f"int_val: {number}", dtype="DT_INT32")
    added = node("y", "AddV2", "x", "offset", T="type: DT_INT32")
    return placeholder("x", 4, dtype="DT_INT32") + offset + added


@pytest.mark.parametrize(("tolerance", "expected"), [(None, False), (1, False), (2, True)])
def test_a_tolerance_holds_for_integers(agrees, tolerance, expected):
    assert agrees(adding(1), adding(3), tolerance) == expected


@pytest.mark.parametrize("order", [1, -1])
def test_synthetic_inputs_fit_a_fixed_batch_in_either_model(agrees, order):
    free = placeholder("x", -1, 2) + float_node("y", "Neg", "x")
    sized = "shape { dim { size: 5 } dim { size: 2 } }"
    fixed = placeholder("x", 5, 2) + node("e", "EnsureShape", "x", T="type: DT_FLOAT", shape=sized)
    assert agrees(*[free, fixed + float_node("y", "Neg", "e")][::order])


@pytest.mark.parametrize(("one", "other"), [("Abs", "Relu"), ("Relu", "Relu6")])
def test_negative_and_large_inputs_are_tried(agrees, one, other):
    graphs = (placeholder("x", 8) + float_node("y", op, "x") for op in (one, other))
    assert not agrees(*graphs)


def test_an_empty_output_is_not_said_to_agree(cli, tmp_path):
    file = tmp_path / "graph.pbtxt"
    file.write_text(placeholder("x", 0) + float_node("y", "Neg", "x"))
    report = tflsp.run(file, against=file)
    assert (report.is_sound, report.to_json()["outputs"]["y"]["agrees"]) == (False, None)
    status, out, _ = cli("run", file, "--against", file)
    assert (status, "agrees" in out) == (2, False)


def classifier(b, tmp_path, scale, gain=1):
    with b.graph():
        image = b.input(1, 8, 8, 3) * scale
        features = b.tf.reduce_max(b.tf.nn.relu(b.conv(image, b.weights(3, 3, 3, 64) / 9)), [1, 2])
        b.tf.nn.softmax(features @ b.weights(64, 10) * gain, name="y")
    (tmp_path / "graph.pb").write_bytes(b.model().binary.SerializeToString())
    return tmp_path / "graph.pb"


def test_a_quantized_model_that_rescales_its_input_is_run_on_pixels(b, tmp_path):
    graph = classifier(b, tmp_path, 1 / 255)
    with pytest.raises(tflsp.TflspError, match=r"DIFFERS.*for inputs up to 255"):
        tflsp.transform(graph, "round_weights(num_steps=2)", verify=True)
    notes = tflsp.transform(graph, "round_weights", verify=True).reports[-1].notes
    assert "also ran them on inputs up to 255" in notes


def test_a_softmax_that_pixels_saturate_is_no_reason_to_reject_a_quantized_model(b, tmp_path):
    def close_call(second):
        with b.graph():
            logits = b.tf.reduce_mean(b.input(8, 64), 1, keepdims=True) * [[1.0, second]]
            b.tf.nn.softmax(logits * 4, name="y")
        (tmp_path / f"{second}.pb").write_bytes(b.model().binary.SerializeToString())
        return tmp_path / f"{second}.pb"

    report = tflsp.run(close_call(0.995), against=close_call(1.005), tolerance=0.02)
    assert report.is_sound
    assert any(note.startswith("skipped inputs up to 255") for note in report.notes)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_an_embedding_is_compared_beyond_its_first_rows(b, tmp_path, dtype):
    def embedding(name, table):
        with b.graph():
            ids = b.tf.cast(b.input(None, 8, dtype=dtype), "int32")
            b.tf.gather(np.float32(table), b.tf.where(ids < 0, ids + 100, ids), name="y")
        (tmp_path / name).write_bytes(b.model().binary.SerializeToString())
        return tmp_path / name

    rows = np.arange(100)
    original = embedding("a.pb", rows)
    assert tflsp.run(original, against=embedding("b.pb", rows)).is_sound
    shifted = np.where((rows > 9) & (rows < 90), rows + 1, rows)
    assert not tflsp.run(original, against=embedding("c.pb", shifted)).is_sound


def test_text_processing_is_compared_on_sentences(agrees):
    text = node("x", "Placeholder", dtype="type: DT_STRING")
    lower, upper = (text + node("y", op, "x") for op in ("StringLower", "StringUpper"))
    assert agrees(lower, lower)
    assert not agrees(lower, upper)


def test_text_that_a_loop_processes_is_compared_on_sentences(b, tmp_path):
    def mapping(name):
        with b.graph():
            words = b.input(None, dtype="string")
            b.tf.identity(b.tf.map_fn(getattr(b.tf.strings, name), words), "y")
        (tmp_path / f"{name}.pb").write_bytes(b.model().binary.SerializeToString())
        return tmp_path / f"{name}.pb"

    assert not tflsp.run(mapping("lower"), against=mapping("upper")).is_sound


def test_outputs_are_fetched_in_few_groups_with_reads_before_updates(b):
    with b.graph():
        count = b.v1.Variable(0.0, use_resource=False)
        updated = count.assign_add(1.0)
        shared = [(updated + n).name for n in range(50)]
        own = [b.v1.Variable(0.0).assign_add(1.0).value().name for _ in range(50)]
        read = (count + 1).name
    assert groups_of(b, [*shared, read]) == [[read], shared]
    groups = groups_of(b, own)
    assert (len(groups), sorted(name for group in groups for name in group)) == (16, sorted(own))


def test_every_kind_of_write_is_fetched_apart(b):
    tf = b.tf
    with b.graph():
        generator = tf.random.Generator.from_seed(1)
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
        key = tf.constant([1], tf.int64)
        draw = tf.function(lambda: generator.uniform([2]), autograph=False)
        with tf.control_dependencies([table.remove(key)]):
            removed = tf.identity(key)
        array = tf.TensorArray(tf.int64, 1).write(0, key)
        reads = [table.lookup(key).name, table.size().name, array.read(0).name]
        writes = [draw().name, draw().name, removed.name]
    assert groups_of(b, writes + reads) == [reads, *([name] for name in writes)]


def groups_of(b, fetches):
    snapshot = analyze(b.model(), engine=shared_engine())
    return fetch_groups(snapshot, snapshot.model.graphs[0], fetches, ())


class NumPyBackend:
    """All that another runtime has to provide."""

    optional_inputs = ()

    def __init__(self, function, input_types):
        self.function, self.input_types, self.input_ranges = function, input_types, {}

    def run(self, trials):
        return [{"y": self.function(inputs["x"])} for inputs in trials]

    def first_divergence(self, reference, inputs, outputs):
        return None


@pytest.mark.parametrize(("function", "expected"), [(np.tanh, True), (np.sin, False)])
def test_another_runtime_needs_only_a_backend(function, expected):
    snapshot = analyze(model_from_text(placeholder("x", -1, 3) + float_node("y", "Tanh", "x")))
    model = Endpoints(snapshot, snapshot.model.graphs[0], None).load((), (), shared_engine())
    reference = TensorFlowBackend(model, {}, shared_engine(), input_types(model))
    other = NumPyBackend(function, {"x": reference.input_types["x"]._replace(shape=(7, -1))})
    comparison = compare_outputs(reference, other, {}, Tolerance())
    assert comparison.agreements["y"].agrees == expected
    assert comparison.first_run.inputs["x"].value.shape == (7, 3)


@pytest.mark.parametrize("kind", ["mutable_table", "dense_table", "vocabulary_table"])
def test_synthetic_inputs_reach_the_keys_of_a_table(zoo, kind):
    exports = zoo(kind)
    assert tflsp.run(exports.model, against=exports.again).is_sound
    assert not tflsp.run(exports.model, against=exports.twin).is_sound


def test_the_keys_of_a_tensorflow_1_table_are_used_too(b):
    def table_of(last):
        with b.graph():
            table = b.raw.HashTable(key_dtype="string", value_dtype="int64")
            values = b.tf.constant([1, last], "int64")
            b.raw.InitializeTable(table_handle=table, keys=["red", "green"], values=values)
            words, default = b.input(None, dtype="string"), b.tf.constant(0, "int64")
            b.raw.LookupTableFind(table_handle=table, keys=words, default_value=default, name="y")
        return b.model()

    assert verify(table_of(2), table_of(2), outputs=["y"]).agrees
    assert not verify(table_of(2), table_of(3), outputs=["y"]).agrees


def test_an_output_that_only_the_other_model_has_is_named(tmp_path):
    graph = placeholder("x", 2) + float_node("y", "Neg", "x")
    (tmp_path / "one.pbtxt").write_text(graph)
    (tmp_path / "two.pbtxt").write_text(graph + float_node("z", "Exp", "x"))
    report = tflsp.run(tmp_path / "one.pbtxt", {"x": [1, 2]}, against=tmp_path / "two.pbtxt")
    assert report.is_sound
    assert report.notes[-1].endswith('has 1 output ("z"); not compared')
