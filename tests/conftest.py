import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from tests.windows import IS_WINDOWS, use_posix_text_files
from tflsp.cli import main

pytest_plugins = ["tests.checkpoint.fixtures", "tests.saved_model.fixtures"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

if IS_WINDOWS:
    use_posix_text_files()


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    os.environ["TFLSP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["TFLSP_STATE"] = str(tmp_path_factory.mktemp("state"))
    os.environ["TFLSP_DEBUG"] = "1"


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("TFLSP_CORPUS")
    if not folder:
        pytest.skip("TFLSP_CORPUS names no folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cases():
    return Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def tf():
    """TensorFlow itself, as the oracle."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow

    return tensorflow


@pytest.fixture(autouse=True)
def _no_global_seed():
    """With the seed that an earlier test has set, a test could not build an unseeded op."""
    context = sys.modules.get("tensorflow.python.eager.context")
    if context is not None and context.context_safe() and context.global_seed() is not None:
        sys.modules["tensorflow"].random.set_seed(None)


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Run(status, *capsys.readouterr())

    return run
