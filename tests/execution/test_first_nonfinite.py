import numpy as np
import pytest

from tests.execution.running import ran
from tflsp.graph.examples import constant, float_node, placeholder
from tflsp.graph.model import model_from_text


def named(report):
    return report.first_nonfinite.node.node.name


@pytest.mark.parametrize(
    ("op", "inputs", "x", "cause"),
    [
        ("Log", ["x"], [1, -1], "the log of a negative number"),
        ("Log", ["x"], [1, 0], "the log of zero"),
        ("Sqrt", ["x"], [1, -1], "the square root of a negative number"),
        ("RealDiv", ["one", "x"], [1, 0], "a division by zero"),
        ("RealDiv", ["x", "x"], [1, 0], "zero divided by zero"),
        ("Exp", ["x"], [1, 100], "an overflow"),
    ],
)
def test_the_cause_is_told_by_the_op_and_its_inputs(op, inputs, x, cause):
    graph = placeholder("x", 2) + constant("one", "1") + float_node("bad", op, *inputs)
    found = ran(model_from_text(graph + float_node("y", "Sub", "bad", "bad")), x=x).first_nonfinite
    assert (found.node.label, found.kind, found.cause) == ("bad", "op", cause)
    assert found.inputs[-1].statistics[:2] == (min(x), max(x))


def test_an_input_or_a_weight_that_holds_one_is_named():
    graph = placeholder("x", 2) + constant("w", "1, 2", 2) + float_node("y", "Mul", "x", "w")
    found = ran(model_from_text(graph), x=[1, np.inf]).first_nonfinite
    assert found.message == 'the input "x" holds infinity'
    found = ran(model_from_text(graph.replace("1, 2", "1, nan")), x=[1, 2]).first_nonfinite
    assert found.message == 'the weight "w" holds NaN'


def test_a_masks_infinity_is_no_finding_and_hides_none(b):
    with b.graph():
        x = b.input(3)
        attention = b.tf.nn.softmax(b.tf.add(x, [0, 0, -np.inf]))
        b.tf.multiply(attention, b.tf.sqrt(x, "root"), "y")
        b.tf.nn.softmax(b.tf.add([0, 0, -np.inf], b.tf.math.log(x, "log")), name="z")
    report = ran(b.model(), ["y", "z"], trace=True, x=[1, 2, 3])
    assert (report.first_nonfinite, report.is_sound) == (None, True)
    assert named(ran(b.model(), ["y"], x=[1, -2, 3])) == "root"
    assert named(ran(b.model(), ["z"], x=[1, -2, 3])) == "log"


def test_a_nan_that_is_replaced_is_not_blamed_for_a_later_one(b):
    with b.graph():
        x = b.input(2)
        safe = b.tf.where(x > 0, b.tf.math.log(x), 0)
        b.tf.math.reciprocal(safe, "y")
    assert named(ran(b.model(), x=[2, -1])) == "y"


def test_a_nan_that_pooling_turns_into_the_lowest_float_is_still_the_cause(b):
    with b.graph():
        pooled = b.tf.nn.max_pool2d(b.tf.sqrt(b.input(1, 2, 2, 1), "root"), 2, 2, "VALID")
        b.tf.multiply(pooled, 2, "y")
    assert named(ran(b.model(), x=-np.ones((1, 2, 2, 1)))) == "root"


def test_a_variable_is_not_blamed_for_what_the_run_assigns_to_it(b):
    with b.graph():
        total = b.v1.Variable([1.0, 2.0], name="total")
        b.tf.negative(total.assign_add(b.tf.math.log(b.input(2), "log")), "y")
    assert named(ran(b.model(), ["y"], initialize=True, x=[1, -1])) == "log"


def test_in_a_loop_the_round_is_named(b, old_control_flow):
    def step(i, x, logs):
        return i + 1, x - 1, logs.write(i, b.tf.math.log(x, "log"))

    with b.graph(old_control_flow):
        start = 0, b.input(2), b.tf.TensorArray("float32", 6)
        b.tf.identity(b.tf.while_loop(lambda i, *_: i < 6, step, start)[2].stack(), "y")
    found = ran(b.model(), ["y"], x=[9, 2.5]).first_nonfinite
    assert (found.node.op, found.round) == ("Log", 3)
    assert "in round 3 of its loop" in found.message
    assert found.inputs[0].statistics[:2] == (-0.5, 6)
