import pytest
from google.protobuf import text_format

from tflsp.checks.rules.attr_values import kind_problem
from tflsp.syntax.schema import protos

VALUES = {"string": '"a"', "int": "1", "float": "1", "bool": "true", "type": "DT_FLOAT"}


@pytest.mark.parametrize("form", ["{}", "list({})"])
@pytest.mark.parametrize("kind", [*VALUES, "shape", "tensor", "func"])
def test_the_text_that_a_wrong_kind_is_shown_parses(kind, form):
    definition = protos.OpDef.AttrDef(name="a", type=form.format(kind))
    shown = kind_problem(definition, protos.AttrValue(placeholder="T")).split("`")[1]
    value = text_format.Parse(shown.replace("...", VALUES.get(kind, "")), protos.AttrValue())
    assert kind_problem(definition, value) is None
