"""A frozen graph computes what its restored original does."""

import os
from contextlib import contextmanager
from random import Random

import numpy as np
import pytest
from google.protobuf import text_format

from tflsp.analysis.analyzer import analyze
from tflsp.checks.runner import diagnose
from tflsp.graph import examples
from tflsp.graph.model import model_from_message
from tflsp.syntax.schema import protos

SEEDS = int(os.environ.get("TFLSP_SEEDS", 12))
X = np.float32([[1, -2, 3], [0.5, 4, -1]])


def run_graph(v1, path, feeds, fetches):
    graph_def = v1.GraphDef.FromString(path.read_bytes())
    with v1.Graph().as_default(), v1.Session() as session:
        v1.import_graph_def(graph_def, name="")
        return session.run(fetches, feeds)


def ops_in(v1, path):
    graph_def = v1.GraphDef.FromString(path.read_bytes())
    nodes = [*graph_def.node, *(n for f in graph_def.library.function for n in f.node_def)]
    return {node.op for node in nodes}


def has_state(ops):
    return any(word in op for op in ops for word in ("Var", "Assign", "Resource", "Ref"))


@pytest.fixture
def trained(v1, tmp_path):
    """Saves a model, and gives its output and the flags that freeze it."""

    def trained(build, resource=False, functional=False, saver=None):
        was_functional = v1.control_flow_v2_enabled()
        (v1.enable_control_flow_v2 if functional else v1.disable_control_flow_v2)()
        try:
            with v1.Graph().as_default() as graph, v1.Session() as session:
                v1.set_random_seed(1)
                with v1.variable_scope("", use_resource=resource):
                    v1.identity(build(v1, v1.placeholder(v1.float32, [None, 3], "x")), "y")
                    saver = v1.train.Saver() if saver is None else saver()
                session.run([v1.global_variables_initializer(), v1.local_variables_initializer()])
                prefix = saver.save(session, str(tmp_path / "model"))
                text = text_format.MessageToString(graph.as_graph_def(add_shapes=True))
                (tmp_path / "graph.pbtxt").write_text(text)
                expected = session.run("y:0", {"x:0": X})
        finally:
            (v1.enable_control_flow_v2 if was_functional else v1.disable_control_flow_v2)()
        return expected, [
            f"--input_graph={tmp_path / 'graph.pbtxt'}",
            f"--input_checkpoint={prefix}",
            f"--output_graph={tmp_path / 'frozen.pb'}",
            "--output_node_names=y",
        ]

    return trained


def dense(v1, x):
    return x @ v1.get_variable("w", [3, 3]) + v1.get_variable("b", [3])


def partitioned(v1, x):
    table = v1.get_variable("t", [7, 3], partitioner=v1.fixed_size_partitioner(3))
    wide = v1.get_variable("w", [3, 5], partitioner=v1.fixed_size_partitioner(2, axis=1))
    return (x + v1.nn.embedding_lookup(table, [6, 1])) @ wide


def gathers(v1, x):
    table = v1.get_variable("t", [2, 3])
    picked = v1.gather(table, [[2], [0]], batch_dims=1) + v1.gather_nd(table, [[1, 2]])
    return x * picked * v1.cast(v1.is_variable_initialized(table), v1.float32)


def moving_average(v1, x):
    mean, updates = v1.get_variable("mean", [3]), v1.get_variable("updates", [])

    def training():
        with v1.control_dependencies([v1.assign_sub(mean, x[0]), v1.assign_add(updates, 1.0)]):
            return v1.zeros([3]) + 1

    with v1.control_dependencies([v1.assign(v1.get_variable("last", [3]), x[0])]):
        return x - v1.cond(
            v1.placeholder_with_default(False, [], "training"), training, lambda: mean + 0
        )


def loop(v1, x):
    w, table = v1.get_variable("w", [3, 3]), v1.get_variable("t", [4, 3])

    def step(i, h):
        h = v1.cond(i > 0, lambda: h @ w, lambda: h)
        return i + 1, h + v1.gather(table, i)

    return v1.while_loop(lambda i, h: i < 3, step, [0, x])[1]


