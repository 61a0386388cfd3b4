import csv
import os
import random
import shutil

import numpy as np
import pytest

from tests.checkpoint.saved_tensors import MATRIX, VALUES
from tests.windows import IS_WINDOWS, needs_special_files
from tflsp.analysis.analyzer import Analyzer
from tflsp.analysis.snapshot import Settings
from tflsp.checkpoint.reader import CheckpointReader
from tflsp.engine.client import Engine
from tflsp.errors import TflspError
from tflsp.graph.reading import read_model


@pytest.mark.parametrize("layout", ["v1", "v1s", "v2", "v2s"])
@pytest.mark.parametrize("folder_name", ["plain", "run [lr=0.1] é" + ("" if IS_WINDOWS else "*?")])
def test_every_tensor_comes_back(saved, tmp_path, layout, folder_name):
    reader = CheckpointReader(shutil.copytree(saved / layout, tmp_path / folder_name))
    expected = {**VALUES, "split": MATRIX}
    if layout.startswith("v1"):
        del expected["none"]
    assert reader.get_variable_to_shape_map() == {k: list(v.shape) for k, v in expected.items()}
    assert reader.get_variable_to_dtype_map()["half"] == "float16"
    assert "matrix (DT_FLOAT) [6,2]\n" in reader.debug_string()
    assert reader.has_tensor("split") and not reader.has_tensor("split/part_0")
    for name, value in expected.items():
        found = reader.get_tensor(name)
        assert isinstance(found, np.ndarray) and found.dtype == value.dtype
        assert found.tolist() == value.tolist()


@pytest.mark.parametrize(
    "path",
    [
        "v2s",
        "v2s/checkpoint",
        "v2s/model.ckpt-5",
        "v2s/model.ckpt-5.index",
        "v2s/model.ckpt-5.meta",
        "v2s/model.ckpt-5.data-00001-of-00002",
        "v1/model.ckpt-5",
        "v1s/model.ckpt-5",
        "v1s/model.ckpt-5-00001-of-00002",
        "v1s/model.ckpt-5-?????-of-00002",
        "v1s/model.ckpt-*",
    ],
)
def test_every_form_of_path_gives_the_whole_checkpoint(saved, path):
    assert {"matrix", "step", "split"} <= CheckpointReader(saved / path).tensors.keys()


def test_a_prefix_may_look_like_a_glob(example):
    for file in example.glob("model.ckpt-100*"):
        file.rename(example / file.name.replace("model.ckpt-100", "best[1]"))
    assert CheckpointReader(example / "best[1]").get_tensor("conv1/bias").shape == (4,)


def test_a_checkpoint_saved_to_a_path_with_a_slash_at_its_end(save, v1, tmp_path):
    save(f"{tmp_path}/", lambda: v1.Variable(3, name="n"))
    assert CheckpointReader(tmp_path).get_tensor("n") == 3
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "."')
    assert CheckpointReader(tmp_path / "checkpoint").get_tensor("n") == 3
    assert CheckpointReader(tmp_path / ".index").get_tensor("n") == 3


def test_an_index_without_data_lists_but_has_no_values(example, cli):
    next(example.glob("*.data-*")).unlink()
    listing = cli("checkpoint", example)
    assert listing.status == 0 and "conv1/kernel [3,3,1,4] float32\n" in listing.out
    assert "not its data" in listing.err
    assert cli("checkpoint", example, "--tensor_name", "conv1/bias").status == 2


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 303\n"


@pytest.mark.parametrize(
    ("pattern", "damage", "cause"),
    [
        ("*.index", lambda content: content[:100], "cut short"),
        ("*.index", lambda content: b"", "still being written"),
        ("*.index", lambda content: LFS, "Git LFS"),
        ("*.index", lambda content: b"x" * 40 + content[40:], "checksum"),
        ("*.data-*", lambda content: LFS, "Git LFS"),
        ("*.data-*", lambda content: content[:50], "cut short"),
        ("*.data-*", lambda content: content[::-1], "hecksum"),
    ],
)
def test_damage_is_named(example, cli, pattern, damage, cause):
    file = next(example.glob(pattern))
    file.write_bytes(damage(file.read_bytes()))
    run = cli("checkpoint", example, "--all_tensors")
    assert run.status == 2 and cause in run.err


