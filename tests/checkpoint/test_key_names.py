import pytest

from tflsp.checkpoint.key_names import former_keys
from tflsp.graph.tensors import TensorType


@pytest.mark.parametrize(
    ("key", "unused", "former"),
    [
        ("rnn/cell/kernel", ["rnn/cell/weights", "other/weights"], "rnn/cell/weights"),
        ("tower/conv1/w", ["conv1/w", "conv2/w"], "conv1/w"),
        ("conv2/w", ["net/conv1/w", "net/conv2/w"], "net/conv2/w"),
        ("dense_3/kernel", ["dense/kernel", "conv/kernel"], "dense/kernel"),
        ("enc/embeding", ["enc/embedding", "enc/table"], "enc/embedding"),
        ("fc/kernel/Adam_1", ["fc/weights/Adam", "fc/weights/Adam_1"], "fc/weights/Adam_1"),
        ("bn/gamma", ["bn/beta"], None),
        ("w/Adam", ["w/Momentum", "v"], None),
        ("counter", ["learning_rate"], None),
    ],
)
def test_former_keys(key, unused, former):
    tensor = TensorType(1, (3,))
    assert former_keys({key: tensor}, dict.fromkeys(unused, tensor)).get(key) == former
    assert not former_keys({key: TensorType(1, (4,))}, dict.fromkeys(unused, tensor))
