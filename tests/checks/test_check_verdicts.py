"""Each fault once, at its cause; and an error exactly where TensorFlow's import fails."""

import random

import pytest

from tests.checks import mutations
from tests.checks.graphs import X, faults, findings
from tflsp.graph.examples import FLOAT, INT, constant, function, library, node, shape
from tflsp.graph.model import model_from_text
from tflsp.graph.reading import read_model
from tflsp.syntax.schema import protos

RELU = node("r", "Relu", "a", T=FLOAT)
FLOATS = "list { type: DT_FLOAT }"


def relu(*inputs, name="y", **attrs):
    return node(name, "Relu", *inputs, **{"T": FLOAT, **attrs})


def call(callee="f", **attrs):
    return node(
        "c",
        "PartitionedCall",
        "x",
        Tin=FLOATS,
        Tout=FLOATS,
        f=f'func {{ name: "{callee}" }}',
        **attrs,
    )


def on(device):
    return node("y", "NoOp", device=device)


GRAPHS = {
    "forward reference": (relu("x") + X, []),
    "odd but valid names": (node("a>b", "NoOp") + node(".a", "NoOp") + node("0/", "NoOp"), []),
    "underscore": (node("_a", "NoOp"), ["error invalid-name _a"]),
    "accent": (node("é", "NoOp"), ["error invalid-name é"]),
    "no op": (node("a", ""), ["error unknown-op a"]),
    "port 00": (X + relu("x:00"), []),
    "negative port": (X + relu("x:-1"), ["error dangling-input y"]),
    "control with a port": (X + relu("x", "^x:0"), ["error dangling-input y"]),
    "control twice": (X + relu("x", "^x", "^x"), []),
    "own control": (X + relu("x", "^y"), ["error cycle y"]),
    "data from a NoOp": (node("n", "NoOp") + relu("n"), ["error output-index y"]),
    "two cycles in one component": (
        node("a", "NoOp", "^b", "^c") + node("b", "NoOp", "^a") + node("c", "NoOp", "^a"),
        ["error cycle a"],
    ),
    "two components": (
        node("a", "NoOp", "^b") + node("b", "NoOp", "^a") + node("c", "NoOp", "^a", "^c"),
        ["error cycle a", "error cycle c"],
    ),
    "loop": (
        X
        + node("m", "Merge", "x", "n", T=FLOAT, N="i: 2")
        + node("n", "NextIteration", "m", T=FLOAT),
        [],
    ),
    "merge without a loop": (
        X + node("m", "Merge", "x", "y", T=FLOAT, N="i: 2") + relu("m"),
        ["error cycle m"],
    ),
    "loop without an entry": (
        node("m", "Merge", "n", "n", T=FLOAT, N="i: 2") + node("n", "NextIteration", "m", T=FLOAT),
        ["error cycle m"],
    ),
    "devices": (on("/job:a/replica:0/task:1/device:GPU:*"), []),
    "old device": (on("/gpu:0"), []),
    "bad device": (on("/gpu0"), ["error field-value y"]),
    "two devices": (on("/gpu:0/cpu:0"), ["error field-value y"]),
    "repeated last value": (constant("c", "float_val: 1", 4), []),
    "unknown size": (constant("c", "", -1), ["error tensor-value c"]),
    "short content, used": (
        X
        + constant("c", 'tensor_content: "abcd"', 2, dtype="DT_INT32")
        + node("y", "Reshape", "x", "c", T=FLOAT),
        ["error tensor-value c"],
    ),
    "wrong value field": (constant("c", "int_val: 1", 1), ["warning tensor-value c"]),
    "constant's dtype attr": (
        constant("c", "").replace("{ type: DT_FLOAT", "{ type: DT_BOOL") + relu("c"),
        ["error tensor-value c"],
    ),
    "ref dtype": (node("x", "Placeholder", dtype="type: DT_FLOAT_REF"), ["error attr-value x"]),
    "dtype 77": (node("x", "Placeholder", dtype="type: 77") + relu("x"), ["error attr-value x"]),
    "empty value": (node("x", "Placeholder", dtype=""), ["error attr-value x"]),
    "empty value with a default": (node("x", "Placeholder", dtype=FLOAT, shape=""), []),
    "size -2": (node("x", "Placeholder", dtype=FLOAT, shape=shape(-2)), ["error attr-value x"]),
    "scalar for a list": (
        X + node("y", "Squeeze", "x", T=FLOAT, squeeze_dims="i: 1"),
        ["error attr-value y"],
    ),
    "disallowed dtype": (
        X + relu("x", T="type: DT_BOOL") + relu("y", name="z"),
        ["error attr-value y"],
    ),
    "below the minimum": (X + node("y", "AddN", T=FLOAT, N="i: 0"), ["error attr-value y"]),
    "three strides": (
        node("x", "Placeholder", dtype=FLOAT)
        + node(
            "y", "Conv2D", "x", "x", T=FLOAT, strides="list { i: [1, 1, 1] }", padding='s: "SAME"'
        ),
        ["error attr-value y"],
    ),
    "wrong T blames one node": (
        X + node("y", "Mul", "x", "x", T=INT) + relu("y", name="z"),
        ["error type-mismatch y"],
    ),
    "default dtype": (
        X
        + node("i", "Placeholder", dtype="type: DT_INT64")
        + node("y", "Reshape", "x", "i", T=FLOAT),
        ["error type-mismatch y"],
    ),
    "wrong N": (X + node("y", "AddN", "x", T=FLOAT, N="i: 2"), ["error input-count y"]),
    "two faults in a node": (
        X + node("y", "Mul", "gone", "x:1", T=FLOAT),
        ["error dangling-input y", "error output-index y"],
    ),
    "unknown attr": (X + relu("x", extra="i: 1"), ["warning unknown-attr y"]),
    "_class as a string": (X + relu("x", _class='s: "loc:@x"'), ["error attr-value y"]),
    "_class without loc": (X + relu("x", _class='list { s: "q" }'), []),
    "no recorded shape": (X + relu("x", _output_shapes="list {}"), ["error stale-output-shapes y"]),
    "old op, old graph": (X + node("y", "BatchMatrixDiag", "x", T=FLOAT), []),
    "old op": (
        X + node("y", "BatchMatrixDiag", "x", T=FLOAT) + "versions { producer: 27 }",
        ["error removed-op y"],
    ),
    "future graph": (X + "versions { min_consumer: 999999 }", ["error field-value None"]),
    "missing function": (X + call("g"), ["warning dangling-reference c"]),
    "call without its result": (
        X + call().replace(f'"Tout" value {{ {FLOATS}', '"Tout" value {') + library(function(RELU)),
        ["error attr-value c"],
    ),
    "call without its argument": (
        X
        + call().replace(f'"Tin" value {{ {FLOATS}', '"Tin" value {').replace('input: "x"', "")
        + library(function(RELU)),
        ["error attr-value c"],
    ),
    "call with a result too many": (
        X
        + call().replace('"Tout" value { list {', '"Tout" value { list { type: DT_FLOAT')
        + library(function(RELU)),
        ["warning attr-value c"],
    ),
    "function twice": (library(function(RELU), function(RELU)), []),
    "two functions, one name": (
        library(function(RELU), function(RELU, node("n", "NoOp"))),
        ["error duplicate-name None"],
    ),
    "function named as an op": (
        library(function(RELU, name="Tanh")),
        ["error duplicate-name None"],
    ),
    "gradient": (
        library(function(RELU), 'gradient { function_name: "f" gradient_func: "g" }'),
        ["error dangling-reference None"],
    ),
    "call within a call": (
        X
        + call("g")
        + library(
            function(relu("q", name="r")), function(node("r", "f", "a"), ret="r:o:0", name="g")
        ),
        ["error dangling-input r"],
    ),
    "call that opts out": (
        X + call(_disable_call_shape_inference="b: true") + library(function(relu("q", name="r"))),
        ["warning dangling-input r"],
    ),
}