def test_no_damage_gives_wrong_values(example):
    index = example / "model.ckpt-100.index"
    whole, expected = index.read_bytes(), CheckpointReader(example).tensors
    generator = random.Random(1)
    refused = 0
    for _ in range(60):
        content = bytearray(whole)
        content[generator.randrange(len(content))] ^= 1 << generator.randrange(8)
        index.write_bytes(content)
        try:
            assert CheckpointReader(example).tensors == expected
        except TflspError:
            refused += 1
    assert refused > 30


def crc32c(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    return crc ^ 0xFFFFFFFF


def masked_crc(content):
    crc = crc32c(content)
    return ((((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def test_an_index_that_would_kill_tensorflow_is_reported(example):
    # An entry that is no message, under a right checksum, makes TensorFlow abort.
    index = example / "model.ckpt-100.index"
    content = bytearray(index.read_bytes())
    end = next(n for n in range(8, len(content)) if masked_crc(content[:n]) == content[n : n + 4])
    content[content.index(b"conv1/bias") + len(b"conv1/bias")] = 0xFF
    content[content.index(b"conv1/bias") + len(b"conv1/bias") + 1] = 0xFF
    content[end : end + 4] = masked_crc(content[:end])
    index.write_bytes(content)
    notices = []
    engine = Engine(notices.append)
    try:
        analyzer, model = Analyzer(engine), read_model(example / "graph.pbtxt")
        snapshot = analyzer.analyze(model, Settings())
        assert "index is damaged" in snapshot.checkpoints.found[0].problem
        assert snapshot.facts and not notices
        survivor = engine.pid
        analyzer.analyze(model, Settings())
        assert engine.pid == survivor
    finally:
        engine.close()


def test_a_checkpoint_that_is_replaced_never_gives_mixed_values(example):
    reader = CheckpointReader(example)
    data = next(example.glob("*.data-*"))
    data.write_bytes(data.read_bytes() + b"\0")
    with pytest.raises(TflspError, match="changed while it was read"):
        reader.get_tensor("conv1/bias")


def test_a_missing_v1_shard_is_named(saved, tmp_path):
    folder = shutil.copytree(saved / "v1s", tmp_path / "copy")
    (folder / "model.ckpt-5-00000-of-00002").unlink()
    with pytest.raises(TflspError, match=r"model\.ckpt-5-00000-of-00002 is absent"):
        CheckpointReader(folder)


@needs_special_files
def test_a_pipe_is_never_opened(tmp_path):
    for name in ("checkpoint", "model.index", "model", "model-00000-of-00001"):
        os.mkfifo(tmp_path / name)
    for path in (tmp_path, tmp_path / "model", tmp_path / "checkpoint"):
        with pytest.raises(TflspError, match="no checkpoint"):
            CheckpointReader(path)


def test_every_checkpoint_of_the_corpus(corpus, tf):
    with (corpus / "CHECKPOINTS.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert rows
    for row in rows:
        reader = CheckpointReader(corpus / row["prefix"])
        oracle = tf.compat.v1.train.NewCheckpointReader(str(corpus / row["prefix"]))
        assert (f"v{reader.files.version}", len(reader.tensors)) == (
            row["format"],
            int(row["tensors"]),
        )
        assert reader.get_variable_to_shape_map() == oracle.get_variable_to_shape_map()
        assert (reader.data_problem() is None) == (row["has_data"] == "yes")
        for key, dtype in oracle.get_variable_to_dtype_map().items():
            assert reader.get_variable_to_dtype_map()[key] == dtype.name
            if row["has_data"] == "yes":
                restored = tf.raw_ops.RestoreV2(
                    prefix=str(corpus / row["prefix"]),
                    tensor_names=[key],
                    shape_and_slices=[""],
                    dtypes=[dtype],
                )
                assert (
                    reader.get_tensor(key).tolist()
                    == np.array(restored[0].numpy(), dtype=dtype.as_numpy_dtype).tolist()
                )
