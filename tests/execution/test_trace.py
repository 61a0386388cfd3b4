import numpy as np
import pytest

import tflsp
from tests.execution.running import assert_statistics_are_numpys, ran, traced_as
from tflsp.errors import TflspError

X = np.array([[0.5, -1, 2], [3, 0, -0.25]], "float32")


def test_each_call_of_a_function_has_its_own_statistics_and_value(b):
    with b.graph():
        square = b.tf.function(lambda x: b.tf.square(x, "square") + 1, autograph=False)
        b.tf.identity(square(square(b.input(2, 3))), "y")
    report = ran(b.model(), trace=True, x=X)
    first, second = traced_as(report, "square")
    assert_statistics_are_numpys(first, [X**2])
    assert_statistics_are_numpys(second, [(X**2 + 1) ** 2])
    values = ran(b.model(), [first.label], x=X).values
    assert list(values) == [first.label, f"{first.label}#2"]
    np.testing.assert_array_equal(list(values.values()), [X**2, (X**2 + 1) ** 2])


def test_a_branch_that_is_not_taken_is_shown_as_such(b, old_control_flow):
    with b.graph(old_control_flow):
        x, flag = b.input(2, 3), b.input(name="flag", dtype="bool")
        b.tf.identity(b.tf.cond(flag, lambda: b.tf.exp(x), lambda: b.tf.abs(x)), "y")
    report = ran(b.model(), trace=True, x=X, flag=False)
    [skipped], [taken] = traced_as(report, "Exp"), traced_as(report, "Abs")
    assert (skipped.runs, str(skipped)) == (0, "not run")
    assert_statistics_are_numpys(taken, [abs(X)])
    values = ran(b.model(), [skipped.label, taken.label], x=X, flag=False).values
    assert values[skipped.label] is None
    np.testing.assert_array_equal(values[taken.label], abs(X))


def test_a_loops_statistics_are_over_all_rounds(b, old_control_flow):
    def repeat(count, body, start):
        step = lambda i, x: (i + 1, body(x))  # noqa: E731
        return b.tf.while_loop(lambda i, _: i < count, step, (0, start))[1]

    with b.graph(old_control_flow):
        inner = lambda x: repeat(2, lambda x: x * -2, x)  # noqa: E731
        b.tf.identity(repeat(3, inner, b.input(2, 3)), "y")
    report = ran(b.model(), trace=True, x=X)
    [doubled] = [traced for traced in report.tensors if traced.tensor.node.op == "Mul"]
    assert_statistics_are_numpys(doubled, [X * (-2) ** n for n in range(1, 7)])
    np.testing.assert_array_equal(report.values["y"], X * 64)
    with pytest.raises(TflspError, match="inside a loop"):
        ran(b.model(), [doubled.label], x=X)


def test_statistics_of_every_kind_of_tensor(b):
    large = np.random.default_rng(0).normal(3, 1, 100_000).astype("float32")
    values = {
        "large": large,
        "large_nan": np.append(large, np.float32([np.nan, np.inf])),
        "large_huge": large * np.float32(1e37),
        "infinite": np.float64([1, -np.inf]),
        "half": np.float16([60000, 60000, -1]),
        "flags": np.array([True, False, True]),
        "wide": np.int64([2**62 + 1, -3]),
        "unsigned": np.uint64([2**64 - 1, 7]),
        "empty": np.zeros((2, 0), "float32"),
        "text": np.array([b"a"], object),
    }
    with b.graph():
        for name, value in values.items():
            b.tf.constant(value, name=name)
        b.tf.bitcast(np.uint8([3, 250]), b.tf.quint8, "levels")
    report = ran(b.model(), [*values, "levels"], trace=True)
    for name, value in {**values, "levels": np.uint8([3, 250])}.items():
        assert_statistics_are_numpys(*traced_as(report, name), [value])
    assert traced_as(report, "wide")[0].statistics.max == 2**62 + 1
    assert traced_as(report, "unsigned")[0].statistics[:2] == (7, 2**64 - 1)


def test_a_keras_models_layers_are_traced_as_keras_computes_them(saved_models):
    import keras

    from tests.saved_model.models import REQUESTS, cnn_model

    model, names = cnn_model(), {"act": "net/act/Relu", "pool": "net/pool/MaxPool2d"}
    layers = keras.Model(model.input, {name: model.get_layer(name).output for name in names})
    report = tflsp.run(saved_models["cnn"], REQUESTS["cnn"], trace=True)
    for layer, value in layers(REQUESTS["cnn"]["image"]).items():
        assert_statistics_are_numpys(*traced_as(report, names[layer]), [value])


def test_a_failure_is_placed_on_its_node_inside_a_function(b):
    with b.graph():
        pick = b.tf.function(lambda i: b.tf.gather([1.0, 2.0], i, name="pick"), autograph=False)
        b.tf.identity(pick(b.input(None, dtype="int32")), "y")
    for trace in (False, True):
        with pytest.raises(TflspError, match=r'GatherV2 "pick" in function .* is not in \[0, 2\)'):
            ran(b.model(), trace=trace, x=[5])