# A function, and what is found in it if a node calls it.
FUNCTIONS = {
    "sound": (function(RELU), None),
    "other forms of input": (
        function(relu("a:0", "^a", name="_q"), relu("_q:activations", name="r")),
        None,
    ),
    "stale colocation": (function(relu("a", name="r", _class='list { s: "loc:@gone" }')), None),
    "dangling": (function(relu("q", name="r")), "error dangling-input r"),
    "top-level form of input": (function(RELU, relu("r:0")), "error dangling-input y"),
    "output name": (function(RELU, relu("r:output:0")), "error output-index y"),
    "argument's port": (function(relu("a:1", name="r")), "error output-index r"),
    "dtype": (function(relu("a", name="r", T=INT)), "error type-mismatch r"),
    "count": (function(relu("a", "a", name="r")), "error input-count r"),
    "no T": (function(node("r", "Relu", "a")), "error missing-attr r"),
    "wrong attr that shapes need": (
        function(RELU, node("y", "Unpack", "a", T=FLOAT, num="i: 2", axis="f: 0")),
        "error attr-value y",
    ),
    "no attr that only running needs": (
        function(RELU, node("y", "CheckNumerics", "a", T=FLOAT)),
        "warning missing-attr y",
    ),
    "dtype that is no dtype": (
        function(node("k", "Placeholder", dtype="i: 1"), relu("k:output:0", name="r")),
        "error attr-value k",
    ),
    "named as an argument": (function(RELU, node("a", "NoOp")), "error invalid-name a"),
    "cycle": (function(RELU, relu("y:activations:0")), "error cycle y"),
    "result": (function(RELU, ret="q:y:0"), "error dangling-reference None"),
    "no result": (function(RELU, ret=None), "error dangling-reference None"),
    "result's dtype": (
        function(node("r", "Shape", "a", T=FLOAT), ret="r:output:0"),
        "error type-mismatch None",
    ),
    "recorded shape": (
        function(relu("a", name="r", _output_shapes="list {}")),
        "warning stale-output-shapes r",
    ),
    "disallowed dtype": (
        function(
            RELU,
            node("b", "Cast", "a", SrcT=FLOAT, DstT="type: DT_BOOL"),
            node("z", "Sqrt", "b:y:0", T="type: DT_BOOL"),
        ),
        "warning attr-value z",
    ),
}
for name, (text, fault) in FUNCTIONS.items():
    GRAPHS[f"called: {name}"] = (X + call() + library(text), [fault] if fault else [])
    lenient = [fault.replace("error", "warning")] if fault else []
    GRAPHS[f"not called: {name}"] = (X + library(text), lenient)