def odd_dtypes(v1, x):
    word = v1.Variable("2.5", name="word")
    half = v1.Variable(np.float16([1, 2, 3]), name="half")
    brain = v1.Variable(v1.cast([4.0, 5, 6], v1.bfloat16), name="brain")
    return x * v1.strings.to_number(word) + v1.cast(half, v1.float32) * v1.cast(brain, v1.float32)


@pytest.mark.parametrize(("resource", "functional"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("build", [dense, partitioned, gathers, moving_average, loop, odd_dtypes])
def test_same_output_and_no_state(v1, cli, trained, tmp_path, build, resource, functional):
    expected, flags = trained(build, resource, functional)
    run = cli("freeze", *flags)
    assert run.status == 0, run.err
    frozen = tmp_path / "frozen.pb"
    np.testing.assert_allclose(run_graph(v1, frozen, {"x:0": X}, "y:0"), expected, rtol=1e-6)
    assert not has_state(ops_in(v1, frozen))
    assert ("dropped 3 assignments" in run.err) == (build is moving_average)
    if build is moving_average:
        training = run_graph(v1, frozen, {"x:0": X, "training:0": True}, "y:0")
        np.testing.assert_array_equal(training, X - 1)


def counting(v1, x):
    return v1.assign_add(v1.get_variable("n", [3]), x[0]) + 0


def recurrent(v1, x):
    state = v1.get_variable("n", [3])
    y = v1.tanh(x[0] + state)
    with v1.control_dependencies([v1.assign(state, y)]):
        return y + 0


def updated_on_request(v1, x):
    state, flag = v1.get_variable("n", [3]), v1.placeholder_with_default(True, [], "update")

    def update():
        with v1.control_dependencies([v1.assign(state, x[0])]):
            return v1.ones([3])

    return state * v1.cond(flag, update, lambda: v1.ones([3]))


@pytest.mark.parametrize(("resource", "functional"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("build", [counting, recurrent, updated_on_request])
def test_state_that_later_runs_read_is_refused(cli, trained, tmp_path, build, resource, functional):
    _, flags = trained(build, resource, functional)
    run = cli("freeze", *flags)
    assert run.status == 2 and '"n"' in run.err and "--variable_names_denylist" in run.err
    assert not (tmp_path / "frozen.pb").exists()
    assert cli("freeze", *flags, "--variable_names_denylist=n").status == 0


def test_an_assignment_that_only_passes_its_value_on_is_dropped(v1, cli, trained, tmp_path):
    expected, flags = trained(lambda v1, x: 2 * v1.assign(v1.get_variable("m", [3]), x[1]))
    assert cli("freeze", *flags).status == 0
    np.testing.assert_allclose(run_graph(v1, tmp_path / "frozen.pb", {"x:0": X}, "y:0"), expected)


@pytest.mark.parametrize("output", ["init", "train", "x", "save/restore_all", "save/Const"])
def test_an_output_that_computes_nothing_is_refused(cli, trained, tmp_path, output):
    def build(v1, x):
        y = dense(v1, x)
        v1.train.GradientDescentOptimizer(0.1).minimize(y, name="train")
        v1.global_variables_initializer()
        return y

    run = cli("freeze", *trained(build)[1], f"--output_node_names={output}")
    assert run.status == 2 and "likely outputs" in run.err
    assert not (tmp_path / "frozen.pb").exists()


def test_a_table_is_filled_on_the_first_run(tf, v1, cli, trained, tmp_path, monkeypatch):
    def build(v1, x):
        word = v1.placeholder(v1.string, [], "word")
        pairs = v1.lookup.KeyValueTensorInitializer(["a"], [2.0])
        lines = tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1)
        counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        table = v1.lookup.StaticHashTable(pairs, 0.0)
        step = lambda total: total + table.lookup(word)  # noqa: E731
        v1.identity(
            v1.while_loop(lambda total: total < 3, step, [0.0], [v1.TensorShape(None)]), "found"
        )
        v1.identity(v1.lookup.StaticHashTable(lines, -1).lookup(word), "line")
        with v1.control_dependencies([counts.insert(word, 1)]):
            v1.identity(counts.lookup(word), "count")
        v1.tables_initializer()
        return dense(v1, x)

    (vocabulary := tmp_path / "words.txt").write_text("b\na\n")
    monkeypatch.chdir(tmp_path)
    _, flags = trained(build)
    frozen, feeds = tmp_path / "frozen.pb", {"word:0": "a"}
    assert "changes the table" in cli("freeze", *flags, "--output_node_names=count").err
    assert "--initializer_nodes" in cli("freeze", *flags, "--output_node_names=line").err
    assert not frozen.exists()
    assert cli("freeze", *flags, "--output_node_names=y,found").status == 0
    assert run_graph(v1, frozen, feeds, "found:0") == 4
    assert cli("freeze", *flags, "--output_node_names=y,found,init_all_tables").status == 0
    run = cli("freeze", *flags, "--output_node_names=line", "--initializer_nodes=init_all_tables")
    assert run.status == 0, run.err
    vocabulary.unlink()
    assert run_graph(v1, frozen, feeds, "line:0") == 1


def mutable_tables(tf):
    """Return a table of each kind, each with three keys."""
    lookup, words = tf.lookup.experimental, tf.constant(["b", "é", "a"])
    pairs = np.int64([[1, 2], [-1, 3], [4, -2]])
    return [
        (lookup.MutableHashTable(tf.string, tf.float32, -1.0, name="a"), words),
        (lookup.MutableHashTable(tf.int64, tf.float32, [0.0, 9.0], name="b"), np.int64([3, 1, 2])),
        (lookup.DenseHashTable(tf.string, tf.float32, -1.0, "", "-", name="c"), words),
        (lookup.DenseHashTable(tf.int64, tf.float32, [0.0, 9.0], [-1, -1], [-2, -2]), pairs),
    ]


def values_for(table):
    return X.T if table._default_value.shape.rank else X[0]


@pytest.mark.parametrize("kind", range(4))
@pytest.mark.parametrize("saved_as", ["graph", "SavedModel"])
def test_a_mutable_table_that_is_only_read_is_frozen(tf, v1, cli, tmp_path, kind, saved_as):
    frozen = tmp_path / "frozen.pb"
    if saved_as == "graph":
        with v1.Graph().as_default() as graph, v1.Session() as session:
            table, keys = mutable_tables(tf)[kind]
            y = v1.identity(table.lookup(keys), "y")
            size = v1.identity(table.size(), "size")
            session.run(table.insert(keys, values_for(table)))
            session.run(table.remove(keys[:1]))
            expected = session.run([y, size])
            v1.train.Saver().save(session, str(tmp_path / "model.ckpt"), write_meta_graph=False)
            v1.train.write_graph(graph, str(tmp_path), "graph.pbtxt")
        flags = f"--input_graph={tmp_path / 'graph.pbtxt'}", "--output_node_names=y,size"
        flags += (f"--input_checkpoint={tmp_path / 'model.ckpt'}",)
    else:
        module = tf.Module()
        module.table, keys = table, _ = mutable_tables(tf)[kind]
        table.insert(keys, values_for(table))
        table.remove(keys[:1])
        serve = tf.function(lambda: {"y": table.lookup(keys), "size": table.size()}, [])
        expected = [serve()[key].numpy() for key in ("y", "size")]
        tf.saved_model.save(module, str(tmp_path / "model"), serve)
        flags = (f"--input_graph={tmp_path / 'model'}",)
    run = cli("freeze", *flags, f"--output_graph={frozen}")
    assert run.status == 0, run.err
    with v1.Graph().as_default(), v1.Session() as session:
        v1.import_graph_def(v1.GraphDef.FromString(frozen.read_bytes()), name="")
        for _ in range(2):
            np.testing.assert_equal(session.run(["y:0", "size:0"]), expected)


def test_a_mutable_table_that_was_not_saved_is_not_frozen_empty(tf, v1, cli, tmp_path):
    with v1.Graph().as_default() as graph, v1.Session() as session:
        weight = v1.Variable(1.0)
        table, keys = mutable_tables(tf)[0]
        v1.multiply(table.lookup(keys), weight, "y")
        session.run(weight.initializer)
        v1.train.Saver([weight]).save(session, str(tmp_path / "model.ckpt"))
        v1.train.write_graph(graph, str(tmp_path), "graph.pbtxt")
    flags = f"--input_graph={tmp_path / 'graph.pbtxt'}", f"--output_graph={tmp_path / 'frozen.pb'}"
    run = cli("freeze", *flags, "--output_node_names=y")
    assert run.status == 2 and 'nor an initializer fills the table "a"' in run.err


def test_a_table_that_a_function_fills_is_frozen(tf, v1, cli, tmp_path):
    module = tf.Module()
    module.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2.0]), 0.0)
    module.scale, key = tf.Variable(3.0), tf.TensorSpec([], tf.int32)
    serve = tf.function(lambda x: module.table[x] * module.scale, input_signature=[key])
    tf.saved_model.save(module, str(tmp_path / "name/1"), signatures=serve)
    flags = f"--input_graph={tmp_path / 'name'}", f"--output_graph={tmp_path / 'frozen.pb'}"
    outputs = "--output_node_names=StatefulPartitionedCall"
    assert cli("freeze", *flags, outputs).status == 0
    feeds = {"serving_default_x:0": 1}
    assert run_graph(v1, tmp_path / "frozen.pb", feeds, "StatefulPartitionedCall:0") == 6
    assert cli("freeze", *flags, f"{outputs},NoOp").status == 0


