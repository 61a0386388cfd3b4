"""The fixture that gives SavedModels to the tests of every package."""

import os

import pytest

from tests.saved_model.models import SavedModels


@pytest.fixture(scope="session")
def saved_models(tf, tmp_path_factory):
    """`saved_models["cnn"]` is a folder to read; `.copy("cnn", tmp_path)` is one to change."""
    base = tmp_path_factory.getbasetemp()
    # The workers of one xdist run have their folders in a common one.
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "saved_models"
    root.mkdir(exist_ok=True)
    return SavedModels(root)
