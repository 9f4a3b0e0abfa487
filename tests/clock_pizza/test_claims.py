"""Each claim holds on made-up runs that bear it out, and fails on runs that contradict it."""

import itertools

import numpy as np
import pandas as pd
import pytest
from mechinterp.experiments.clock_pizza import boundaries
from mechinterp.experiments.clock_pizza.claims import circles, grokking, linear, transition
from mechinterp.experiments.clock_pizza.selection import CIRCULARITY, IRRELEVANCE, SYMMETRICITY
from mechinterp.experiments.clock_pizza.settings import (
    ATTENTION_RATE,
    DECAY,
    DEPTH,
    FRACTION,
    WIDTH,
)

import mechinterp as mi


def grid_runs(axes, columns, seeds=200, **stored):
    """Each stored table has the same rows for every run, and then columns that may differ."""
    points = itertools.product(range(seeds), *axes.values())
    table = pd.DataFrame(points, columns=["seed", *axes])
    labels = table.assign(run_id=table.index)
    measured = {
        name: labels.merge(pd.DataFrame(rows), how="cross").assign(**own)
        for name, (rows, own) in stored.items()
    }
    table = table.assign(step=1000, test_accuracy=1.0).assign(**columns)
    return mi.Runs.from_table(
        table, swept=list(axes), config={"task.modulus": 59}, measured=measured
    )


def noise(table):
    return np.random.default_rng(0).normal(0, 1e-3, len(table))


def either(true, flags, yes, no):
    """`yes` where the flag is set, in a world where the claims are true; else the reverse."""
    return lambda table: np.where(flags(table) == true, yes, no) + noise(table)


def transition_runs(true, seeds=8, **axes):
    def is_pizza(table):
        doublings = np.log2(table[WIDTH] / 32) if true else -np.log2(table[WIDTH] / 32)
        return table[ATTENTION_RATE] < 0.45 + 0.1 * doublings + 0.03 * (table["seed"] % 3)

    columns = {
        SYMMETRICITY: either(true, is_pizza, 0.99, 0.4),
        IRRELEVANCE: either(true, is_pizza, 0.2, 0.8),
        CIRCULARITY: lambda t: 0.9 - 0.1 * t[DEPTH] if true else 0.996 + 0.001 * t[DEPTH],
    }
    grid = {ATTENTION_RATE: np.linspace(0, 1, 11), WIDTH: [32, 128], DEPTH: [1]} | axes
    return grid_runs(grid, columns, seeds)


def named(*words):
    return [claim for claim in transition.PHASE if any(word in claim.id for word in words)]


def phase(true):
    words = ("_falls_", "_rises_", "few_pizzas", "non_circular")
    return named(*words), transition_runs(true)


def positions(true):
    def is_pizza(table):
        return table[ATTENTION_RATE] < (0.5 if true else 0.15) + 0.03 * (table["seed"] % 3)

    columns = {
        SYMMETRICITY: either(True, is_pizza, 0.99, 0.4),
        IRRELEVANCE: either(True, is_pizza, 0.2, 0.8),
        CIRCULARITY: 1.0,
    }
    axes = {ATTENTION_RATE: np.linspace(0, 1, 21), WIDTH: [128]}
    return named("is_the_authors"), grid_runs(axes, columns, seeds=8)


def ends(true):
    return named("_gradients_", "_logits_"), transition_runs(true, **{ATTENTION_RATE: [0, 1]})


def correlation(true):
    columns = {
        SYMMETRICITY: lambda t: t[ATTENTION_RATE] + noise(t),
        IRRELEVANCE: lambda t: abs(true - t[ATTENTION_RATE]),
    }
    return named("oppose"), grid_runs({ATTENTION_RATE: [0, 0.5, 1]}, columns, seeds=8)


def depth(true):
    return transition.BY_DEPTH, transition_runs(
        true, seeds=2500, **{ATTENTION_RATE: [0, 1], WIDTH: [32], DEPTH: [1, 2, 3, 4]}
    )


def variants(true):
    names = [
        "gelu",
        "separate_embeddings",
        "equals_token",
        "causal",
        "fixed_circles",
        "fixed_sinusoids",
    ]
    return transition.BY_VARIANT, transition_runs(true, variant=names)


