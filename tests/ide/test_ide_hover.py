import re
import struct

import pytest

from tests.ide.screen import META_GRAPH, T_FLOAT, at_cursor, point
from tflsp.analysis.analyzer import Analyzer
from tflsp.analysis.snapshot import Settings
from tflsp.engine.client import shared_engine
from tflsp.graph.examples import constant, float_node, placeholder
from tflsp.graph.model import model_from_text
from tflsp.ide.features.hover import hover
from tflsp.syntax import tensor_data
from tflsp.syntax.printer import print_string

PRODUCT = (
    placeholder("x", -1, 3)
    + constant("w", "float_val: [1, 2, 3, 4, 5.5]", 3, 2)
    + f'node {{ name: "y" op: "MatMul" input: "x" input: "w" input: "^w" device: "/gpu:0" {T_FLOAT}'
    ' attr { key: "transpose_a" value { b: false } } }\n' + float_node("z", "Relu", "y")
)


def shown(text, marker="", path=None, markdown=False):
    found = hover(*at_cursor(point(text, marker), path), markdown)
    return found and found.text


def test_a_node():
    assert shown(PRODUCT, 'name: "$0y"', markdown=True).split("\n") == [
        "**`y`** · `MatMul`",
        "",
        'Multiply the matrix "a" by the matrix "b".',
        "",
        "**Inputs**",
        "- `a`: `float32[?,3]` from `x`",
        "- `b`: `float32[3,2]` from `w`",
        "",
        "**After**: `w`",
        "",
        "**Outputs**",
        "- `product`: `float32[?,2]`",
        "",
        "**Cost if the first size is 1**: 12 FLOPs, 24 B of weights, 8 B of output",
        "",
        "**Attrs**",
        "- `T` = `float32`",
        "- `transpose_a` = `false`",
        "",
        "**Device**: `/gpu:0`",
        "",
        "**Used by**: `z`",
    ]


def test_an_input_shows_its_role_and_then_its_node():
    text = shown(PRODUCT, 'input: "w$0"')
    assert text.startswith("w: float32[3,2], input b of MatMul\n\nw · Const")
    assert "Values: [[1, 2], [3, 4], [5.5, 5.5]]" in text


def test_shapes_show_beside_faults():
    broken = 'node { name: "bad" op: "Relu" input: "gone" attr { key: \n' + PRODUCT
    assert "float32[?,2]" in shown(broken, 'name: "z$0"')
    assert "gone (no such node)" in shown(broken, 'name: "b$0ad"')
    assert shown(broken, "go$0ne") is None


def test_an_op_and_an_attr():
    conv = 'node { name: "c" op: "Conv2D" attr { key: "data_format" value { s: "NHWC" } } }'
    op = shown(conv, "Conv$02D")
    assert op.startswith("Conv2D(input: T, filter: T) -> output: T\n\nComputes a 2-D convolution")
    assert "- padding: string, required, one of SAME, VALID, EXPLICIT" in op
    attr = shown(conv, "data_$0format")
    assert attr.startswith("data_format: string of Conv2D\n\nSpecify the data format")
    assert attr.endswith('Default "NHWC"\n\nOne of NHWC, NCHW')


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        ('input: "val$0ue"', "value: float32[?,3], input x of AddV2"),
        ('"call:z$0:0"', "call · AddV2 in double"),
        ('op: "dou$0ble"', "- result: float32[?,3] from call:z:0"),
        ('func { name: "$0double"', "double · function of 1 node"),
        ('value { name: "in/x$0:0"', "in/x:0: float32[?,3]"),
        ('node_list { value: "$0in/x', "in/x · Placeholder"),
        ('restore_op_name: "ag$0ain"', "again · double"),
        ("loc:@$0in/x", "in/x · Placeholder"),
        ('name: "in/w$0"', "resource[] → float32[3,2]"),
        (r"\006in/$0w", "in/w:0: resource[] → float32[3,2]"),
    ],
)
def test_functions_and_the_meta_graph(marker, expected):
    assert expected in shown(META_GRAPH, marker)


def test_a_variable_shows_where_it_is_stored(cases):
    path = cases / "saver_keys/graph.pbtxt"
    stored = shown(path.read_text(), 'name: "new/w$0"', path)
    assert "- key old/w\n- float32[4] in model.ckpt-100 (named by the state file)" in stored
    assert "no saver restores" in shown(path.read_text(), 'name: "accuracy/total$0"', path)


