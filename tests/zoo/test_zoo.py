"""Every promise on a sample of the zoo and of the generated modules. `campaign.py` takes all."""

import os
import shutil

import pytest

from tests.saved_model import campaign as damage_campaign
from tests.saved_model.damages import apply, damaged_copy
from tests.saved_model.oracle import failure_of_loaders
from tests.zoo import promises
from tests.zoo.campaign import judge_model, judge_seed
from tests.zoo.catalog import ZOO
from tests.zoo.store import Exports

# Every kind of `tf.Module`, and some models of each producer that CI installs.
SAMPLE = [name for name, entry in ZOO.items() if name == entry.kind]
SAMPLE += """keras_dense keras_convolutional keras_text keras_int8 keras-3.10_dense keras-3.10_int8
    jax_dense jax_any_batch jax_control_flow tf_keras_dense tf_keras_text tf_keras_trained
    public/keras3_export public/retrieval public/no_signature""".split()
QUICK = {"counting_table", "custom_gradient", "keras_dense", 0, 1}
FIRST_SEED = int(os.environ.get("TFLSP_FIRST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("TFLSP_SEEDS", 20)))
# These kinds change their state or read a file in each request, which a frozen graph cannot do.
NOT_FROZEN = """asset counting_table counter ordered_calls random_generator growing_variable
    training_step""".split()
TO_DAMAGE = """mutable_table vocabulary_table random_generator optional_input sparse_output
    custom_gradient resaved keras-3.10_dense jax_any_batch tf_keras_dense""".split()
FREEZING = promises.frozen_and_exported_keeps_the_answers


def mostly_slow(cases):
    return [c if c in QUICK else pytest.param(c, marks=pytest.mark.slow) for c in cases]


def not_kept(outcomes):
    return {promise: (end, reason) for promise, end, reason in outcomes if end != "kept"}


@pytest.mark.parametrize("name", mostly_slow(SAMPLE))
def test_every_promise_is_kept(zoo, tmp_path, name):
    outcomes = list(judge_model(name, zoo(name), tmp_path))
    failures = not_kept(outcomes)
    if name in ZOO and ZOO[name].kind in NOT_FROZEN:
        assert failures.pop(FREEZING)[0] == "refused"
    assert not failures
    if name in ZOO:
        assert promises.a_twin_is_not_equal in {promise for promise, _, _ in outcomes}


@pytest.mark.parametrize("seed", mostly_slow(SEEDS))
def test_every_promise_is_kept_on_a_generated_module(tf, tmp_path, seed):
    failures = not_kept(judge_seed(seed, tmp_path))
    if FREEZING in failures:
        assert failures.pop(FREEZING)[0] == "refused"
    assert not failures


@pytest.mark.slow
@pytest.mark.parametrize("name", TO_DAMAGE)
def test_a_damaged_model_has_an_error_exactly_if_a_loader_fails(zoo, loaders, tmp_path, name):
    first = 6 * TO_DAMAGE.index(name)
    # Six seeds in a row take one damage of each family.
    for seed in range(first, first + 6):
        _, damage = damaged_copy({name: zoo(name).model}, seed, folder := tmp_path / str(seed))
        failure, errors = loaders.failure(folder, name), damage_campaign.errors_of_check(folder)
        assert damage_campaign.agree(failure, errors), (seed, damage, failure, errors)


@pytest.mark.parametrize("name", ["resaved", "ordered_calls"])
def test_inlining_keeps_each_resource_and_its_shape(zoo, tmp_path, name):
    trial = promises.Trial(zoo(name), tmp_path)
    promises.assert_transform_keeps_the_answers(trial, ["inline_partitionedcall(stateful=true)"])


def test_an_unrestored_random_generator_is_an_error(zoo, tmp_path):
    folder = shutil.copytree(zoo("random_generator").model, tmp_path / "model")
    apply(lambda victim, _: setattr(victim.meta.saver_def, "restore_op_name", "NoOp"), folder, None)
    assert "Could not find" in failure_of_loaders(folder)
    assert "[unrestored-variable]" in " ".join(damage_campaign.errors_of_check(folder))


def test_a_model_that_answers_differently_breaks_the_promises(zoo, tmp_path):
    model, _, twin = zoo("counter")
    chosen = [promises.a_second_export_is_equal, promises.a_second_export_agrees]
    outcomes = judge_model("counter", Exports(model, twin, twin), tmp_path, chosen)
    assert [end for _, end, _ in outcomes] == ["broken", "broken"]

    trial = promises.Trial(Exports(model), tmp_path)
    with pytest.raises(AssertionError, match="y is array"):
        promises.assert_transform_keeps_the_answers(
            trial, ["rename_op(old_op_name=Mul, new_op_name=AddV2)"]
        )
