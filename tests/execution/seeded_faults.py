"""Seeds one fault at a time into a SavedModel, and asks `run` where it is.

`python -m tests.execution.seeded_faults [COUNT]` prints how many are found.
"""

import random
import shutil
import sys
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tflsp
from tests.saved_model.models import REQUESTS, SERVING, SavedModels, answer_of_session

MODELS = ("cnn", "transformer", "loop", "lstm")
KINDS = ("NaN weight", "weight", "op", "attr", "constant")
ALIKE_OPS = (
    ("Relu", "Tanh", "Sigmoid", "Elu", "Erf", "Erfc", "Neg", "Rsqrt", "Softmax", "Softplus"),
    ("AddV2", "Sub", "Mul", "RealDiv", "SquaredDifference", "Maximum"),
    ("Mean", "Sum", "Max"),
    ("MaxPool", "AvgPool"),
    ("Less", "LessEqual", "Greater"),
)


class Outcome(NamedTuple):
    """The node that was changed, and those that `run` named, each with its function."""

    seed: int
    model: str
    kind: str
    changed: tuple[str, str | None]
    named: set[tuple[str, str | None] | None]

    @property
    def is_hit(self):
        return self.named == {self.changed}


class Victim:
    """A model, and a copy of it that takes one fault at a time."""

    def __init__(self, folder, copy):
        import tensorflow as tf
        from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

        self.original, self.copy = tflsp.load(folder), Path(shutil.copytree(folder, copy))
        self._folder = folder
        self._message = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        self._meta = tf.compat.v1.saved_model.load(self._session, ["serve"], str(folder))

    def seed(self, kind, rng):
        """Write the copy with a fault, and return its node and function; None if there is none."""
        shutil.copytree(self._folder, self.copy, dirs_exist_ok=True)
        if kind.endswith("weight"):
            return self._change_weight(kind == "NaN weight", rng)
        message = type(self._message)()
        message.CopyFrom(self._message)
        nodes = [(node, f) for f in self._served(message) for node in f.node_def]
        change = {"op": _change_op, "attr": _change_attr, "constant": _change_constant}[kind]
        for node, function in rng.sample(nodes, len(nodes)):
            if change(node, function, rng):
                (self.copy / "saved_model.pb").write_bytes(message.SerializeToString())
                return node.name, function.signature.name
        return None

    def _call(self):
        output = next(iter(self._meta.signature_def[SERVING].outputs.values()))
        return self._session.graph.get_tensor_by_name(output.name).op

    def _served(self, message):
        library = {f.signature.name: f for f in message.meta_graphs[0].graph_def.library.function}
        found = [library[self._call().get_attr("f").name]]
        for function in found:
            values = (value for node in function.node_def for value in node.attr.values())
            found += [library[name] for name in sorted({v.func.name for v in values} - {""})]
        return found

    def _change_weight(self, is_nan, rng):
        import tensorflow as tf

        handles = [t for t in self._call().inputs if t.dtype == tf.resource]
        handle = rng.choice([t for t in handles if t.op.get_attr("dtype") == tf.float32])
        saver, run = self._meta.saver_def, self._session.run
        with self._session.graph.as_default():
            value = run(tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32))
            changed = value.copy()
            changed.flat[rng.randrange(value.size)] += np.nan if is_nan else 0.5
            run(tf.raw_ops.AssignVariableOp(resource=handle, value=changed))
            prefix = str(self.copy / "variables" / "variables")
            run(saver.save_tensor_name, {saver.filename_tensor_name: prefix})
            run(tf.raw_ops.AssignVariableOp(resource=handle, value=value))
        return handle.op.name, None


def _change_op(node, function, rng):
    from tensorflow.python.framework import op_def_registry

    alike = next((ops for ops in ALIKE_OPS if node.op in ops), None)
    if alike is None:
        return False
    ops = node.op, rng.choice([op for op in alike if op != node.op])
    old, new = (f"{node.name}:{op_def_registry.get(op).output_arg[0].name}:0" for op in ops)
    node.op = ops[1]
    for key in set(node.attr) - {attr.name for attr in op_def_registry.get(node.op).attr}:
        del node.attr[key]
    for other in function.node_def:
        other.input[:] = [new if text == old else text for text in other.input]
    function.ret.update({key: new for key, text in function.ret.items() if text == old})
    return True


