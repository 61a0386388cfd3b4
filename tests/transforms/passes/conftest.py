import pytest

from tests.transforms.passes.bench import Bench


@pytest.fixture
def b(tf):
    return Bench(tf)
