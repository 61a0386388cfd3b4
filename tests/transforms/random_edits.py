"""Seeded edits of SavedModels through the Python API, with both loaders as the judge.

`python -m tests.transforms.random_edits FIRST_SEED COUNT` prints how that many runs end.
"""

import shutil
import sys
from random import Random

import tflsp
from tests.saved_model.oracle import failure_of_loaders
from tests.transforms.pipelines import has_new_errors, main
from tests.transforms.varied_models import BUILDERS, REQUESTS


def _floats(nodes):
    return [t for node in nodes for t in node.outputs if t.dtype == "float32" and t.consumers]


def _rename(editor, nodes, random):
    node = random.choice(nodes)
    editor.rename(node, f"renamed{random.randrange(1000)}")
    return node


def _insert(editor, nodes, random):
    tensor = random.choice(_floats(nodes))
    editor.replace_all_uses(tensor, editor.add("Tanh", [tensor]).outputs[0])
    return tensor.node


def _rewire(editor, nodes, random):
    """Make the readers of a tensor read one that looks alike, such as another variable."""
    tensors = [t for node in nodes for t in node.outputs if t.dtype in ("float32", "resource")]
    old = random.choice(tensors)
    alike = [t for t in tensors if (t.dtype, t.shape) == (old.dtype, old.shape)]
    editor.replace_all_uses(old, random.choice(alike))
    return old.node


def _change_constant(editor, nodes, random):
    tensor = random.choice([t for t in _floats(nodes) if t.node.op == "Const"])
    editor.set_attr(tensor.node, "value", tensor.constant() + tensor.constant())
    return tensor.node


def _drop_control_inputs(editor, nodes, random):
    node = random.choice([node for node in nodes if node.control_inputs])
    editor.set_control_inputs(node, [])
    return node


EDITS = [_rename, _insert, _rewire, _change_constant, _drop_control_inputs]


def run(seed, saved_models, scratch):
    """Return how a seed's edit ends: "refused", "error" or "sound". Assert the promise."""
    random = Random(seed)
    name, edit = random.choice(list(BUILDERS)), random.choice(EDITS)
    model = tflsp.load(saved_models[name])
    if random.random() < 0.3:
        model = tflsp.transform(model, "inline_partitionedcall(stateful=true)")
    editor, told = model.edit(), f"{name}: {edit.__name__}"
    function = random.choice([None, random.choice(editor.nodes()).function])
    try:
        try:
            node = edit(editor, [n for n in editor.nodes() if n.function == function], random)
            told += f" {node.name}@{function}"
            result = editor.commit()
        except (IndexError, tflsp.TflspError) as error:
            # `choice` raises the first if no node suits the edit.
            return "refused", f"{told}: {error}"
        folder = scratch / "result"
        shutil.rmtree(folder, ignore_errors=True)
        result.save(folder)
        if has_new_errors(folder, result.new_errors):
            assert edit is not _rename, result.new_errors
            return "error", f"{told}: {result.new_errors[0]}"
        failure = failure_of_loaders(folder, REQUESTS[name])
        assert failure is None, failure
    except Exception as error:
        error.add_note(f"seed {seed}, {told}")
        raise
    return "sound", told


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:]), run))