def _change_attr(node, function, rng):
    attrs = node.attr
    if node.op == "MatMul":
        attrs["transpose_b"].b ^= True
    elif node.op == "Conv2D" and rng.random() < 0.5:
        attrs["padding"].s = b"SAME" if attrs["padding"].s == b"VALID" else b"VALID"
    elif node.op in ("Conv2D", "MaxPool"):
        sizes = attrs["strides" if node.op == "Conv2D" else rng.choice(["ksize", "strides"])]
        sizes.list.i[rng.choice([1, 2])] += rng.choice([1, -1] if node.op == "MaxPool" else [1])
    elif node.op == "Einsum":
        # Swapping two axes of the result runs only if their sizes are equal.
        operands, result = attrs["equation"].s.split(b"->")
        attrs["equation"].s = operands + b"->" + result[:-2] + result[-2:][::-1]
    elif node.op == "Mean":
        attrs["keep_dims"].b ^= True
    elif node.op == "StridedSlice":
        attrs[rng.choice(["begin_mask", "end_mask", "shrink_axis_mask"])].i ^= 1
    else:
        return False
    return True


def _change_constant(node, function, rng):
    import tensorflow as tf

    if node.op != "Const":
        return False
    value = np.array(tf.make_ndarray(node.attr["value"].tensor))
    if value.dtype.kind not in "fi" or not value.size:
        return False
    value.flat[rng.randrange(value.size)] += rng.choice([-1, 1]) if value.dtype.kind == "i" else 0.3
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value))
    return True


def _shows(answer, expected):
    """Return whether an output is further from the original's than `--against` accepts."""
    return any(
        answer[key].shape != value.shape
        or not np.allclose(answer[key], value, rtol=0, atol=1e-4 * np.abs(value).max())
        for key, value in expected.items()
    )


def outcomes(saved_models, scratch, models=MODELS, requests=REQUESTS):
    """Yield an outcome for each seeded fault that shows in TensorFlow's answer, without end."""
    import tensorflow as tf

    victims = {name: Victim(saved_models[name], scratch / name) for name in models}
    expected = {name: answer_of_session(saved_models[name], requests[name]) for name in models}
    # A fault in a loop's counter may keep the loop from ending.
    config = tf.compat.v1.ConfigProto(operation_timeout_in_ms=5000)
    for seed in count():
        name, kind = models[seed % len(models)], KINDS[seed % len(KINDS)]
        victim = victims[name]
        if (changed := victim.seed(kind, random.Random(seed))) is None:
            continue
        try:
            answer = answer_of_session(victim.copy, requests[name], config=config)
        except (tf.errors.OpError, ValueError):
            continue
        if _shows(answer, expected[name]):
            found = tflsp.run(victim.copy, requests[name], against=victim.original).to_json()
            findings = [found["first_divergence"]]
            if kind == "NaN weight" and not all(np.isfinite(v).all() for v in answer.values()):
                findings.append(found["first_nonfinite"])
            named = {finding and (finding["node"], finding["function"]) for finding in findings}
            yield Outcome(seed, name, kind, changed, named)


def main():
    wanted, totals, hits = int(sys.argv[1]) if sys.argv[1:] else 200, Counter(), Counter()
    with tempfile.TemporaryDirectory() as models, tempfile.TemporaryDirectory() as scratch:
        found = outcomes(SavedModels(Path(models)), Path(scratch))
        for _, outcome in zip(range(wanted), found, strict=False):
            totals[outcome.kind] += 1
            hits[outcome.kind] += outcome.is_hit
            print("found:" if outcome.is_hit else "MISSED:", outcome, flush=True)
    for kind in KINDS:
        print(f"{kind}: {hits[kind]} of {totals[kind]}")
    print(f"all: {hits.total()} of {totals.total()}")


if __name__ == "__main__":
    main()
