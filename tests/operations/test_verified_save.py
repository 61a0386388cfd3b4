import pytest

from tflsp.graph.examples import float_node, placeholder
from tflsp.graph.model import model_from_text
from tflsp.operations.transform import transform_model
from tflsp.operations.verified_save import OutputsDifferError, VerifyOptions, verify_and_save


def test_a_result_is_saved_only_if_it_agrees(tmp_path):
    model = model_from_text(placeholder("x", 3) + float_node("y", "Neg", "x"))
    wrong = transform_model(model, "rename_op(old_op_name=Neg, new_op_name=Abs)")
    path, lines = tmp_path / "out.pbtxt", []
    with pytest.raises(OutputsDifferError, match='"y" DIFFERS'):
        verify_and_save(wrong, VerifyOptions(), path)
    assert not path.exists()
    verify_and_save(wrong, VerifyOptions(tolerance=100), path, report=lines.append)
    assert '"Abs"' in path.read_text()
    assert [line.split()[0] for line in lines] == [*["verify:"] * 3, "wrote"]