def mlps(true):
    values = (0.5, 0.5, 0.2, 0.2, 0.95) if true else (0.5, 0.9, 0.8, 0.8, 0.2)
    by_name = dict(zip(("alpha", "alpha_prime", "beta", "gamma", "delta"), values, strict=True))
    columns = dict.fromkeys(["accuracy_without_second_relu", "unit_purity"], 1.0 if true else 0.5)
    columns[IRRELEVANCE] = lambda t: t["variant"].map(by_name) + noise(t)
    return linear.CLAIMS, grid_runs({"variant": list(by_name)}, columns, seeds=8)


def mechanism(true):
    high = 0.9 if true else 0.1
    isolated = {"is_key": [True, False], "accompanies": [0, 3], "accompanying": [np.nan, high]}
    history = {"snapshot": [100, 1000], "pizza": [high, 1 - high], "with_companions": high}
    runs = grid_runs(
        {ATTENTION_RATE: [0, 1]},
        {},
        circles=(
            isolated,
            {
                "clock": either(true, lambda t: t[ATTENTION_RATE] == 1, 0.99, 0.6),
                "pizza": either(true, lambda t: t[ATTENTION_RATE] == 0, 0.99, 0.6),
            },
        ),
        history=(history, {"clock": 0.5, "with_others": 0.5}),
        probes=(
            {"site": "after attention", "feature": ["Clock", "Pizza"], "r_squared": [high, 0.5]},
            {},
        ),
    )
    return circles.CLAIMS, runs


def delays(true):
    def generalises(t):
        if true:
            return (900 - 200 * t[DECAY] - 400 * t[FRACTION]).where(t[DECAY] > 0)
        return 110 + 20 * t[DECAY] + 40 * t[FRACTION]

    rising = [0.1, 0.9] if true else [0.9, 0.1]
    measures = {"snapshot": [100, 1000], "excluded_loss": rising, "readout_gini": rising}
    runs = grid_runs(
        {DECAY: [0, 1, 2], FRACTION: [0.4, 0.6]},
        {"steps_to_fit": 100, "steps_to_generalize": generalises},
        progress=(measures, {"restricted_loss": 1 if true else 3, "control_loss": 2}),
    )
    return grokking.CLAIMS, runs


def verdicts(claims, runs):
    return {claim.id: claim.finding(runs).verdict for claim in claims}


@pytest.mark.parametrize(
    "world",
    [
        *(phase, positions, ends, correlation, variants, mlps, mechanism, delays),
        pytest.param(depth, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize(("true", "verdict"), [(True, "holds"), (False, "fails")])
def test_claims_follow_the_data(world, true, verdict):
    found = verdicts(*world(true))
    assert found == dict.fromkeys(found, verdict)


def test_a_boundary_is_no_sharper_than_the_grid():
    table = transition_runs(True, **{ATTENTION_RATE: [0, 0.25, 0.75, 1], WIDTH: [32]}).table
    assert boundaries.position(table, SYMMETRICITY)[1:3] == (0.25, 0.75)


def test_the_better_of_two_bad_formulas_does_not_hold():
    fits = {"is_key": [True], "clock": 0.2, "pizza": 0.1, "accompanies": 0, "accompanying": np.nan}
    found = verdicts(circles.FORMULAS, grid_runs({ATTENTION_RATE: [1]}, {}, 8, circles=(fits, {})))
    assert (found["clock_formula_leads"], found["circles_are_clocks_with_attention"]) == (
        "holds",
        "fails",
    )


def test_a_tight_null_fails_against_the_authors_slope():
    flat = {IRRELEVANCE: lambda table: 0.5 + noise(table)}
    runs = grid_runs({ATTENTION_RATE: [0, 0.5, 1]}, flat, seeds=8)
    assert set(verdicts(named("irrelevance_rises"), runs).values()) == {"fails"}


def test_too_little_data_decides_nothing():
    claims, solved = named("_attention")[:6], transition_runs(True)
    unsolved = mi.Runs.from_table(
        solved.table.assign(test_accuracy=0.99), swept=solved.swept, config=solved.config
    )
    assert set(verdicts(transition.PHASE[:13], unsolved).values()) == {"inconclusive"}
    assert set(verdicts(claims, transition_runs(True, seeds=3)).values()) == {"inconclusive"}
    one_rate = verdicts(claims, transition_runs(True, seeds=20, **{ATTENTION_RATE: [1.0]}))
    assert list(one_rate.values()) == ["untested"] * 4 + ["holds"] * 2