GRAPHS["shape from the caller"] = (
    X + node("c", "f", "x") + library(function(RELU, node("m", "MatMul", "a", "a", T=FLOAT))),
    ["error shape-mismatch m"],
)
GRAPHS["shape from one of two callers"] = (
    X
    + node("square", "Placeholder", dtype=FLOAT, shape=shape(3, 3))
    + node("fine", "f", "square")
    + node("c", "f", "x")
    + library(function(RELU, node("m", "MatMul", "a", "a", T=FLOAT))),
    ["error shape-mismatch c"],
)
GRAPHS["shape recorded in a function"] = (
    node("x", "Placeholder", dtype=FLOAT)
    + call()
    + library(
        function(
            relu("a", name="r", _output_shapes=f"list {{ {shape(2, 3)} }}"),
            node("m", "MatMul", "r:activations:0", "r:activations:0", T=FLOAT),
        )
    ),
    ["warning shape-mismatch m"],
)


@pytest.mark.parametrize("name", GRAPHS)
def test_the_verdict_is_tensorflows(name, tf):
    text, expected = GRAPHS[name]
    assert faults(text) == expected
    refusal = mutations.refusal(tf, model_from_text(text).message())
    assert (refusal is not None) == any(fault.startswith("error") for fault in expected), refusal


