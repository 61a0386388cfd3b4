"""A small graph for each diagnostic code. `generate_diagnostics.py` runs and prints them."""

from typing import NamedTuple


class Example(NamedTuple):
    """`files` lie beside the graph. With `checkpoint`, so does that of `examples/classifier`."""

    graph: str
    setting: str = ""
    checkpoint: bool = False
    files: tuple[tuple[str, str], ...] = ()
    arguments: tuple[str, ...] = ()


def node(name: str, op: str, *inputs: str, **attrs: str) -> str:
    head = f'node {{ name: "{name}" op: "{op}"' + "".join(f' input: "{i}"' for i in inputs)
    lines = [f'  attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return "\n".join([head, *lines]) + " }\n"


def shape(*sizes: int) -> str:
    return "shape { " + "".join(f"dim {{ size: {size} }} " for size in sizes) + "}"


def variable(name: str, dtype: str, *sizes: int) -> str:
    return node(name, "VariableV2", dtype=dtype, shape=shape(*sizes))


FLOAT, INT = "type: DT_FLOAT", "type: DT_INT32"
X = node("x", "Placeholder", dtype=FLOAT)
MATRIX = node("x", "Placeholder", dtype=FLOAT, shape=shape(2, 3))
INIT = node("init", "NoOp")
BESIDE = "With the checkpoint of `examples/classifier` beside it:"
BIAS = variable("logits/bias", FLOAT, 10)

EXAMPLES = {
    "syntax": Example('node { name: "a" op: "NoOp"\nnode { name: "b" op: "NoOp" }\n'),
    "unknown-field": Example(INIT + 'node { name: "train" op: "NoOp" inputs: "^init" }\n'),
    "field-value": Example(node("x", "Placeholder", dtype="type: DT_FLOAT32")),
    "byte-order-mark": Example("\ufeff" + INIT, "Saved as UTF-8 with a byte order mark:"),
    "dangling-input": Example(
        node("weights", "Placeholder", dtype=FLOAT) + node("y", "Relu", "weigths", T=FLOAT)
    ),
    "dangling-colocation": Example(node("init", "NoOp", _class='list { s: "loc:@moving_mean" }')),
    "dangling-reference": Example(
        'graph_def { node { name: "train" op: "NoOp" } }\n'
        'collection_def { key: "train_op" value { node_list { value: "trian" } } }\n'
    ),
    "duplicate-name": Example(INIT + INIT),
    "invalid-name": Example(node("my init", "NoOp")),
    "cycle": Example(node("a", "NoOp", "^b") + node("b", "NoOp", "^a")),
    "control-input-order": Example(X + INIT + node("y", "Relu", "^init", "x", T=FLOAT)),
    "output-index": Example(X + node("y", "Relu", "x:1", T=FLOAT)),
    "input-count": Example(X + node("y", "Mul", "x", T=FLOAT)),
    "type-mismatch": Example(
        X + node("ids", "Placeholder", dtype=INT) + node("y", "Mul", "x", "ids", T=FLOAT)
    ),
    "shape-mismatch": Example(MATRIX + node("y", "MatMul", "x", "x", T=FLOAT)),
    "missing-attr": Example(X + node("y", "Relu", "x")),
    "attr-value": Example(X + node("y", "LeakyRelu", "x", alpha="i: 1")),
    "tensor-value": Example(
        node(
            "c",
            "Const",
            dtype=INT,
            value=f"tensor {{ dtype: DT_INT32 tensor_{shape(2)} int_val: [1, 2, 3] }}",
        )
    ),
    "unknown-attr": Example(X + node("y", "LeakyRelu", "x", alhpa="f: 0.1")),
    "unknown-op": Example(X + node("y", "ReLU", "x", T=FLOAT)),
    "removed-op": Example(
        X + node("y", "BatchMatrixDiag", "x", T=FLOAT) + "versions { producer: 27 }\n"
    ),
    "stale-output-shapes": Example(
        MATRIX + node("y", "Relu", "x", T=FLOAT, _output_shapes=f"list {{ {shape(2, 4)} }}")
    ),
    "missing-variable": Example(variable("extra", FLOAT, 4), BESIDE, checkpoint=True),
    "variable-shape": Example(variable("logits/bias", FLOAT, 7), BESIDE, checkpoint=True),
    "variable-dtype": Example(variable("logits/bias", INT, 10), BESIDE, checkpoint=True),
    "checkpoint-unreadable": Example(
        BIAS, "With `--checkpoint absent.ckpt`:", arguments=("--checkpoint", "absent.ckpt")
    ),
    "unused-checkpoint-tensor": Example(BIAS, BESIDE, checkpoint=True),
    "checkpoint-moved": Example(
        BIAS,
        BESIDE.replace(":", ", and a state file that names `/mnt/run7/model.ckpt-100`:"),
        checkpoint=True,
        files=(("checkpoint", 'model_checkpoint_path: "/mnt/run7/model.ckpt-100"\n'),),
    ),
    "opencv-weights-absent": Example(
        node("image", "Placeholder")
        + node("conv", "Conv2D", "image", "conv/weights")
        + node("biased", "BiasAdd", "conv", "conv/biases")
    ),
    "pinned-device": Example('node { name: "init" op: "NoOp" device: "/device:GPU:1" }\n'),
    "too-many-diagnostics": Example(
        node("all", "NoOp", *(f"^gone_{number}" for number in range(1200))),
        "In an editor, for a node with 1,200 dangling inputs:",
    ),
}
