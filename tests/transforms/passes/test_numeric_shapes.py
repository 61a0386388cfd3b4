"""On seeded shapes, ranks and batches, each numeric transform keeps the values or does nothing."""

import os
from random import Random

import numpy as np
import pytest

SEEDS = int(os.environ.get("TFLSP_SEEDS", 6))


class Case:
    """Builds one graph, and keeps a value for each of its inputs."""

    def __init__(self, b, seed):
        self.b, self.tf, self.random, self.feeds = b, b.tf, Random(seed), {}
        self.choice = self.random.choice

    def sizes(self, rank, least=1):
        return [self.random.randint(least, least + 3) for _ in range(rank)]

    def input(self, shape, hidden=0.25):
        """Some sizes are left unknown to the graph."""
        name = f"x{len(self.feeds)}"
        self.feeds[name] = self.b.random.uniform(-1, 1, shape)
        return self.b.input(
            *(None if self.random.random() < hidden else n for n in shape), name=name
        )

    def image(self, batch=None):
        shape = [batch or self.choice([1, 2, 3]), *self.sizes(2, least=5), *self.sizes(1)]
        x = self.input(shape, hidden=0)
        return x, self.b.weights(*self.sizes(2), shape[-1], *self.sizes(1))

    def conv(self, x, weights, op="Conv2D"):
        stride, padding = self.choice([1, 2, 3, 4, 5]), self.choice(["SAME", "VALID"])
        return self.b.conv(x, weights, op=op, strides=[1, stride, stride, 1], padding=padding)

    def broadcast_with(self, shape):
        kept = shape[self.random.randint(0, len(shape)) :]
        return [size if self.random.random() < 0.65 else 1 for size in kept]

    def layer(self):
        kind = self.choice(["Conv2D", "DepthwiseConv2dNative", "MatMul"])
        if kind != "MatMul":
            return self.conv(*self.image(), op=kind)
        rows, inner, columns = self.sizes(3)
        is_transposed = self.choice([False, True])
        weights = self.b.weights(*((columns, inner) if is_transposed else (inner, columns)))
        return self.tf.matmul(self.input([rows, inner], 0), weights, transpose_b=is_transposed)


def elementwise(c):
    shape = c.sizes(c.choice([0, 1, 2, 3, 4]))
    one, other = c.choice([shape, c.broadcast_with(shape)]), c.broadcast_with(shape)
    operands = [c.input(one), c.choice([c.input, lambda sizes: c.b.weights(*sizes)])(other)]
    x, y = c.random.sample(operands, 2)
    return c.choice([c.b.raw.Add, c.b.raw.Mul])(x=x, y=y)


def eight_bit_layer(c):
    x = c.layer()
    steps = [c.tf.nn.relu6, lambda x: c.tf.nn.bias_add(x, c.b.weights(x.shape[-1]))]
    steps.append(lambda x: c.b.raw.Concat(concat_dim=x.shape.rank - 1, values=[x, c.tf.abs(x)]))
    if x.shape.rank == 4:
        steps += [lambda x: c.tf.nn.avg_pool(x, 2, 2, "SAME")]
        steps += [lambda x: c.tf.nn.max_pool(x, 2, 1, "SAME")]
        steps += [lambda x: c.b.raw.ResizeBilinear(images=x, size=c.sizes(2))]
    return c.choice(steps)(x)


def scaled_layer(c):
    x = c.layer()
    return x * c.b.weights(*c.choice([x.shape[-1:], [1, *c.broadcast_with(list(x.shape))]]))


def normed_layer(c):
    x = c.conv(*c.image(), op=c.choice(["Conv2D", "DepthwiseConv2dNative"]))
    return c.b.norm(x, c.choice(["FusedBatchNorm", "FusedBatchNormV3"]), name=None)


