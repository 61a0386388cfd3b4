"""From a node to the Python line that made it, through the real server."""

import runpy

import pytest

from tests.lsp.debug_graphs import with_debug_info
from tests.windows import IS_WINDOWS
from tests.zoo.producers import NotInstalledError, run_with
from tflsp.saved_model.debug_info import Frame

SCRIPT = """import tensorflow as tf

def logarithm(x):
    return tf.math.log(x, name="logged")

module = tf.Module()
module.f = tf.function(lambda x: logarithm(x) + 1, input_signature=[tf.TensorSpec([2])])
options = tf.saved_model.SaveOptions(save_debug_info=True)
tf.saved_model.save(module, __file__ + ".model", module.f, options)

with tf.Graph().as_default():
    logarithm(tf.compat.v1.placeholder("float32"))
    tf.compat.v1.train.export_meta_graph(__file__ + ".meta", save_debug_info=True)
"""


@pytest.fixture(scope="module", params=["installed", "tf-2.12"])
def script(request, tf, tmp_path_factory):
    """The script, with its models beside it. The two producers store traces differently."""
    # On Windows, TensorFlow cannot export to a folder whose name is not ASCII.
    file = tmp_path_factory.mktemp(request.param) / (
        "my model.py" if IS_WINDOWS else "my modèle.py"
    )
    file.write_text(SCRIPT)
    if request.param == "installed":
        runpy.run_path(str(file))
        return file
    try:
        run_with(request.param, file)
    except NotInstalledError as error:
        pytest.skip(str(error))
    return file


def open_abridged(client, path):
    uri = path.as_uri().replace("file:", "tflsp:")
    client.open(uri, client.command("tflsp.abridge", {"uri": uri})["text"])
    return uri


@pytest.mark.slow
@pytest.mark.parametrize("model", [".model/saved_model.pb", ".meta"])
def test_hover_and_definition_reach_the_users_line(client, script, model):
    uri = open_abridged(client, script.parent / f"{script.name}{model}")
    text = client.at("hover", uri, 'name: "log$0ged"')["contents"]["value"]
    assert f"**Made in Python at**\n- `{script}:4" in text
    assert "site-packages" not in text
    (target,) = client.at("definition", uri, 'name: "log$0ged"')
    assert (target["uri"], target["range"]["start"]["line"]) == (script.as_uri(), 3)


@pytest.mark.slow
def test_the_first_nan_names_its_line(client, script):
    uri = open_abridged(client, script.parent / f"{script.name}.model" / "saved_model.pb")
    report = client.command("tflsp.run", {"uri": uri, "inputs": {"x": [-1, 1]}})
    source = report["first_nonfinite"]["source"]
    # TensorFlow 2.12 records no function names.
    function = "" if "tf-2.12" in script.parent.name else "logarithm"
    assert source == {"file": str(script), "line": 4, "function": function}
    assert f"made in Python at {script}:4" in report["text"]
    client.replace(uri, "meta_graphs {", "meta_graphs  {")
    assert any(f"{script}:4" in found["message"] for found in client.diagnostics(uri))


@pytest.mark.parametrize(
    ("key", "origin"),
    [
        ("made@", ""),
        ("made", ""),
        ("old@", 'original_node_names: "old"'),
        (
            "old@f",
            'original_node_names: "old" original_func_names: "f"',
        ),
    ],
)
def test_a_graphs_own_debug_info_is_read(client, tmp_path, key, origin):
    (tmp_path / "net.py").touch()
    uri = (tmp_path / "graph.pbtxt").as_uri()
    client.open(uri, with_debug_info(tmp_path / "net.py", key, origin))
    (target,) = client.at("definition", uri, 'op: "No$0Op"')
    assert (target["uri"], target["range"]["start"]["line"]) == ((tmp_path / "net.py").as_uri(), 1)


def test_a_path_that_is_not_here_stays_text(client, tmp_path):
    uri = (tmp_path / "graph.pbtxt").as_uri()
    client.open(uri, with_debug_info("[a](command:b)`.py", "made@"))
    text = client.at("hover", uri, 'name: "ma$0de"')["contents"]["value"]
    assert "- ``[a](command:b)`.py:2 in build``" in text
    assert [link["uri"] for link in client.at("definition", uri, 'name: "ma$0de"')] == [uri]


def test_only_a_local_python_file_is_looked_at(tmp_path, monkeypatch):
    looked_at = []
    monkeypatch.setattr("tflsp.saved_model.debug_info.stamp_of", looked_at.append)
    # On Windows, /net is a folder like any other.
    mounted = () if IS_WINDOWS else ("/tmp/../net/host/a.py",)
    for path in ("//host/share/a.py", "/\\host\\a.py", *mounted, "/etc/passwd"):
        assert Frame(path, 1, "").local_file(tmp_path) is None
    for path in ("\\\\host\\share\\a.py", "https://host/a.py", "file://host/a.py", "a.py"):
        assert Frame(path, 1, "").local_file(None) is None
    assert looked_at == []
    Frame("src/a.py", 1, "").local_file(tmp_path)
    assert looked_at == [tmp_path / "src" / "a.py"]
