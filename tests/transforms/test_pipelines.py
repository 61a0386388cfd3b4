"""A few of the seeded pipelines. `python -m tests.transforms.pipelines 0 500` runs many."""

from tests.transforms import pipelines
from tests.transforms.varied_models import BUILDERS
from tflsp.transforms.catalog import TRANSFORMS


def test_every_transform_can_be_drawn():
    assert set(pipelines.ARGUMENTS) == {transform.name for transform in TRANSFORMS}


def test_a_result_is_sound_or_has_a_new_error(saved_models, tmp_path):
    ends = [
        pipelines.run(seed, saved_models.including(BUILDERS), tmp_path)[0] for seed in range(12)
    ]
    assert ends.count("sound") > len(ends) / 2
