"""`not-portable`, against what TensorFlow does on a CPU in a process of its own."""

import pytest

import tflsp
from tests.checks.graphs import X, faults, findings, fixed
from tests.saved_model.oracle import failure_of_loaders
from tflsp.graph.examples import FLOAT, float_node, function, library, node, placeholder
from tflsp.syntax.schema import protos


def export(tf, folder, compute, *shape, unserved=None, **options):
    module, spec = tf.Module(), [tf.TensorSpec(shape, name="x")]
    traced = tf.function(compute, autograph=False, **options)
    module.serve = tf.function(lambda x: {"y": traced(x)}, spec, autograph=False)
    if unserved is not None:
        module.other = tf.function(unserved, spec, autograph=False)
    tf.saved_model.save(module, str(folder), signatures=module.serve)
    return folder


def the_warning(folder):
    [finding] = tflsp.check(folder)
    assert (finding.code, finding.severity) == ("not-portable", "warning")
    return finding.message


def cudnn(x):
    import tensorflow as tf

    state = tf.zeros([1, 1, 2])
    return tf.raw_ops.CudnnRNN(input=x, input_h=state, input_c=state, params=tf.zeros([56]))[0]


def channels_first(x):
    import tensorflow as tf

    return tf.nn.space_to_depth(x, 2, data_format="NCHW")


def pinned(x):
    import tensorflow as tf

    with tf.device("/job:ps/task:0"):
        return x + x


@pytest.mark.parametrize(
    ("compute", "shape", "words"),
    [
        (cudnn, (5, 1, 3), "no CPU kernel; export with no GPU visible"),
        (channels_first, (1, 3, 4, 4), "has the data format NCHW"),
        (pinned, (2,), 'is pinned to "/job:ps/task:0"'),
    ],
)
def test_what_fails_here_is_a_warning_only_if_a_signature_runs_it(
    tf, tmp_path, compute, shape, words
):
    served = export(tf, tmp_path / "served", compute, *shape)
    assert failure_of_loaders(served) is not None
    assert words in the_warning(served)
    aside = export(tf, tmp_path / "aside", tf.negative, *shape, unserved=compute)
    assert failure_of_loaders(aside) is None
    assert tflsp.check(aside) == []


def test_xla_compiles_channels_first_for_a_cpu(tf, tmp_path):
    export(tf, tmp_path, channels_first, 1, 3, 4, 4, jit_compile=True)
    assert failure_of_loaders(tmp_path) is None
    assert tflsp.check(tmp_path) == []


def test_a_branch_for_another_device_is_never_taken(tf, tmp_path):
    def either(x):
        index = tf.raw_ops.DeviceIndex(device_names=["CPU", "GPU"])
        return tf.switch_case(index, [lambda: x[..., :2], lambda: cudnn(x), lambda: x[..., :2]])

    export(tf, tmp_path, either, 5, 1, 3)
    assert tflsp.check(tmp_path) == []


def test_a_python_callback_is_one_warning(tf, tmp_path):
    export(tf, tmp_path, lambda x: tf.py_function(abs, [x], tf.float32), 2)
    assert "calls Python code that is not in the file" in the_warning(tmp_path)


@pytest.mark.parametrize("name", ["tf.SparseTensorSpec", "tfp.distributions.Normal_ACTTypeSpec"])
def test_a_type_must_be_registered(tf, tmp_path, name):
    export(tf, tmp_path, tf.negative, 2, unserved=lambda x: {"z": [tf.sparse.from_dense(x)]})
    file = tmp_path / "saved_model.pb"
    saved = protos.SavedModel.FromString(file.read_bytes())
    for concrete in saved.meta_graphs[0].object_graph_def.concrete_functions.values():
        if "z" in (results := concrete.output_signature.dict_value.fields):
            spec = results["z"].list_value.values[0].type_spec_value
            spec.type_spec_class, spec.type_spec_class_name = spec.REGISTERED_TYPE_SPEC, name
    file.write_bytes(saved.SerializeToString())
    failure = failure_of_loaders(tmp_path)
    if name.startswith("tf."):
        assert failure is None and tflsp.check(tmp_path) == []
    else:
        assert "has not been registered" in failure and name in the_warning(tmp_path)


@pytest.mark.parametrize(
    ("platforms", "disabled", "warns"),
    [('"CUDA"', "", True), ('"CUDA", "CPU"', "", False), ('"TPU"', '"platform"', False)],
)
def test_an_xla_module_needs_the_cpu_among_its_platforms(platforms, disabled, warns):
    lists = {"platforms": f"list {{ s: [{platforms}] }}"}
    lists |= {"disabled_checks": f"list {{ s: [{disabled}] }}"}
    found = faults(node("m", "XlaCallModule", **lists))
    assert ("warning not-portable m" in found) == warns


def test_like_nodes_share_a_warning_and_an_uncalled_function_gets_none():
    def moved(name, source):
        return float_node(name, "SpaceToDepth", source, block_size="i: 2", data_format='s: "NCHW"')

    unused = library(function(moved("r", "a"), ret="r:output:0"))
    [finding] = findings(placeholder("x") + moved("y", "x") + moved("z", "y") + unused)
    assert finding.message.startswith('"y", like 1 other node, has the data format NCHW')


def test_a_pin_of_a_saved_model_has_a_quick_fix():
    text = f"meta_graphs {{ graph_def {{ {node('n', 'NoOp', device='/gpu:0')} }} }}"
    assert [f.code for f in findings(text) if f.node == "n"] == ["not-portable"]
    assert "gpu" not in fixed(text, "Clear the device")


@pytest.mark.parametrize(
    ("op", "package"),
    [
        ("CaseFoldUTF8", "tensorflow_text"),
        ("TFText>RoundRobinTrim", "tensorflow_text"),
        ("SimpleMLInferenceOpWithHandle", "tensorflow_decision_forests"),
        ("Addons>Resampler", "tensorflow_addons"),
        ("IO>DecodeWebP", "tensorflow_io"),
    ],
)
def test_an_op_is_named_with_its_package(op, package):
    [finding] = findings(X + node("y", op, "x", T=FLOAT))
    assert finding.code == "unknown-op" and f"it is from {package}:" in finding.message