def test_the_savers_keys_count(v1, cli, trained, tmp_path):
    def swapping():
        return v1.train.Saver(dict(zip("ba", v1.global_variables(), strict=True)))

    def build(v1, x):
        return x * v1.get_variable("a", [3]) + v1.get_variable("b", [3])

    expected, flags = trained(build, saver=swapping)
    assert cli("freeze", *flags).status == 0
    np.testing.assert_allclose(run_graph(v1, tmp_path / "frozen.pb", {"x:0": X}, "y:0"), expected)


def test_freeze_graphs_command_lines_give_its_nodes(v1, cli, trained, tmp_path):
    from tensorflow.python.tools import freeze_graph

    _, flags = trained(dense)
    meta = v1.MetaGraphDef.FromString((tmp_path / "model.meta").read_bytes())
    (tmp_path / "saver.pbtxt").write_text(str(meta.saver_def))
    needless = ["--input_binary", "false", "--restore_op_name=save/restore_all", "--clear_devices"]
    needless += ["--filename_tensor_name", "save/Const:0", "--checkpoint_version=2"]
    needless += [f"--input_saver={tmp_path / 'saver.pbtxt'}", "--initializer_nodes="]
    for extra, options in [
        (needless, {}),
        (["--variable_names_whitelist=w"], {"variable_names_whitelist": "w"}),
        (["--variable_names_blacklist", "w"], {"variable_names_denylist": "w"}),
        ([f"--input_meta_graph={tmp_path / 'model.meta'}", "--input_binary=True"], {}),
    ]:
        with v1.Graph().as_default():
            paths = str(tmp_path / "graph.pbtxt"), "", False, str(tmp_path / "model")
            oracle = freeze_graph.freeze_graph(*paths, "y", "", "", "", True, "", **options)
        assert cli("freeze", *flags, *extra).status == 0
        ours = v1.GraphDef.FromString((tmp_path / "frozen.pb").read_bytes())
        assert {n.name: (n.op, n.input) for n in ours.node} == {
            n.name: (n.op, n.input) for n in oracle.node
        }
        assert ours.versions == oracle.versions


