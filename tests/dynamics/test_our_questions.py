"""The claims of the three studies follow made-up runs either way."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from mechinterp.experiments.approximate_crt.claims import likeness
from mechinterp.experiments.clock_pizza.claims import dynamics
from mechinterp.experiments.clock_pizza.selection import IRRELEVANCE, SYMMETRICITY
from mechinterp.experiments.clock_pizza.settings import ATTENTION_RATE
from mechinterp.experiments.mice_grok.claims.laziness import LAZINESS
from mechinterp.experiments.mice_grok.late_gains import NAMES
from mechinterp.experiments.mice_grok.models import ScaledMLP
from mechinterp.experiments.mice_grok.settings import OUTPUT_SCALE, SCALE

import mechinterp as mi

either_way = pytest.mark.parametrize(("true", "verdict"), [(True, "holds"), (False, "fails")])


def verdicts(claims, runs):
    return {claim.id: claim.finding(runs).verdict for claim in claims}


def grokking(true, seeds):
    random = np.random.default_rng(0)
    table = pd.DataFrame(itertools.product(range(seeds), (0, 1)), columns=["seed", ATTENTION_RATE])
    is_clock, wait = table[ATTENTION_RATE] == 1, np.linspace(200, 1100, len(table))
    early = wait if true else 200 + table["seed"] % 5
    last = early * (np.where(is_clock, 0.5, 0.1) if true else random.uniform(1.4, 1.6, len(table)))
    table = table.assign(
        **{SYMMETRICITY: 1 - 0.7 * is_clock, IRRELEVANCE: 0.1 + 0.7 * is_clock},
        **dict.fromkeys([*dynamics.NAMES, dynamics.LAST], last),
        step=1000,
        steps_to_fit=50,
        steps_to_generalize=np.where(wait < 1000, wait, np.nan),
    )
    curves = pd.concat(
        pd.DataFrame({"run_id": table.index, "step": step, **dict.fromkeys(dynamics.NAMES, values)})
        for step, values in ((150, early), (1000, last))
    )
    return mi.Runs.from_table(table, swept=[ATTENTION_RATE], curves=curves)


@either_way
def test_the_landscape_through_grokking(true, verdict):
    assert set(verdicts(dynamics.CLAIMS, grokking(true, 200)).values()) == {verdict}


def test_four_seeds_in_perfect_order_predict_nothing():
    assert verdicts(dynamics.CLAIMS, grokking(True, 4))["sharpness_predicts_grokking"] != "holds"


def test_concordance_leaves_out_pairs_of_unknown_order():
    # The second run's last step is before the first arrives, so only the third is compared.
    rows = np.array([[1, 20, 1], [0, 10, 0], [2, 30, 0]])
    assert dynamics.concordance(rows) == 1
    assert dynamics.concordance(rows * [-1, 1, 1]) == 0


@either_way
def test_lazy_or_rich(true, verdict):
    table = pd.DataFrame(itertools.product(range(12), (1.0, 30.0)), columns=["seed", OUTPUT_SCALE])
    is_rich = (table[OUTPUT_SCALE] == 1) == true
    noise = np.random.default_rng(0).normal(0, 1e-3, len(table))
    before = dict.fromkeys(NAMES, 1.0) | {"kernel_movement": 0.0}
    after = before | {
        "kernel_movement": 0.3 * is_rich + noise,
        "refit_margin": 1 + 0.1 * is_rich + noise,
        "probe_loss_1": (0.5 if true else 1.5) - 0.2 * is_rich + noise,
    }
    curves = pd.concat(
        pd.DataFrame({"run_id": table.index, "step": step, **values})
        for step, values in ((100, before), (1000, after))
    )
    table = table.assign(**after, step=1000, saturation_step=50)
    runs = mi.Runs.from_table(table, swept=[OUTPUT_SCALE], config={SCALE: 1.5}, curves=curves)
    assert set(verdicts(LAZINESS, runs).values()) == {verdict}


def test_a_scaled_network_starts_at_zero_and_scales_its_change():
    inputs = np.random.default_rng(0).normal(size=(5, 4))
    variables = ScaledMLP(8).init(jax.random.key(0), inputs)
    moved = {**variables, "params": jax.tree.map(lambda x: x + 0.1, variables["params"])}
    once, thrice = (ScaledMLP(8, output_scale=x).apply(moved, inputs) for x in (1.0, 3.0))
    assert not np.any(ScaledMLP(8, output_scale=3.0).apply(variables, inputs))
    assert np.abs(once).min() > 0
    np.testing.assert_allclose(thrice, 3 * once, 1e-6)


@either_way
def test_seeds_that_share_frequencies(true, verdict):
    seeds, random = range(16), np.random.default_rng(0)
    clusters = pd.DataFrame({"run_id": seeds, "frequency": [1 + seed % 2 for seed in seeds]})
    pairs = pd.DataFrame(itertools.combinations(seeds, 2), columns=["other_run_id", "run_id"])
    is_alike = ((pairs["run_id"] + pairs["other_run_id"]) % 2 == 0) == true
    noise = random.uniform(0, 1e-3, len(pairs))
    pairs = pairs.assign(
        other_seed=pairs["other_run_id"],
        other_run_id=pairs["other_run_id"].astype(str),
        cka=0.9 * is_alike + noise,
        barrier=0.5,
        matched_barrier=0.5 * ~is_alike + noise,
    )
    table = pd.DataFrame({"seed": seeds, "accuracy": 1.0})
    runs = mi.Runs.from_table(table, measured={"cluster_sizes": clusters, "pairs": pairs})
    assert set(verdicts(likeness.CLAIMS, runs).values()) == {verdict}
