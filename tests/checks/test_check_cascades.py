"""Damage to the text is reported once, and not again wherever it leaves a gap."""

import pytest

from tests.checks.graphs import X, findings
from tflsp.graph.examples import FLOAT, function, library, node

USER = node("y", "Relu", "x", T=FLOAT, _class='list { s: "loc:@x" }')
META = (
    f"graph_def {{\n{X}{USER}}}\n"
    'collection_def { key: "inputs" value { node_list { value: "x:0" } } }\n'
)


def codes(text):
    return [finding.code for finding in findings(text)]


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('name: "x"', "name: x", "field-value"),
        ('name: "x"', 'nmae: "x"', "unknown-field"),
        ('name: "x"', "name: \u201cx\u201d", "syntax"),
        ("node {", "nod {", "unknown-field"),
    ],
)
def test_no_reference_to_a_node_is_blamed_for_its_damaged_name(old, new, code):
    assert codes(META) == []
    assert codes(META.replace(old, new, 1)) == [code]


def test_other_dangling_inputs_are_still_reported_beside_a_damaged_name():
    text = X.replace('"x"', "x") + USER + node("z", "Relu", "gone", T=FLOAT)
    assert codes(text) == ["field-value", "dangling-input"]


def test_a_merge_conflict_is_named_and_is_the_only_finding():
    sides = '\n<<<<<<< HEAD\nname: "x"\n=======\nname: "w"\n>>>>>>> main\n'
    text = META.replace('name: "x"', sides)
    [found] = findings(text)
    assert text.splitlines()[found.line - 1] == "<<<<<<< HEAD"
    assert (found.code, found.message[:16]) == ("syntax", "a merge conflict")


def test_a_brace_that_ends_a_function_early_gives_one_error():
    first, rest = node("q", "Relu", "a", T=FLOAT), node("r", "Relu", "q:activations:0", T=FLOAT)
    text = X + library(function(first + "}\n", rest), function(first, rest, name="g"))
    [found] = findings(text)
    assert '"r"' in "".join(text.splitlines()[found.line - 1 :][:2])
    assert "a brace too many" in found.message


@pytest.mark.parametrize("before", ["", USER, "node {\n"])
def test_a_comment_that_a_lone_carriage_return_fails_to_end_is_the_one_fault(before):
    (finding,) = findings(f"{before}# the input\n{X}".replace("\n", "\r"))
    assert (finding.code, finding.line) == ("syntax", before.count("\n") + 1)
    assert "carriage return" in finding.message


@pytest.mark.parametrize(
    "text", [X.replace("\n", "\r") + "# a\r# b\r", f"# a\r\r\n{X}", f"# a\rb\n{X}"]
)
def test_lone_carriage_returns_that_hide_nothing_are_fine(text):
    assert codes(text) == []