@pytest.mark.parametrize("resource", [False, True])
def test_initializer_nodes_set_what_the_checkpoint_lacks(v1, cli, trained, tmp_path, resource):
    def build(v1, x):
        w = v1.get_variable("w", [3])
        local = v1.get_local_variable("local", initializer=v1.ones([3]))
        v1.group(v1.assign(local, w / w), name="prepare")
        return x * w * local

    expected, flags = trained(build, resource)
    refused = cli("freeze", *flags)
    assert refused.status == 2 and '"local"' in refused.err
    assert not (tmp_path / "frozen.pb").exists()
    run = cli("freeze", *flags, "--initializer_nodes=prepare")
    assert run.status == 0, run.err
    np.testing.assert_allclose(run_graph(v1, tmp_path / "frozen.pb", {"x:0": X}, "y:0"), expected)


def test_a_tf2_saved_model(tf, v1, cli, tmp_path):
    module = tf.Module()
    module.w, module.calls = tf.Variable(X.T @ X), tf.Variable(0)
    inner = tf.function(lambda x, i: x @ module.w + tf.gather(module.w, i))

    def serve(x):
        module.calls.assign_add(1)
        return tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, inner(h, i)), [0, x])[1]

    module.serve = tf.function(serve, input_signature=[tf.TensorSpec([2, 3])], autograph=False)
    tf.saved_model.save(module, str(tmp_path), signatures=module.serve)
    flags = [f"--input_saved_model_dir={tmp_path}", f"--output_graph={tmp_path / 'frozen.pb'}"]
    assert cli("freeze", *flags).status == 0
    run = cli("freeze", *flags, "--output_node_names=StatefulPartitionedCall")
    assert run.status == 0, run.err
    feeds = {"serving_default_x:0": X}
    found = run_graph(v1, tmp_path / "frozen.pb", feeds, "StatefulPartitionedCall:0")
    np.testing.assert_allclose(found, module.serve(X), rtol=1e-6)
    assert not has_state(ops_in(v1, tmp_path / "frozen.pb"))


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        ("probabilites", 'did you mean "probabilities"'),
        ("probabilities", 'an input of "conv2/Conv2D"'),
        ("conv1/Relu", "float32[5,5,1,4]"),
        ("logits/kernel/read", 'unused "logits/weights"'),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(example, cli, outputs, cause):
    target = example / "frozen.pb"
    graph = example / "graph.pbtxt"
    run = cli(
        "freeze", "--input_graph", graph, "--output_graph", target, "--output_node_names", outputs
    )
    assert run.status == 2 and cause in run.err and not target.exists()


