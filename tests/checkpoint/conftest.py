import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def v1(tf):
    return tf.compat.v1


@pytest.fixture
def example(tmp_path):
    """A copy of the shipped example's folder."""
    source = Path(__file__).parents[2] / "examples" / "classifier"
    return Path(shutil.copytree(source, tmp_path / "run"))


@pytest.fixture(scope="session")
def save(v1):
    """Saves what `build` makes; it may return the saver."""

    def save(prefix, build, **saver_options):
        with v1.Graph().as_default(), v1.Session() as session:
            v1.set_random_seed(1)
            saver = build()
            if not isinstance(saver, v1.train.Saver):
                saver = v1.train.Saver(**saver_options)
            session.run(v1.global_variables_initializer())
            return saver.save(session, str(prefix), write_meta_graph=False, write_state=False)

    return save