def resized_and_padded(c):
    x, weights = c.image(batch=c.choice([1, 1, 2]))
    if is_resized := c.choice([False, True]):
        size, align = c.sizes(2, least=4), c.choice([False, True])
        x = c.b.raw.ResizeBilinear(images=x, size=size, align_corners=align)
    if not is_resized or c.choice([False, True]):
        paddings = [[0, 0], c.sizes(2, least=0), c.sizes(2, least=0), [0, 0]]
        x = c.tf.pad(x, paddings, c.choice(["REFLECT", "SYMMETRIC"]))
    return c.conv(x, weights)


def atrous(c):
    x, weights = c.image()
    x = c.tf.pad(x, [[0, 0], [3, 3], [3, 3], [0, 0]])
    return c.tf.nn.atrous_conv2d(x, weights, c.choice([2, 3]), c.choice(["SAME", "VALID"]))


def constants(c):
    shape = c.sizes(c.choice([0, 1, 2, 3]))
    folded = c.b.weights(*shape) * c.b.weights(*c.broadcast_with(shape))
    x = c.input(shape)
    return c.tf.reshape(x + folded, c.tf.shape(x))


def gathered(c):
    shape = c.sizes(c.choice([0, 1, 2, 3]))
    weights = c.b.weights(9, *c.choice([[], [], [1], [2]]))
    ids = c.tf.cast(c.tf.abs(c.input(shape)) * 8, c.choice(["int32", "int64"]))
    return c.b.raw.GatherV2(params=weights * 1, indices=ids, axis=0)


@pytest.mark.parametrize(
    ("transforms", "build", "within", "repeats"),
    [
        ("quantize_nodes", elementwise, 0.06, 4),
        ("quantize_nodes", eight_bit_layer, 0.06, 1),
        ("quantize_weights(minimum_size=1)", Case.layer, 0.03, 1),
        ("round_weights", Case.layer, 0.03, 1),
        ("fold_batch_norms", scaled_layer, 1e-5, 1),
        ("fold_old_batch_norms", normed_layer, 1e-5, 1),
        (
            "fuse_resize_pad_and_conv fuse_resize_and_conv fuse_pad_and_conv",
            resized_and_padded,
            1e-5,
            1,
        ),
        ("flatten_atrous_conv", atrous, 1e-5, 1),
        ("fold_constants", constants, 1e-5, 1),
        ("fold_constants sparsify_gather(group_init_node=setup)", gathered, 1e-5, 1),
    ],
)
def test_values_hold(b, transforms, build, within, repeats):
    changed = 0
    for seed in range(SEEDS * repeats):
        case = Case(b, seed)
        with b.graph():
            b.tf.identity(build(case), "y")
        result = b.ours(transforms)
        changed += result != b.graph_def
        setup = [node.name for node in result.node if node.name == "setup"]
        old = b.run(b.graph_def, **case.feeds)
        new = b.run(result, first=setup, **case.feeds)
        assert new.shape == old.shape, seed
        assert np.abs(new - old).max() <= within * max(1, np.abs(old).max()), (seed, b.said)
    assert changed


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("transform", ["quantize_nodes", "fuse_pad_and_conv"])
def test_a_stride_that_leaves_rows_unread(b, transform, padding):
    with b.graph():
        padded = (b.tf.pad(b.input(1, n, 5, 1), [[0, 0]] * 4, "REFLECT") for n in range(5, 10))
        attrs = {"strides": [1, 5, 5, 1], "padding": padding}
        results = [b.conv(x, b.weights(2, 5, 1, 1), **attrs) for x in padded]
        b.tf.concat(results, 1, "y")
    b.holds(transform, within=0.1)
    assert "skipped 2 nodes" in b.said


def test_a_broadcast_that_the_8_bit_op_gets_wrong_stays_in_float(b):
    with b.graph():
        b.raw.Mul(x=b.input(2, 5, 8), y=b.weights(2, 5, 1), name="y")
    b.skips("quantize_nodes", "[2,5,8] and [2,5,1]")
    with b.graph():
        b.raw.Mul(x=b.input(None, 5, 8), y=b.weights(8), name="y")
    b.holds("quantize_nodes", within=0.1)
