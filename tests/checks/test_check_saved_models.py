"""Seeded damages of SavedModels: an error exactly when a loader or a first request fails."""

import os
import random
import shutil

import pytest

from tests.saved_model.models import REQUESTS, SERVING, answer_of_both_loaders
from tflsp.graph.reading import read_model
from tflsp.operations.check import check_model
from tflsp.syntax.schema import protos

FIRST_SEED = int(os.environ.get("TFLSP_FIRST_SEED", 0))
SEEDS = int(os.environ.get("TFLSP_SEEDS", 30))
MODELS = ("text", "loop", "cnn")


def lose_a_file(folder, meta, rng):
    rng.choice(sorted(p for p in folder.rglob("*") if p.is_file() and p.suffix != ".pb")).unlink()


def cut_the_checkpoint(folder, meta, rng):
    file = rng.choice(sorted((folder / "variables").iterdir()))
    file.write_bytes(file.read_bytes()[: rng.randrange(file.stat().st_size)])


def lose_the_variables(folder, meta, rng):
    shutil.rmtree(folder / "variables")


def misnumber_a_child(folder, meta, rng):
    rng.choice([c for n in meta.object_graph_def.nodes for c in n.children]).node_id = 9999


def misnumber_a_bound_input(folder, meta, rng):
    functions = sorted(meta.object_graph_def.concrete_functions.items())
    rng.choice([f for _, f in functions if f.bound_inputs]).bound_inputs[0] = 9999


def reshape_a_variable(folder, meta, rng):
    saved = rng.choice([n for n in meta.object_graph_def.nodes if n.variable.shape.dim])
    saved.variable.shape.dim[0].size += 1


def misname_a_tensor(folder, meta, rng):
    signature = meta.signature_def[SERVING]
    rng.choice([*signature.inputs.values(), *signature.outputs.values()]).name = "absent:0"


def rename_a_key(folder, meta, rng):
    signature = meta.signature_def[SERVING]
    side = rng.choice([signature.inputs, signature.outputs])
    key = min(side)
    side["other"].CopyFrom(side[key])
    del side[key]


def misname_the_saver(folder, meta, rng):
    setattr(meta.saver_def, rng.choice(["restore_op_name", "filename_tensor_name"]), "absent")


def lose_the_init_op(folder, meta, rng):
    del meta.signature_def["__saved_model_init_op"]


DAMAGES = (
    lose_a_file,
    cut_the_checkpoint,
    lose_the_variables,
    misnumber_a_child,
    misnumber_a_bound_input,
    reshape_a_variable,
    misname_a_tensor,
    rename_a_key,
    misname_the_saver,
    lose_the_init_op,
)


@pytest.mark.parametrize("name", MODELS)
def test_a_sound_export_has_no_fault(saved_models, name):
    found = check_model(read_model(saved_models[name] / "saved_model.pb"))
    assert [f for f in found if f.severity in ("error", "warning")] == []


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEEDS))
def test_the_verdict_is_that_of_the_loaders(saved_models, tmp_path, seed):
    name, damage = MODELS[seed % len(MODELS)], DAMAGES[seed % len(DAMAGES)]
    folder = saved_models.copy(name, tmp_path)
    file = folder / "saved_model.pb"
    message = protos.SavedModel.FromString(file.read_bytes())
    damage(folder, message.meta_graphs[0], random.Random(seed))
    file.write_bytes(message.SerializeToString())
    failure = None
    try:
        answer_of_both_loaders(folder, REQUESTS[name])
    except Exception as error:
        failure = error
    errors = [f for f in check_model(read_model(file)) if f.severity == "error"]
    assert bool(errors) == (failure is not None), (name, damage.__name__, failure, errors)
