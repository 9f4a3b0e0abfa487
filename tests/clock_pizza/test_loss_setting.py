"""The forms of the loss in the grokking study."""

import jax
import numpy as np
import pandas as pd
import pytest
from mechinterp.experiments.clock_pizza.claims.grokking import CLAIMS
from mechinterp.experiments.clock_pizza.configs.grokking import STUDY, get_config
from mechinterp.experiments.clock_pizza.settings import LOSS

import mechinterp as mi
from mechinterp.training.supervised.examples import Split

TINY = np.exp(-20)


def task_under(loss):
    config = get_config("quick")
    config.task.update(modulus=2, train_fraction=0.5, loss=loss)
    config.model.update(width=4, heads=1)
    return STUDY.task(config)


@pytest.mark.parametrize(
    ("loss", "value", "gradient"),
    [
        ("cross_entropy", 2 * TINY, [-2 * TINY, TINY, TINY]),
        ("plain_cross_entropy", 0, [0, TINY, TINY]),
        ("squared_error", 19**2 / 3, [2 * 19 / 3, 0, 0]),
    ],
)
def test_each_loss_at_logits_of_20_0_and_0(loss, value, gradient, monkeypatch):
    """The logits stand in for the weights, and the one training example is 0 + 0."""
    task = task_under(loss)
    monkeypatch.setattr(mi.Transformer, "has_fast_form", lambda *_: True)
    monkeypatch.setattr(mi.Transformer, "fast_form", lambda _, z, x: z[None].repeat(len(x), 0))

    def outcome(logits, data):
        state = mi.State(logits, split=Split(*jax.numpy.array([[0], [1]])))
        context = mi.Context(*[jax.random.key(0)] * 2, 0, None, {}, data).of(state)
        return jax.value_and_grad(task.loss)(logits, context), task.evaluate(state, context)

    (found, slopes), metrics = jax.jit(outcome)(np.float32([20, 0, 0]), task.data)
    assert [found, metrics["train_loss"]] == pytest.approx([value] * 2, rel=1e-5, abs=0)
    assert slopes.tolist() == pytest.approx(gradient, rel=1e-5, abs=0)
    assert (metrics["train_accuracy"], metrics["test_accuracy"]) == (1, 0)


def test_the_default_is_the_added_keys_value_and_other_names_are_refused():
    assert STUDY.added_keys == {LOSS: get_config("paper").task.loss} == {LOSS: "cross_entropy"}
    with pytest.raises(mi.UsageError, match=r"task\.loss must be one of cross_entropy, plain_"):
        task_under("hinge")


def test_claims_leave_out_runs_under_other_losses():
    waits = {"cross_entropy": 800, "plain_cross_entropy": 100, "squared_error": 100}
    rows = [(seed, loss, wait) for seed in range(4) for loss, wait in waits.items()]
    table = pd.DataFrame(rows, columns=["seed", LOSS, "steps_to_generalize"])
    runs = mi.Runs.from_table(table.assign(step=1000, steps_to_fit=100), swept=[LOSS])
    delay = CLAIMS[0].finding(runs)
    assert (delay.estimate, delay.runs) == (pytest.approx(3), 4)
    assert "Only runs with task.loss = cross_entropy count." in delay.note
    others = runs.where({LOSS: "squared_error"})
    assert {claim.finding(others).note for claim in CLAIMS} == {"No run has loss = cross_entropy."}
