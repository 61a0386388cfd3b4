import json
import os
from itertools import islice

import pytest

import tflsp
from tests.execution.running import ran
from tests.execution.seeded_faults import KINDS, outcomes
from tests.saved_model.models import REQUESTS, cnn_model
from tflsp.graph.examples import constant, float_node, node, placeholder
from tflsp.graph.model import model_from_text

SEEDS = int(os.environ.get("TFLSP_SEEDS", len(KINDS)))
IMAGE = REQUESTS["cnn"]


@pytest.mark.slow
def test_a_seeded_fault_is_found_where_it_was_made(saved_models, tmp_path):
    found = islice(outcomes(saved_models, tmp_path), SEEDS)
    assert [outcome for outcome in found if not outcome.is_hit] == []


@pytest.fixture(scope="module")
def frozen(saved_models):
    return tflsp.freeze(saved_models["cnn"], signature="serving_default")


def test_a_second_export_is_paired_whatever_its_names(saved_models, tmp_path):
    model = cnn_model()
    model.get_layer("conv2").activation = lambda x: x * 2
    model.export(tmp_path / "again", verbose=False)
    found = tflsp.run(saved_models["cnn"], IMAGE, against=tmp_path / "again").first_divergence
    assert found.node.node.name == "net/conv2/Relu"
    assert [layer.name for layer, _ in found.layers] == ["net/conv2", "net/mean", "net/classes"]


def test_freezing_and_folding_are_no_divergence_and_hide_none(saved_models, frozen):
    folded = tflsp.transform(frozen, "fold_constants fold_batch_norms")
    report = tflsp.run(saved_models["cnn"], IMAGE, against=folded)
    assert (report.is_sound, report.first_divergence) == (True, None)
    changed = tflsp.transform(folded, "rename_op(old_op_name=Mean, new_op_name=Max)")
    found = tflsp.run(saved_models["cnn"], IMAGE, against=changed).first_divergence
    assert found.node.node.name == "net/mean/Mean"
    assert found.change == "the other model has Max in its place"


def test_quantising_parts_at_the_first_quantised_weight(saved_models, frozen):
    quantised = tflsp.transform(frozen, "quantize_weights(minimum_size=200)")
    report = tflsp.run(saved_models["cnn"], IMAGE, against=quantised, tolerance=1e-7)
    assert report.first_divergence.node.label == "conv2/kernel"
    assert tflsp.run(saved_models["cnn"], IMAGE, against=quantised, tolerance=0.01).is_sound


def test_in_a_loop_the_round_is_named(b, old_control_flow):
    def build(activation):
        with b.graph(old_control_flow):
            step = lambda i, x: (i + 1, activation(x * 2, name="act"))  # noqa: E731
            b.tf.identity(b.tf.while_loop(lambda i, _: i < 5, step, (0, b.input(1)))[1], "y")
        return b.model()

    report = ran(build(b.tf.nn.relu), ["y"], against=build(b.tf.nn.relu6), x=[1])
    found = report.first_divergence
    assert (found.node.op, found.round, found.difference.largest) == ("Relu", 2, 2)
    assert "in round 2 of its loop" in found.message
    assert report.agreements["y"].largest_difference == 32 - 6


def test_a_node_that_only_the_other_model_has_is_named_beside_its_reader():
    start = placeholder("x", 2) + float_node("a", "Neg", "x")
    one = model_from_text(start + float_node("y", "Exp", "a"))
    other = model_from_text(start + float_node("cap", "Relu", "a") + float_node("y", "Exp", "cap"))
    found = ran(one, against=other, x=[1, -1]).first_divergence
    assert found.node.label == "y"
    assert found.change == 'it reads "a", and in the other model Relu "cap"'


def test_integers_that_a_float_cannot_tell_apart_diverge():
    def adding(number):
        offset = constant("offset", f"int64_val: {number}", dtype="DT_INT64")
        added = node("y", "AddV2", "x", "offset", T="type: DT_INT64")
        return model_from_text(placeholder("x", 1, dtype="DT_INT64") + offset + added)

    found = ran(adding(-(2**60)), against=adding(1 - 2**60), x=[0]).first_divergence
    assert (found.node.label, found.difference.largest) == ("offset", 1)


def test_the_command_exits_with_1_and_gives_the_node_as_json(cli, tmp_path):
    for op in ("Abs", "Relu"):
        graph = placeholder("x", 2) + float_node("a", op, "x") + float_node("y", "Neg", "a")
        (tmp_path / f"{op}.pbtxt").write_text(graph)
    flags = "run", tmp_path / "Abs.pbtxt", "--against", tmp_path / "Relu.pbtxt", "--input"
    assert cli(*flags, "x=[1, 2]").status == 0
    status, out, _ = cli(*flags, "x=[1, -2]", "--format=json")
    found = json.loads(out)["first_divergence"]
    assert (status, found["node"], found["function"], found["difference"]) == (1, "a", None, 2)
