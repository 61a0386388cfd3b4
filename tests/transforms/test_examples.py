import pytest

from docs import generate_transforms
from tflsp.analysis.analyzer import analyze
from tflsp.checks.runner import diagnose
from tflsp.transforms.catalog import TRANSFORMS


@pytest.mark.parametrize("transform", TRANSFORMS, ids=lambda transform: transform.name)
def test_the_example_changes_its_graph_into_a_valid_one(transform):
    result = generate_transforms.run_example(transform.example)
    assert result.reports[-1].transform == transform.name
    assert result.reports[-1].changes and result.edits
    assert [d.message for d in diagnose(analyze(result.model)) if d.severity == "error"] == []


def test_the_page_is_current():
    assert generate_transforms.PAGE.read_text(encoding="utf-8") == generate_transforms.page(), (
        "run `python -m docs.generate_transforms`"
    )