@contextmanager
def restored_run(v1, path, prefix):
    graph_def = text_format.Parse(path.read_text(), v1.GraphDef())
    for node in graph_def.node:
        node.device = ""
        node.attr.pop("_output_shapes", None)
    with v1.Graph().as_default() as graph, v1.Session() as session:
        v1.import_graph_def(graph_def, name="")
        session.run("save/restore_all", {"save/Const:0": str(path.parent / prefix)})
        yield graph, session


@pytest.mark.parametrize(
    ("path", "prefix"),
    [
        ("training/Octavian-ai__article-1/output/graph.pbtxt", "model.ckpt-328273"),
        ("training/tensorflow__tfx/taxi_2019/graph.pbtxt", "model.ckpt-10000"),
        ("training/tensorflow__tensorboard/testdata/graph.pbtxt", "model.ckpt-3000-?????-of-00001"),
    ],
)
@pytest.mark.slow
def test_every_variable_of_a_training_run_is_frozen_to_its_restored_value(
    corpus, v1, cli, tmp_path, path, prefix
):
    with restored_run(v1, corpus / path, prefix) as (graph, session):
        assigned = {
            op.inputs[0].op
            for op in graph.get_operations()
            if op.name.startswith("save/") and op.type in ("Assign", "AssignVariableOp")
        }
        expected = session.run(
            {
                op.name: op.outputs[0]
                if op.type != "VarHandleOp"
                else v1.raw_ops.ReadVariableOp(resource=op.outputs[0], dtype=op.get_attr("dtype"))
                for op in assigned
            }
        )
    frozen = tmp_path / "frozen.pb"
    flags = ["--input_graph", corpus / path, "--output_graph", frozen]
    assert cli("freeze", *flags, "--output_node_names", ",".join(expected)).status == 0
    found = run_graph(v1, frozen, {}, {name: f"{name}:0" for name in expected})
    assert len(found) >= 10
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    ("path", "prefix", "given", "output"),
    [
        (
            "training/Octavian-ai__article-1/output/graph.pbtxt",
            "model.ckpt-328273",
            "Sum",
            "dense/Sigmoid",
        ),
        (
            "training/tensorflow__tfx/taxi_2019/graph.pbtxt",
            "model.ckpt-10000",
            "dnn/input_from_feature_columns/input_layer/concat",
            "dnn/logits/BiasAdd",
        ),
    ],
)
@pytest.mark.slow
def test_a_training_graph_frozen_and_stripped_matches_its_restored_original(
    corpus, v1, cli, tmp_path, path, prefix, given, output
):
    with restored_run(v1, corpus / path, prefix) as (graph, session):
        shape = [size or 5 for size in graph.get_tensor_by_name(f"{given}:0").shape.as_list()]
        feeds = {f"{given}:0": np.random.default_rng(1).normal(size=shape)}
        expected = session.run(f"{output}:0", feeds)
    frozen = tmp_path / "frozen.pb"
    flags = ["--input_graph", corpus / path, "--output_graph", frozen]
    assert cli("freeze", *flags, "--output_node_names", output).status == 0
    flags = ["--in_graph", frozen, "--out_graph", frozen, "--inputs", given, "--outputs", output]
    assert cli("transform", *flags, "--transforms=strip_unused_nodes").status == 0
    assert np.ptp(expected) > 0 and not has_state(ops_in(v1, frozen))
    np.testing.assert_allclose(run_graph(v1, frozen, feeds, f"{output}:0"), expected, rtol=1e-5)


