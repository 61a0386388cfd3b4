import pytest

from tests.syntax.oracle import assert_agrees, described
from tflsp.errors import TflspError
from tflsp.graph.model import model_from_text
from tflsp.syntax.document import parse
from tflsp.syntax.kind import Kind

BEFORE = 'node {\n  name: "a"\n  op: "NoOp"\n}\n'
AFTER = 'node {\n  name: "c"\n  op: "NoOp"\n}\n'
NODE = 'node {\n  name: "b"\n  op: "Relu"\n  attr { key: "T" value { type: DT_FLOAT } }\n}\n'


def findings(text):
    return [(fault.code, text[fault.start : fault.end]) for _, fault in parse(text).faults]


@pytest.mark.parametrize(
    ("old", "new", "code", "marked"),
    [
        ("}\n}", "}", "syntax", "node"),
        ("node {\n", "", "syntax", "name"),
        ("node {", "node", "syntax", "node"),
        ('"Relu"', '"Relu" }', "syntax", "}"),
        ('"b"', '"b', "syntax", '"b'),
        ('"T"', '"T', "syntax", '"T value { type: DT_FLOAT } }'),
        ("value {", "value", "syntax", "value"),
        ("op:", "op", "syntax", "op"),
        ('"Relu"', "", "syntax", "op"),
        ('"Relu"', r'"\x"', "syntax", r'"\x"'),
        ('"Relu"', '"Relu" what is this', "syntax", "what is this"),
        ("op:", 'opp: "x" op:', "unknown-field", "opp"),
        ('"Relu"', "Relu", "field-value", "Relu"),
        ('"Relu"', '"Relu" op: "Tanh"', "field-value", "op"),
        ('"Relu"', r'"\377"', "field-value", r'"\377"'),
        ("DT_FLOAT", "DT_FLOAT i: 1", "field-value", "i"),
        ("type: DT_FLOAT", "i: 9223372036854775808", "field-value", "9223372036854775808"),
        ("type: DT_FLOAT", "i: [1]", "field-value", "i"),
    ],
)
def test_one_slip_gives_one_fault_and_loses_no_node(old, new, code, marked):
    text = BEFORE + NODE.replace(old, new, 1) + AFTER
    assert findings(text) == [(code, marked)]
    nodes = model_from_text(text).graphs[0].body.nodes
    assert [(node.name, node.damaged) for node in nodes] == [
        ("a", False),
        ("b", True),
        ("c", False),
    ]


def test_an_unclosed_function_does_not_swallow_the_next():
    text = """library {
      function { signature { name: "f" } node_def { name: "a" op: "NoOp" }
      function { signature { name: "g" } node_def { name: "b" op: "NoOp" } }
    }"""
    assert findings(text) == [("syntax", "")]
    functions = model_from_text(text).graphs[0].functions
    assert {name: list(body.by_name) for name, body in functions.items()} == {
        "f": ["a"],
        "g": ["b"],
    }


def test_a_commented_out_attr_is_no_attr():
    text = 'node {\n  name: "a"\n  op: "NoOp"\n  # attr { key: "k" value { i: 1 } }\n}\n'
    assert assert_agrees(text)
    assert parse(text).nodes[0].attrs == {}


def test_an_edit_keeps_the_other_nodes():
    document = parse(BEFORE + NODE + AFTER)
    start = len(BEFORE) + NODE.index("Relu")
    edited = document.edit(start, start + 4, "Tanh")
    assert [new is old for new, old in zip(edited.nodes, document.nodes, strict=True)][:3] == [
        True,
        False,
        True,
    ]
    assert edited.nodes[1].op == "Tanh"


def test_an_edit_at_the_end_of_a_run_of_stray_marks_equals_a_fresh_parse():
    start = "a@@@@@@@@"
    assert described(parse(start + "b: 1").edit(9, 9, " ")) == described(parse(start + " b: 1"))


def test_nesting_past_the_limit_is_one_fault():
    text = BEFORE + "node { experimental_type " + "{ args " * 100_000
    assert ["nested more than" in fault.message for _, fault in parse(text).faults] == [True]


def test_nesting_just_below_the_limit_gives_a_message():
    node = "node_def { experimental_type " + "{ args " * 92 + "{" + "}" * 94
    model = model_from_text(
        f"meta_graphs {{ graph_def {{ library {{ function {{ {node} }} }} }} }}"
    )
    assert model.document.faults == []
    assert len(model.message().meta_graphs) == 1


def constant(values):
    tensor = f"tensor {{ dtype: DT_FLOAT {values} }}"
    return f'node {{ name: "w" op: "Const" attr {{ key: "value" value {{ {tensor} }} }} }}'


@pytest.mark.parametrize(
    ("values", "field", "size"),
    [
        ('tensor_content: "' + r"\001\"a\\" * 120_000 + '"', "tensor_content", 480_000),
        ('tensor_content: "' + ("\\\\" * 6 + "x") * 100_000 + '" "ab"', "tensor_content", 700_002),
        ("float_val: -1.5e-3\n" * 5000 + "float_val: inf", "float_val", 5001),
        ("int_val: [" + "7, -8," * 5000 + "9]", "int_val", 10_001),
        ("bool_val: true; bool_val: false " * 2000, "bool_val", 4000),
    ],
    ids=["bytes", "backslashes", "lines", "list", "booleans"],
)
def test_a_large_constant_is_read_only_on_demand(values, field, size):
    attr = parse(constant(values)).nodes[0].attrs["value"]
    assert len(getattr(attr.without_tensor_data.tensor, field)) == 0
    assert attr.tensor_data_sizes == {field: size}
    assert assert_agrees(constant(values))


def test_a_fault_inside_a_run_of_numbers_is_found():
    run = "int_val: 1\n" * 3000
    assert findings(constant(f"{run} int_val: 1.5 {run}")) == [("field-value", "1.5")]


def test_a_bad_escape_in_a_large_constant_is_an_error_once_it_is_read():
    model = model_from_text(constant('tensor_content: "' + "a" * 20_000 + r'\xZ"'))
    with pytest.raises(TflspError, match="hexadecimal"):
        model.message()


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("", Kind.GRAPH_DEF),
        ("# only a comment", Kind.GRAPH_DEF),
        ('node { name: "half-typed"', Kind.GRAPH_DEF),
        ('nod { name: "a" } node { name: "b" op: "NoOp" }', Kind.GRAPH_DEF),
        ("library { function {} }", Kind.GRAPH_DEF),
        ("graph_def {}", Kind.META_GRAPH),
        ("saved_model_schema_version: 1", Kind.SAVED_MODEL),
        ('node { name: "a" opp: "NoOp" }', Kind.GRAPH_DEF),
        ('node { name: "a" Op: "NoOp" }', Kind.GRAPH_DEF),
        ('node { name: "a" id: 1 }', Kind.OTHER),
        ('node { calculator: "Scale" }', Kind.OTHER),
        ('node { input: "x" output: "y" op_type: "Relu" }', Kind.OTHER),
        ('item { id: 1 name: "cat" }', Kind.OTHER),
    ],
)
def test_the_kind_is_told_by_content(text, kind):
    assert parse(text).kind is kind


def test_a_foreign_file_gets_syntax_checks_only():
    assert (
        findings('op { description: <<END\nIt\'s { free text.\nEND\n [a.b] { c: [1, "d"] } }') == []
    )
    assert findings('item { id: 1 name: "cat"\n') == [("syntax", "item")]
