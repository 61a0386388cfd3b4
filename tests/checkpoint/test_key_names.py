import pytest

from tflsp.checkpoint.key_names import former_keys, former_keys_with_rivals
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


@pytest.mark.parametrize(
    ("old", "new", "clear"),
    [
        (
            "net/conv1 net/conv2",
            "m/conv1 m/conv2",
            {"m/conv1": "net/conv1", "m/conv2": "net/conv2"},
        ),
        ("dense_9 dense_10", "dense dense_1", {"dense": "dense_9", "dense_1": "dense_10"}),
        ("dense dense_1", "dense dense_2", {"dense_2": "dense_1"}),
        ("dense_1 dense_2", "dense dense_1", {}),
        ("net/a net/b", "net/c net/d", {}),
        ("tower_0/fc tower_1/fc", "fc", {}),
    ],
)
def test_layers_of_one_shape_are_not_mixed_up(old, new, clear):
    old, new = ({f"{layer}/kernel" for layer in side.split()} for side in (old, new))
    sides = (
        dict.fromkeys(sorted(k), TensorType(1, (3,))) for k in (new - old, old - new, old & new)
    )
    pairs, rivals = former_keys_with_rivals(*sides)
    assert {key: former for key, former in pairs.items() if key not in rivals} == {
        f"{key}/kernel": f"{former}/kernel" for key, former in clear.items()
    }
