"""TensorFlow 2.22's import dies with a segmentation fault on each graph with an error here."""

import pytest

from tests.checks.graphs import X, faults
from tflsp.graph.examples import function, library, node

FLOATS = "list { type: DT_FLOAT }"


def as_op(name, callee, argument):
    return node(name, callee, argument)


def partitioned(name, callee, argument, **attrs):
    target = f'func {{ name: "{callee}" }}'
    return node(name, "PartitionedCall", argument, Tin=FLOATS, Tout=FLOATS, f=target, **attrs)


def calling(call, name, callee, **attrs):
    ret = "c:o:0" if call is as_op else "c:output:0"
    return function(call("c", callee, "a", **attrs), ret=ret, name=name)


@pytest.mark.parametrize("call", [as_op, partitioned])
def test_recursion_is_an_error_once_the_top_level_calls_it(call):
    direct = library(calling(call, "f", "f"))
    mutual = library(calling(call, "f", "g"), calling(call, "g", "h"), calling(call, "h", "g"))
    for functions in (direct, mutual):
        assert faults(X + functions) == []
        assert faults(X + call("y", "f", "x") + functions) == ["error cycle c"]


def test_a_call_that_import_does_not_follow_may_recurse():
    own = calling(partitioned, "f", "f", _disable_call_shape_inference="b: true")
    assert faults(X + partitioned("y", "f", "x") + library(own)) == []