def test_an_output_that_the_node_lacks_is_refused(cli, trained):
    run = cli("freeze", *trained(dense)[1][:-1], "--output_node_names=y:7")
    assert run.status == 2 and '"y:7" names no tensor' in run.err


def test_a_function_named_inside_a_func_attr_is_kept(v1, cli, trained, tmp_path):
    expected, flags = trained(dense)
    types = dict.fromkeys(("Tin", "Tout"), "list { type: DT_FLOAT }")
    given = 'func { name: "outer" attr { key: "fn" value { func { name: "negate" } } } }'
    inner_call = examples.node("c", "PartitionedCall", "a", f='placeholder: "fn"', **types)
    outer = examples.function(inner_call, ret="c:output:0", name="outer")
    outer = outer.replace('"outer"', '"outer" attr { name: "fn" type: "func" }')
    negate = examples.function(examples.float_node("n", "Neg", "a"), ret="n:y:0", name="negate")
    with (tmp_path / "graph.pbtxt").open("a") as file:
        file.write(
            examples.node("z", "PartitionedCall", "y", f=given, **types)
            + examples.library(outer, negate)
        )
    run = cli("freeze", *flags, "--output_node_names=z")
    assert run.status == 0, run.err
    found = run_graph(v1, tmp_path / "frozen.pb", {"x:0": X}, "z:0")
    np.testing.assert_allclose(found, -expected, rtol=1e-6)


def random_layers(tf, random, resource):
    """Return a builder of nested branches, loops and calls that share some variables."""

    def build(v1, x):
        variables = [v1.get_variable(f"v{index}", [3, 3]) for index in range(3)]
        counter = v1.get_variable("counter", [])

        def layer(depth):
            w = random.choice(variables)

            def colocated(h):
                with v1.colocate_with(w):
                    return v1.tanh(h)

            def counted(h):
                with v1.control_dependencies([v1.assign_add(counter, 1.0)]):
                    return h + 1

            def branch(h):
                return v1.cond(v1.reduce_sum(h) > 0, lambda: first(h), lambda: second(h))

            def repeated(h):
                def step(i, a):
                    return i + 1, v1.ensure_shape(first(a), h.shape)

                return v1.while_loop(lambda i, a: i < 2, step, [0, h])[1]

            def called(h):
                return tf.function(lambda a: first(second(a)), autograph=False)(h)

            if depth and random.random() < 0.7:
                first, second = layer(depth - 1), layer(depth - 1)
                return random.choice([branch, repeated, called] if resource else [branch, repeated])
            reads = [lambda h: h @ w, lambda h: h + v1.gather(w, 1), lambda h: h * w[0]]
            return random.choice([*reads, colocated, counted])

        return layer(2)(layer(2)(x @ variables[0]))

    return build


@pytest.mark.parametrize("seed", range(SEEDS))
def test_freezing_adds_no_error(tf, v1, cli, trained, tmp_path, seed):
    resource, functional = [(False, False), (True, False), (True, True)][seed % 3]
    expected, flags = trained(random_layers(tf, Random(seed), resource), resource, functional)
    run = cli("freeze", *flags)
    assert run.status == 0, run.err
    frozen = tmp_path / "frozen.pb"
    found = diagnose(analyze(model_from_message(protos.GraphDef.FromString(frozen.read_bytes()))))
    assert [d.message for d in found if d.severity in ("error", "warning")] == []
    np.testing.assert_allclose(run_graph(v1, frozen, {"x:0": X}, "y:0"), expected, atol=1e-5)
    assert not has_state(ops_in(v1, frozen))
