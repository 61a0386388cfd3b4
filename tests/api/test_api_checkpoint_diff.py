import tflsp


def test_diff_takes_two_checkpoints(saved_models):
    prefix = saved_models["cnn"] / "variables" / "variables"
    diff = tflsp.diff(prefix, prefix)
    assert diff.equal
    assert str(diff) == "Checkpoints are equal."