def test_the_checkpoint_comment(cases):
    path = cases / "saver_keys/other.pbtxt"
    assert "Tensors: 1." in shown("# tflsp: checkpoint=model.$0ckpt-100\n" + PRODUCT, path=path)
    assert "No checkpoint" in shown("# tflsp: checkpoint=go$0ne\n" + PRODUCT, path=path)


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float64", "int8", "uint64", "bool", "complex64"]
)
@pytest.mark.parametrize("size", [1, 30_000])
def test_previews_agree_with_tensorflow(tf, dtype, size):
    values = tf.cast(tf.range(1, size + 1) % 3, dtype)
    with tf.Graph().as_default() as graph:
        tf.constant(values.numpy(), name="c")
    preview = re.search(r"Values: \[(.*)\]", shown(str(graph.as_graph_def()), 'name: "$0c"'))[1]
    numbers = preview.removesuffix(", …").replace("true", "1").replace("false", "0").split(", ")
    assert list(map(complex, numbers)) == list(map(complex, values[:12].numpy()))
    assert preview.endswith("…") == (size > 12)


@pytest.mark.parametrize(
    ("dtype", "sizes", "values", "expected"),
    [
        ("DT_FLOAT", [], "float_val: 0.1", "0.1"),
        ("DT_FLOAT", [500_000_000], "float_val: 2", "all 2"),
        ("DT_INT32", [2], "", "[0, 0]"),
        ("DT_INT32", [0, 3], "", "[]"),
        ("DT_STRING", [2], r'string_val: "é" string_val: "\377\n"', r'["é", "\377\n"]'),
        ("DT_INT32", [9000], "int_val: 0x7 " + "int_val: 1\n" * 8999, "[7, " + "1, " * 11 + "…]"),
    ],
    ids=range(6),
)
def test_previews(dtype, sizes, values, expected):
    assert f"Values: {expected}\n" in shown(constant("c", values, *sizes, dtype=dtype), '"$0c"')


def test_a_large_constant_is_read_only_as_far_as_it_is_shown(monkeypatch):
    content = print_string(struct.pack("<50000f", *range(50_000)))
    # Adjacent strings join.
    text = constant("c", rf'tensor_content: "\000\000" "\200?" {content}', 50_001)
    snapshot, offset = at_cursor(point(text, '"$0c"'))
    read = []
    unescape = tensor_data.unescape
    monkeypatch.setattr(tensor_data, "unescape", lambda body: read.append(body) or unescape(body))
    monkeypatch.setattr(tensor_data, "unescape_in_chunks", None)
    assert "[1, 0, 1, 2, 3, 4," in hover(snapshot, offset).text
    assert sum(map(len, read)) < 2000


def test_names_stay_text():
    name = r"`a` [x](command:run) <b>\n# *"
    text = f'node {{ name: "{name}" op: "NoOp" device: "``" }}'
    page = shown(text, "no$0de", markdown=True)
    assert page.startswith(f"**`` {name} ``** · `NoOp`")
    assert "**Device**: ``` `` ```" in page


def test_long_lists_are_cut():
    inputs = 'input: "x" ' * 3000
    count = 'attr { key: "N" value { i: 3000 } }'
    text = placeholder("x", 2) + f'node {{ name: "sum" op: "AddN" {inputs} {count} {T_FLOAT} }}'
    page = shown(text, '"su$0m"')
    assert "- inputs[15]: float32[2] from x\n- … and 2,984 more" in page
    assert "input inputs[2999] of AddN" in shown(text, '$0"  attr')


def test_before_inference_it_says_so():
    at_cursor(PRODUCT)
    quick_snapshot = Analyzer(shared_engine()).quick_snapshot(model_from_text(PRODUCT), Settings())
    text = hover(quick_snapshot, PRODUCT.index('"z"')).text
    assert "`float32[*]`" in text
    assert text.endswith("Shapes are still being inferred.")


def test_nothing_between_nodes_or_in_a_foreign_file():
    assert shown("# a $0comment\n" + PRODUCT) is None
    assert shown('animal { name: "c$0at" legs: 4 }') is None


def test_a_checkpoint_comment_that_names_a_network_share_is_not_followed(cases, monkeypatch):
    # Only on Windows does a path name a share, so a local one stands in for it.
    monkeypatch.setattr("tflsp.checkpoint.finding.is_local", lambda path: False)
    path = cases / "saver_keys/other.pbtxt"
    text = shown("# tflsp: checkpoint=model.$0ckpt-100\n" + PRODUCT, path=path)
    assert "No checkpoint" in text and "not a local path" in text
