"""Writing between folders of files, symbolic links and hard links."""

import hashlib
import os
import random
import shutil

import pytest

import tflsp
from tests.windows import IS_WINDOWS, needs_symbolic_links

RENAME = "rename_signature_key(old_key=y, new_key=z)"


@pytest.fixture(scope="module")
def exports(tf, tmp_path_factory):
    """Two models with one variable and one asset each."""
    root = tmp_path_factory.mktemp("exports")

    def export(weight):
        (root / "number.txt").write_text(str(weight * 10))
        module = tf.Module()
        module.w = tf.Variable(float(weight))
        module.asset = tf.saved_model.Asset(root / "number.txt")

        @tf.function(input_signature=[tf.TensorSpec([])])
        def serve(x):
            return {"y": x * module.w + tf.strings.to_number(tf.io.read_file(module.asset))}

        tf.saved_model.save(module, str(root / str(weight)), signatures=serve)

    export(2)
    export(5)
    return root


def answer(tf, folder):
    model = tf.saved_model.load(str(folder))
    return {
        key: float(value)
        for key, value in model.signatures["serving_default"](x=tf.ones([])).items()
    }


def files(folder):
    """The hash of each file that a loader reads."""
    parts = [folder / "saved_model.pb", *folder.glob("variables/*"), *folder.glob("assets/*.txt")]
    return {p.relative_to(folder): hashlib.sha256(p.read_bytes()).digest() for p in parts}


def _depends_on(model, folder):
    paths = [model, *((model / name).resolve() for name in files(model))]
    return any(path.is_relative_to(folder) for path in paths)


def copied(source, folder):
    return shutil.copytree(source, folder)


def hard_linked(source, folder):
    return shutil.copytree(
        source, folder, copy_function=lambda a, b: os.link(os.path.realpath(a), b)
    )


def linked(source, folder):
    return shutil.copytree(source, folder, copy_function=os.symlink)


def with_linked_folders(source, folder):
    folder.mkdir(parents=True)
    shutil.copy(source / "saved_model.pb", folder)
    for name in ("variables", "assets"):
        (folder / name).symlink_to(source / name)
    return folder


def cached(source, folder):
    """As a model hub's cache has it: each file links to a blob that snapshots share."""
    blobs = folder.parent / "blobs"
    blobs.mkdir(parents=True, exist_ok=True)

    def link(file, name):
        with open(file, "rb") as opened:
            blob = blobs / hashlib.file_digest(opened, "sha256").hexdigest()
        if not blob.exists():
            shutil.copy(file, blob)
        os.symlink(os.path.relpath(blob, os.path.dirname(name)), name)

    return shutil.copytree(source, folder, copy_function=link)


KINDS = copied, hard_linked, *(() if IS_WINDOWS else (linked, with_linked_folders, cached))


@pytest.mark.parametrize("seed", range(int(os.environ.get("TFLSP_SEEDS", 40))))
def test_a_write_gives_a_model_that_loads_and_changes_no_other(tf, exports, tmp_path, seed):
    rng = random.Random(seed)
    first, second = (copied(exports / name, tmp_path / name) for name in ("2", "5"))
    inside = rng.choice(["", "2", "5", "5/assets"])
    derived = rng.choice(KINDS)(first, tmp_path / inside / "derived")
    sibling = rng.choice(KINDS)(first, tmp_path / "sibling")
    source = rng.choice([first, derived, derived])
    out = rng.choice([first, second, derived, sibling, tmp_path / "new", source / "inner"])
    models = [first, second, derived, sibling]
    # No writer can know of a third folder that links to the output, or that lies in its parts.
    others = [m for m in models if m != out and (m == source or not _depends_on(m, out))]
    before = {model: files(model) for model in models}
    is_edited = rng.random() < 0.6
    graph = tflsp.transform(source, RENAME) if is_edited else tflsp.load(source)
    try:
        graph.save(out)
    except tflsp.TflspError as error:
        assert "would change" in str(error)
        assert _depends_on(source, out)
        assert {model: files(model) for model in models} == before
        return
    assert answer(tf, out) == {"z" if is_edited else "y": 22.0}
    assert {model: files(model) for model in others} == {model: before[model] for model in others}
    if out != source:
        assert not any((out / name).resolve() != out.resolve() / name for name in files(out))


@needs_symbolic_links
def test_a_link_to_elsewhere_is_refused_by_name_unless_asked_for(exports, tmp_path):
    for kind in (copied, linked, cached):
        source = kind(exports / "2", tmp_path / kind.__name__ / "model")
        (tmp_path / "private").write_text("key")
        (source / "assets" / "extra").symlink_to(tmp_path / "private")
        out = source.with_name("out")
        with pytest.raises(tflsp.TflspError, match=r"extra.*could be private; `copy_links`"):
            tflsp.load(source).save(out)
        assert not out.exists()
        tflsp.load(source).save(out, copy_links=True)
        assert not (out / "assets/extra").is_symlink()
        assert (out / "assets/extra").read_text() == "key"


def test_a_save_after_the_source_has_moved_is_refused(exports, tmp_path):
    source = copied(exports / "2", tmp_path / "model")
    graph = tflsp.load(source)
    source.rename(tmp_path / "backup")
    for out in (source, tmp_path / "other"):
        with pytest.raises(tflsp.TflspError, match="weights are not in"):
            graph.save(out)
        assert not out.exists()


def test_nothing_of_a_replaced_model_stays(tf, exports, tmp_path):
    out = copied(exports / "5", tmp_path / "old")
    (out / "assets.extra").mkdir()
    for name in ("keras_metadata.pb", "assets.extra/tf_serving_warmup_requests", "notes.md"):
        (out / name).write_text("old")
    with pytest.raises(tflsp.TflspError, match="has other weights"):
        tflsp.load(exports / "2").save(out / "saved_model.pb")
    tflsp.load(exports / "2").save(out)
    assert sorted(os.listdir(out)) == ["assets", "notes.md", "saved_model.pb", "variables"]
    assert answer(tf, out) == {"y": 22.0}


@pytest.mark.parametrize(
    "name", ["variables/variables.index", "assets/number.txt", "fingerprint.pb", "saved_model.pb"]
)
def test_no_output_replaces_a_file_of_the_model_that_is_read(cli, exports, tmp_path, name):
    model = copied(exports / "2", tmp_path / "model")
    before = (model / name).read_bytes()
    assert cli("view", model, "-o", model / name).status == 2
    if name != "saved_model.pb":
        assert "belongs to the model" in cli("convert", model, model / name).err
    assert (model / name).read_bytes() == before
