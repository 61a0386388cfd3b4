import pytest

from tests.transforms.passes.bench import Bench


@pytest.fixture
def b(tf):
    return Bench(tf)


@pytest.fixture(params=[True, False], ids=["Switch and Merge", "If and While"])
def old_control_flow(request):
    return request.param
