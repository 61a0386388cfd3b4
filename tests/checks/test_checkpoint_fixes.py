"""After the fixes that follow a checkpoint, TensorFlow initializes the graph and restores it."""

import pytest
from google.protobuf import text_format

from tests.checks.graphs import quick_fixes
from tflsp.analysis.analyzer import analyze
from tflsp.analysis.snapshot import Settings
from tflsp.checks.runner import diagnose
from tflsp.graph.model import model_from_text
from tflsp.text.edits import apply_edits


def fixed(text, prefix, title):
    """The text after the fix of exactly this title."""
    fixes = {fix.title: fix for fix in quick_fixes(text, checkpoints=(prefix,))}
    return apply_edits(text, fixes[title].edits)


def graph_text(v1, build):
    with v1.Graph().as_default() as graph:
        build()
        v1.train.Saver()
        v1.global_variables_initializer()
    return text_format.MessageToString(graph.as_graph_def(add_shapes=True))


def initial_values(v1, text, prefix, tensors):
    """Fails unless the graph is clean, initializes and restores."""
    assert diagnose(analyze(model_from_text(text), Settings((prefix,)))) == []
    with v1.Graph().as_default(), v1.Session() as session:
        v1.import_graph_def(text_format.Parse(text, v1.GraphDef()), name="")
        session.run("init")
        values = session.run(tensors)
        session.run("save/restore_all", {"save/Const:0": prefix})
    return values


def test_one_fix_changes_every_key(v1, save, tmp_path):
    def build(name):
        for layer in range(28):
            v1.get_variable(f"layer_{layer}/{name}", [2], initializer=v1.ones_initializer())

    prefix = save(tmp_path / "model", lambda: build("weights"))
    text = graph_text(v1, lambda: build("kernel"))
    after = fixed(text, prefix, "Use the checkpoint's keys for 28 variables")
    initial_values(v1, after, prefix, [])
    assert after.replace('/weights"', '/kernel"') == text


@pytest.mark.parametrize("is_resource", [False, True])
def test_initializers_slots_and_recorded_shapes_follow(v1, save, tmp_path, is_resource):
    def build(size):
        initializers = {
            "glorot": None,
            "normal": v1.truncated_normal_initializer(),
            "halves": v1.constant_initializer(0.5),
            "listed": v1.constant_initializer(list(range(400 * size))),
        }
        for name, initializer in initializers.items():
            variable = v1.get_variable(
                name, [400, size], initializer=initializer, use_resource=is_resource
            )
            v1.identity(variable, name=f"{name}_value")
        v1.Variable(v1.zeros([400, size]), name="glorot/Momentum", use_resource=is_resource)

    prefix = save(tmp_path / "model", lambda: build(3))
    text = fixed(graph_text(v1, lambda: build(2)), prefix, "Use the checkpoint's shape [400,3]")
    title = "Use the checkpoint's shapes for 4 variables"
    text = fixed(text, prefix, f"{title}, with zeros where an initializer cannot follow")
    tensors = [f"{name}_value:0" for name in ("glorot", "normal", "halves", "listed")]
    glorot, normal, halves, listed = values = initial_values(v1, text, prefix, tensors)
    assert {value.shape for value in values} == {(400, 3)}
    assert glorot.std() > 0 and normal.std() > 0 and (halves == 0.5).all() and not listed.any()