def test_single_mutations_get_tensorflows_verdict(tf, cases):
    graphs = [
        read_model(cases / "optimizer_added" / "graph.pbtxt").message(),
    ]

    @tf.function(autograph=False)
    def step(values):
        product = tf.nn.relu(tf.matmul(values, tf.ones([3, 4])))
        return tf.cond(tf.reduce_sum(product) > 0, lambda: product, lambda: -product)

    with tf.Graph().as_default() as graph:
        image = tf.compat.v1.placeholder(tf.float32, [None, 8, 8, 3])
        pooled = tf.nn.max_pool2d(
            tf.nn.conv2d(image, tf.ones([3, 3, 3, 3]), 1, "SAME"), 2, 2, "VALID"
        )
        tf.concat(tf.split(step(tf.reshape(pooled, [-1, 3])), 2, 1), 0)
    graphs.append(
        protos.GraphDef.FromString(graph.as_graph_def(add_shapes=True).SerializeToString())
    )
    refused = 0
    for seed in range(160):
        graph_def, words = mutations.mutated(graphs[seed % 2], random.Random(seed))
        refusal = mutations.refusal(tf, graph_def)
        assert mutations.disagreement(graph_def, refusal) is None, f"seed {seed}: {words}"
        refused += refusal is not None
    assert 60 < refused < 150


@pytest.mark.parametrize(
    "data", ["float_val: [1, 2, 3]", 'tensor_content: "abcd"', f'tensor_content: "{"a" * 20000}"']
)
def test_data_that_does_not_fit_is_an_error_though_import_defers_it(data):
    assert faults(constant("c", data, 2)) == ["error tensor-value c"]


def test_reading_a_variable_as_another_dtype_is_a_type_mismatch():
    text = node("v", "VarHandleOp", dtype=FLOAT, shape=shape(2))
    text += node("read", "ReadVariableOp", "v", dtype=INT)
    assert faults(text) == ["error type-mismatch read"]


def test_a_bad_escape_in_a_large_constant():
    content = f'tensor_content: "{"a" * 19999}\\777"'
    assert faults(constant("c", content, 20000, dtype="DT_UINT8")) == ["error syntax c"]


def test_users_of_a_node_that_lost_its_name_are_not_blamed():
    assert faults(X.replace("name:", "nmae:") + relu("x")) == ["error unknown-field None"]


def test_a_git_lfs_pointer_in_an_editor():
    (finding,) = findings("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n")
    assert "git lfs pull" in finding.message


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("Relu66", 'did you mean "Relu6"?'),
        ("GatherTree", "tf.contrib.seq2seq"),
        ("RingAllreduce", "if it is a custom op"),
    ],
)
def test_kinds_of_unknown_op(op, words):
    (finding,) = findings(X + node("y", op, "x"))
    assert words in finding.message


def meta_graph(tf, change):
    with tf.Graph().as_default():
        variable = tf.compat.v1.get_variable("w", [2])
        tf.compat.v1.add_to_collection("outputs", tf.identity(variable, name="out"))
        meta = tf.compat.v1.train.Saver().export_meta_graph()
    meta.signature_def["serve"].outputs["y"].name = "out:0"
    change(meta)
    return meta


def remove(meta, name):
    meta.graph_def.node.remove(next(node for node in meta.graph_def.node if node.name == name))


META_CHANGES = {
    "none": (lambda meta: None, []),
    "signature": (
        lambda m: setattr(m.signature_def["serve"].outputs["y"], "name", "out:1"),
        ["warning"],
    ),
    "saver": (lambda meta: remove(meta, "save/restore_all"), ["warning"]),
    "collection": (lambda meta: remove(meta, "out"), ["error", "warning"]),
    "variable": (lambda meta: remove(meta, "w/Assign"), ["error", "error"]),
}


@pytest.mark.parametrize("name", META_CHANGES)
def test_a_meta_graphs_references(name, tf):
    change, severities = META_CHANGES[name]
    meta = meta_graph(tf, change)
    text = str(meta)
    assert faults(text) == [f"{severity} dangling-reference None" for severity in severities]
    for finding in findings(text):
        marked = text.splitlines()[finding.line - 1][finding.column - 1 : finding.end_column - 1]
        assert marked.strip('"') in finding.message
    with tf.Graph().as_default():
        try:
            tf.compat.v1.train.import_meta_graph(meta)
        except (KeyError, ValueError):
            assert "error" in severities
        else:
            assert "error" not in severities
