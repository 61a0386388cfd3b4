import pytest

from tests.lsp.client import Client


@pytest.fixture(scope="module")
def client():
    """A server for the tests of one file that need no capabilities or settings of their own."""
    with Client() as client:
        yield client
