"""Both loaders take an exported graph, and it computes what its restored original does."""

import shutil

import numpy as np
import pytest

import tflsp
from tests.saved_model.models import answer_of_both_loaders, assert_same_answer

X = np.float32([[1, -2, 3], [0.5, 4, -1]])
WORDS = np.array([b"b", b"unknown", b"a"], object)


def train(v1, folder, build, feeds, resource=False):
    """Save the graph and checkpoint of `build`, and return the value of its output."""
    folder.mkdir(exist_ok=True)
    with v1.Graph().as_default() as graph, v1.Session() as session:
        with v1.variable_scope("", use_resource=resource):
            output, *setup = build()
        v1.identity(output, "head/y")
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        session.run(setup, feeds)
        v1.train.Saver().save(session, str(folder / "model"))
        v1.train.write_graph(graph, str(folder), "graph.pbtxt")
        return session.run("head/y:0", feeds)


def classifier(v1):
    x = v1.placeholder(v1.float32, [None, 3], "x")
    with v1.device("/cpu:0"):
        w = v1.get_variable("w", [3, 4], partitioner=v1.fixed_size_partitioner(2))
    y = v1.nn.relu(v1.matmul(v1.abs(x, "features"), w)) + v1.get_variable("b", [4])
    return y, v1.train.AdamOptimizer().minimize(v1.reduce_sum(y))


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize("graph", ["graph.pbtxt", "model.meta"])
def test_a_training_graph_keeps_only_the_weights_that_it_serves(v1, cli, tmp_path, resource, graph):
    run, out = tmp_path / "my run", tmp_path / "new" / "modèle"
    expected = train(v1, run, lambda: classifier(v1), {"x:0": X}, resource)
    result = cli("export", run / graph, out, "--inputs=x", "--outputs=head/y")
    assert result.status == 0 and "took the checkpoint" in result.err
    shutil.rmtree(run)
    assert_same_answer(answer_of_both_loaders(out, {"x": X}), {"head/y": expected})
    stored = v1.train.NewCheckpointReader(str(out / "variables" / "variables"))
    assert sorted(stored.get_variable_to_shape_map()) == ["b", "w/part_0", "w/part_1"]
    assert tflsp.check(out) == []


def test_a_variable_that_declares_no_shape_is_restored(v1, tmp_path):
    def build():
        return [v1.placeholder(v1.float32, [None, 3], "x") * v1.Variable(X, validate_shape=False)]

    expected = train(v1, tmp_path, build, {"x:0": X})
    tflsp.export(tmp_path / "graph.pbtxt", tmp_path / "out", outputs="head/y")
    assert_same_answer(answer_of_both_loaders(tmp_path / "out", {"x": X}), {"head/y": expected})


def test_a_frozen_graph_is_cut_at_its_inputs(v1, tmp_path):
    expected = train(v1, tmp_path, lambda: classifier(v1), {"x:0": X})
    frozen = tflsp.freeze(tmp_path / "graph.pbtxt", "head/y")
    exported = tflsp.export(frozen, tmp_path / "cut", ["features"], ["head/y:0"])
    assert list(exported.signatures["serving_default"]["inputs"]) == ["features"]
    answer = answer_of_both_loaders(tmp_path / "cut", {"features": abs(X)})
    assert_same_answer(answer, {"head/y:0": expected})
    tflsp.export(frozen, tmp_path / "whole", outputs="head/y")
    assert_same_answer(answer_of_both_loaders(tmp_path / "whole", {"x": X}), {"head/y": expected})


def test_each_output_of_an_input_pipeline_is_an_input(v1, tmp_path):
    def build():
        dataset = v1.data.Dataset.from_tensors((X, 2 * X, 3 * X))
        first, _, third = v1.data.make_one_shot_iterator(dataset).get_next()
        return [first * v1.get_variable("w", [3]) + third]

    expected = train(v1, tmp_path, build, {})
    tflsp.export(tmp_path / "graph.pbtxt", tmp_path / "out", "IteratorGetNext", "head/y")
    request = {"IteratorGetNext": X, "IteratorGetNext:2": 3 * X}
    assert_same_answer(answer_of_both_loaders(tmp_path / "out", request), {"head/y": expected})


def test_tables_come_along(tf, v1, cli, tmp_path):
    def build():
        words = v1.placeholder(v1.string, [None], "words")
        lines = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
        counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        found = v1.lookup.StaticHashTable(lines, -1).lookup(words) + counts.lookup(words)
        return found, counts.insert(["a"], np.int64([40]))

    vocabulary = tmp_path / "run" / "vocabulary.txt"
    vocabulary.parent.mkdir()
    vocabulary.write_text("a\nb\n")
    expected = train(v1, vocabulary.parent, build, {"words:0": WORDS})
    assert expected.tolist() == [1, -1, 40]
    moved = vocabulary.parent.rename(tmp_path / "moved")
    assert cli("export", moved / "graph.pbtxt", tmp_path / "out", "--outputs=head/y").status == 0
    (moved / "vocabulary.txt").unlink()
    answer = answer_of_both_loaders(tmp_path / "out", {"words": WORDS})
    assert_same_answer(answer, {"head/y": expected})
    refused = cli("export", moved / "graph.pbtxt", tmp_path / "other", "--outputs=head/y")
    assert refused.status == 2 and 'put "vocabulary.txt" in' in refused.err


def test_no_path_of_this_machine_is_exported(tf, v1, cli, tmp_path):
    def build():
        lines = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
        found = v1.lookup.StaticHashTable(lines, -1).lookup(v1.placeholder(v1.string, [3], "words"))
        v1.identity(tf.io.read_file(v1.identity(str(vocabulary))), "content")
        return [found * v1.Variable(np.int64(1))]

    (vocabulary := tmp_path / "private.txt").write_text("a\nb\n")
    run, out = tmp_path / "run", tmp_path / "out"
    expected = train(v1, run, build, {"words:0": WORDS})
    refused = cli("export", run, out, "--outputs=head/y")
    assert refused.status == 2 and "--copy-links" in refused.err and not out.exists()
    assert "each request" in cli("export", run, out, "--outputs=content", "--copy-links").err
    assert cli("export", run, out, "--outputs=head/y", "--copy-links").status == 0
    vocabulary.unlink()
    assert bytes(tmp_path) not in (out / "saved_model.pb").read_bytes()
    assert_same_answer(answer_of_both_loaders(out, {"words": WORDS}), {"head/y": expected})


def test_a_refusal_leaves_nothing(v1, cli, saved_models, tmp_path):
    def build():
        x, scale = (v1.placeholder(v1.float32, [], name) for name in ("x", "scale"))
        local = v1.Variable(1.0, name="local", collections=["local_variables"])
        v1.identity(x * local, "unsaved")
        return [x * scale * v1.get_variable("w", [])]

    train(v1, tmp_path / "run", build, {"x:0": 1, "scale:0": 2})
    graph, out = tmp_path / "run" / "graph.pbtxt", tmp_path / "out"
    for arguments, message in [
        ([graph, out], "--outputs"),
        ([graph, out, "--outputs=head/z"], 'did you mean "head/y"'),
        ([graph, out, "--outputs=init"], "has no output"),
        ([graph, out, "--inputs=x", "--outputs=head/y"], '"scale"'),
        ([graph, out, "--outputs=unsaved"], '"local"'),
        ([graph, graph.parent, "--outputs=head/y"], "exists already"),
        ([saved_models["cnn"], out, "--outputs=y"], "is a SavedModel already"),
    ]:
        result = cli("export", *arguments)
        assert result.status == 2 and message in result.err, result.err
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
