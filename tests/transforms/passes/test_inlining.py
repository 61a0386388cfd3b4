import pytest

from tests.transforms.passes.bench import by_name, ops_of
from tflsp.commands.transform.edited_model import transform_model
from tflsp.graph.order import dependency_order

INLINE = "inline_partitionedcall"


def function(b, body):
    return b.tf.function(body, autograph=False)


def test_equals_upstream(b):
    with b.graph():
        pair = function(b, lambda x, z: (x * z + 1, -z))(b.input(2), b.input(2, name="z"))
        b.tf.add(*pair, "y")
    b.equals_upstream(INLINE, ["x", "z"], ["y"])
    b.holds(INLINE)


def test_nested_calls_and_a_second_named_output(b):
    with b.graph():
        inner = function(b, lambda x: b.tf.math.top_k(x, 2).indices)
        outer = function(b, lambda x: inner(x) + inner(-x))
        b.tf.identity(outer(b.input(5)), "y")
    result = b.holds(INLINE)
    assert "PartitionedCall" not in [node.op for node in result.node]
    assert result.library == b.graph_def.library


def test_an_output_keeps_its_name(b):
    with b.graph():
        function(b, lambda x: (x, x + 1))(b.input(2))
    b.graph_def.node[-1].name = "y"
    result = b.holds(INLINE, outputs=["y:1"], output="y:1")
    assert by_name(result)["y"].op == "IdentityN"


@pytest.mark.parametrize("flag", [True, False])
def test_a_call_in_a_branch_stays_in_it(b, flag):
    with b.graph():
        x, constant = b.input(), function(b, lambda x: b.tf.constant(7.0))
        b.tf.identity(
            b.tf.cond(b.input(name="flag", dtype="bool"), lambda: constant(x), lambda: x), "y"
        )
    b.holds(INLINE, flag=flag)


def test_calls_inside_a_loop_function(b):
    with b.graph(old_control_flow=False):
        double = function(b, lambda x: x * 2)
        looped = b.tf.while_loop(
            lambda i, _: i < 3, lambda i, x: (i + 1, double(x)), (0, b.input(2))
        )
        b.tf.identity(looped[1], "y")
    assert "PartitionedCall" not in ops_of(b.holds(INLINE))


def test_effects_of_a_stateful_call_are_kept(b):
    with b.graph():
        total = b.tf.Variable(0.0, name="total")

        def add(x):
            total.assign(x)
            return -x

        with b.tf.control_dependencies([function(b, add)(b.input())]):
            b.tf.identity(total.read_value(), "y")
    b.skips(INLINE, "stateful=true inlines too")
    assert b.run(b.holds(f"{INLINE}(stateful=true)"), x=5) == 5


def test_a_call_inside_a_call_waits_for_the_outer_control_inputs(b):
    with b.graph():
        total = b.tf.Variable(0.0, name="total")

        def reset(x):
            total.assign(7.0, name="second", read_value=False)
            return -x

        def serve(x):
            total.assign(x, name="first", read_value=False)
            return function(b, lambda x: function(b, reset)(x))(x)

        b.tf.identity(function(b, serve)(b.input()), "y")
    nodes = b.imported(b.holds(f"{INLINE}(stateful=true)")).get_operations()
    first, second = (next(n for n in nodes if n.name.endswith(end)) for end in ("first", "second"))
    awaited, _ = dependency_order(
        [second], lambda n: [*(t.op for t in n.inputs), *n.control_inputs]
    )
    assert first in awaited


@pytest.mark.parametrize("call", [INLINE, "remove_nodes(op=Identity)", "merge_duplicate_nodes"])
def test_a_branch_that_gets_one_tensor_twice_survives_the_optimizer(b, call):
    def choose(x, y):
        return b.tf.cond(x[0] > 0, lambda: x + (x + y), lambda: y / 2)

    with b.graph(old_control_flow=False):
        x = b.input(2)
        if call == INLINE:
            y = function(b, choose)(x, x)
        else:
            y = choose(b.tf.identity(x), b.tf.identity(x))
        b.tf.negative(y, "y")
    with b.v1.Session(graph=b.imported(b.ours(call, outputs=["y"]))) as session:
        assert session.run("y:0", {"x:0": [1, 2]}).tolist() == [-3, -6]


def test_a_function_that_calls_itself_is_inlined_once(b):
    with b.graph():
        function(b, lambda x: -x)(b.input(2))
    call, [body] = b.graph_def.node[-1], b.graph_def.library.function
    again = body.node_def.add()
    again.CopyFrom(call)
    again.name, again.input[0] = "again", body.signature.input_arg[0].name
    # TensorFlow cannot be the judge here: importing such a function overflows its stack.
    [report] = transform_model(b.model(), INLINE).reports
    assert report.changes == ['inlined 1 call ("PartitionedCall")']
    assert "its function calls itself" in report.notes[0]
