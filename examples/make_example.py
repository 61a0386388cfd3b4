"""Writes examples/classifier: a small image classifier with four faults, and its checkpoint.

The checkpoint comes from an earlier version of the model, which accounts for two of the faults.
The other two are typing slips. Run it with `python examples/make_example.py [FOLDER]`.
"""

import sys
from pathlib import Path

import tensorflow.compat.v1 as tf
from google.protobuf import text_format

HEADER = """\
# A convolutional classifier for 28x28 images. `tflsp check` finds four faults in it:
#   conv1/kernel    is 5x5 here, but was 3x3 when the checkpoint was saved
#   conv2/Conv2D    has a misspelled input
#   conv2/MaxPool   has a misspelled attr
#   logits/kernel   is saved in the checkpoint under another name
"""


def convolution(images, scope, size, channels):
    with tf.variable_scope(scope):
        kernel = tf.get_variable("kernel", [size, size, images.shape[-1], channels])
        bias = tf.get_variable("bias", [channels])
        features = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(images, kernel, 1, "SAME"), bias))
        return tf.nn.max_pool(features, 2, 2, "VALID")


def classifier(first_kernel_size, matrix_name):
    images = tf.placeholder(tf.float32, [None, 28, 28, 1], name="images")
    features = convolution(images, "conv1", first_kernel_size, 4)
    features = convolution(features, "conv2", 3, 8)
    flat = tf.reshape(features, [-1, 7 * 7 * 8], name="flatten")
    with tf.variable_scope("logits"):
        product = tf.matmul(flat, tf.get_variable(matrix_name, [7 * 7 * 8, 10]))
        logits = tf.nn.bias_add(product, tf.get_variable("bias", [10]))
    tf.nn.softmax(logits, name="probabilities")
    return tf.train.Saver(save_relative_paths=True)


def write_checkpoint(folder):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(1)
        saver = classifier(first_kernel_size=3, matrix_name="weights")
        session.run(tf.global_variables_initializer())
        saver.save(session, str(folder / "model.ckpt"), global_step=100, write_meta_graph=False)


def write_graph(folder):
    with tf.Graph().as_default() as graph:
        classifier(first_kernel_size=5, matrix_name="kernel")
    # Without the initializers the file is short enough to read.
    kept = ["probabilities", "save/control_dependency", "save/restore_all"]
    graph_def = tf.graph_util.extract_sub_graph(graph.as_graph_def(), kept)
    graph_def.ClearField("library")
    nodes = {node.name: node for node in graph_def.node}
    nodes["conv2/Conv2D"].input[1] = "conv2/kernal/read"
    pool = nodes["conv2/MaxPool"].attr
    pool["paddding"].CopyFrom(pool["padding"])
    del pool["padding"]
    text = HEADER + text_format.MessageToString(graph_def)
    (folder / "graph.pbtxt").write_text(text, newline="\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "classifier"
    target.mkdir(parents=True, exist_ok=True)
    tf.disable_v2_behavior()
    write_checkpoint(target.resolve())
    write_graph(target)
