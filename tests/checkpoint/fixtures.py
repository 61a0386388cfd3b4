"""Fixtures that write checkpoints, for the tests of every package."""

import shutil
from pathlib import Path

import pytest

from tests.checkpoint.saved_tensors import MATRIX, VALUES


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


@pytest.fixture(scope="session")
def save_floats(tf):
    """Saves float32 tensors, each under its keyword, without a graph."""

    def save_floats(prefix, **values):
        tf.raw_ops.SaveV2(
            prefix=str(prefix),
            tensor_names=list(values),
            shape_and_slices=[""] * len(values),
            tensors=[tf.constant(value, tf.float32) for value in values.values()],
        )

    return save_floats


@pytest.fixture(scope="session")
def saved(tmp_path_factory, tf):
    """The same tensors as V1 and V2, whole and in two shards; `split` is saved in three parts."""
    folder = tmp_path_factory.mktemp("saved")
    parts = [("split", f"6 2 {row},2:-", MATRIX[row : row + 2]) for row in (0, 2, 4)]
    entries = [(name, "", value) for name, value in VALUES.items()] + parts

    def write(version, path, entries):
        names, slices, values = zip(*(e for e in entries if version == 2 or e[2].size), strict=True)
        common = {"tensor_names": names, "data": list(map(tf.constant, values))}
        if version == 1:
            tf.raw_ops.SaveSlices(filename=path, shapes_and_slices=slices, **common)
        else:
            tf.raw_ops.SaveV2(
                prefix=path, tensor_names=names, shape_and_slices=slices, tensors=common["data"]
            )

    for version in (1, 2):
        for name in (f"v{version}", f"v{version}s"):
            (folder / name).mkdir()
            (folder / name / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-5"')
        write(version, str(folder / f"v{version}/model.ckpt-5"), entries)
        prefix = str(folder / f"v{version}s/model.ckpt-5")
        shards = [f"{prefix}-0000{number}-of-00002" for number in (0, 1)]
        for number, shard in enumerate(shards):
            write(version, shard, entries[number::2])
        if version == 2:
            tf.raw_ops.MergeV2Checkpoints(
                checkpoint_prefixes=shards, destination_prefix=prefix, delete_old_dirs=False
            )
    assert len(list(folder.glob("*/*-of-00002"))) == 4
    return folder
