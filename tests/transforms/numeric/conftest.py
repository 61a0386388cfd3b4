import pytest

from tests.transforms.numeric.bench import Bench


@pytest.fixture
def b(tf):
    return Bench(tf)
