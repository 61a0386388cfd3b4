import numpy as np
import pytest

import tflsp
from tests.saved_model.models import BUILDERS, REQUESTS, answer_of_both_loaders


@pytest.mark.parametrize("name", BUILDERS)
def test_each_model_serves_what_its_signature_says_and_has_no_error(saved_models, name):
    answer = answer_of_both_loaders(saved_models[name], REQUESTS[name])
    graph = tflsp.load(saved_models[name])
    signature = graph.signatures["serving_default"]
    assert signature["inputs"].keys() == REQUESTS[name].keys()
    assert signature["outputs"].keys() == answer.keys()
    for key, value in answer.items():
        assert np.isfinite(value).all()
        assert signature["outputs"][key]["shape"] == [-1, *value.shape[1:]]
        assert graph.tensor(key).shape == (-1, *value.shape[1:])
        assert graph.tensor(key).dtype == value.dtype.name
    assert [str(finding) for finding in tflsp.check(graph) if finding.severity == "error"] == []
