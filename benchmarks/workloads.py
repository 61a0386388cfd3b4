"""Generates the graphs that are measured: `python -m benchmarks.workloads FOLDER [frozen]`."""

import os
import sys
from pathlib import Path
from typing import Any

STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))


def _resnet50(tf: Any, width_divisor: float = 1, training: bool = True) -> Any:
    """Batch size unknown, as in most real graphs. Returns the logits."""

    def convolve(x: Any, name: str, size: int, filters: int, stride: int = 1) -> Any:
        with tf.variable_scope(name):
            filters = int(filters / width_divisor)
            kernel = tf.get_variable("kernel", [size, size, int(x.shape[-1]), filters])
            x = tf.nn.conv2d(x, kernel, [1, stride, stride, 1], "SAME")
            gamma, beta, mean, variance = (
                tf.get_variable(part, [filters], trainable=part in ("gamma", "beta"))
                for part in ("gamma", "beta", "moving_mean", "moving_variance")
            )
            if not training:
                return tf.nn.fused_batch_norm(x, gamma, beta, mean, variance, is_training=False)[0]
            x, *moments = tf.nn.fused_batch_norm(x, gamma, beta)
            for average, moment in zip((mean, variance), moments, strict=True):
                tf.add_to_collection("updates", tf.assign_sub(average, (average - moment) * 0.01))
            return x

    x = tf.placeholder(tf.float32, [None, 224, 224, 3], name="images")
    x = tf.nn.max_pool(tf.nn.relu(convolve(x, "stem", 7, 64, 2)), 3, 2, "SAME")
    for stage, (filters, blocks) in enumerate(STAGES, 1):
        for block in range(1, blocks + 1):
            with tf.variable_scope(f"stage{stage}/block{block}"):
                stride = 2 if block == 1 and stage > 1 else 1
                shortcut = convolve(x, "shortcut", 1, filters * 4, stride) if block == 1 else x
                x = tf.nn.relu(convolve(x, "conv1", 1, filters))
                x = tf.nn.relu(convolve(x, "conv2", 3, filters, stride))
                x = tf.nn.relu(convolve(x, "conv3", 1, filters * 4) + shortcut)
    with tf.variable_scope("head"):
        kernel = tf.get_variable("kernel", [int(x.shape[-1]), 1000])
        return tf.add(tf.reduce_mean(x, [1, 2]) @ kernel, tf.get_variable("bias", [1000]), "logits")


def _training(tf: Any, folder: Path) -> Any:
    with tf.Graph().as_default() as graph:
        labels = tf.placeholder(tf.int64, [None], name="labels")
        loss = tf.losses.sparse_softmax_cross_entropy(labels, _resnet50(tf))
        loss += 1e-4 * tf.add_n([tf.nn.l2_loss(weights) for weights in tf.trainable_variables()])
        step = tf.train.AdamOptimizer().minimize(loss, tf.train.create_global_step())
        tf.group(step, *tf.get_collection("updates"), name="train")
        saver, initializer = (
            tf.train.Saver(save_relative_paths=True),
            tf.global_variables_initializer(),
        )
        graph_def = graph.as_graph_def(add_shapes=True)
        with tf.Session() as session:
            session.run(initializer)
            saver.save(session, str(folder / "model.ckpt"), 0, write_meta_graph=False)
    return graph_def


def _repeated(graph_def: Any, times: int) -> Any:
    """Copies under scopes of their own, which all restore from the one checkpoint."""
    result = type(graph_def)(versions=graph_def.versions)
    for copy in range(times):
        scope = f"tower{copy}/"
        for original in graph_def.node:
            node = result.node.add()
            node.CopyFrom(original)
            node.name = scope + node.name
            node.input[:] = [
                f"^{scope}{name[1:]}" if name[0] == "^" else scope + name for name in node.input
            ]
            if "_class" in node.attr:
                groups = node.attr["_class"].list.s
                groups[:] = [group.replace(b"@", b"@" + scope.encode()) for group in groups]
    return result


def _frozen(tf: Any) -> Any:
    with tf.Graph().as_default() as graph, tf.Session() as session:
        # Narrowed until its text is 50 MB; at full width it is nearly 300 MB.
        logits = _resnet50(tf, width_divisor=2.48, training=False)
        session.run(tf.global_variables_initializer())
        return tf.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), [logits.op.name]
        )


def generate(folder: Path, only_frozen: bool = False) -> None:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    import tensorflow
    from google.protobuf import text_format

    tf = tensorflow.compat.v1
    tf.disable_v2_behavior()
    tf.logging.set_verbosity(tf.logging.ERROR)
    folder.mkdir(parents=True, exist_ok=True)
    graphs = {}
    if not only_frozen:
        training = _training(tf, folder)
        graphs = {"training": training, "tenfold": _repeated(training, 10)}
    graphs["frozen"] = _frozen(tf)
    for name, graph_def in graphs.items():
        text = text_format.MessageToString(graph_def)
        (folder / f"{name}.pbtxt").write_text(text, encoding="utf-8", newline="")
        print(
            f"{name}.pbtxt: {len(graph_def.node):,} nodes, {len(text) / 1e6:.1f} MB",
            file=sys.stderr,
        )


if __name__ == "__main__":
    generate(Path(sys.argv[1]), only_frozen=sys.argv[2:] == ["frozen"])
