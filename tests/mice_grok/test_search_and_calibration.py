"""The search for grokking, and the calibration of the trend test, follow made-up runs."""

import itertools

import numpy as np
import pandas as pd
import pytest
from mechinterp.experiments.mice_grok import cohort
from mechinterp.experiments.mice_grok.by_day import MEASURES
from mechinterp.experiments.mice_grok.claims import calibration, search
from mechinterp.experiments.mice_grok.configs import grokking_search, recordings
from mechinterp.experiments.mice_grok.settings import SCALE

import mechinterp as mi


def searched(groks):
    table = pd.DataFrame(itertools.product(range(24), (1.0, 5.0)), columns=["seed", SCALE])
    flags = groks(table).to_numpy()
    end = {"probe_accuracy_1": 1.0, "fisher_1": 20.0}
    early = {"probe_accuracy_1": np.where(flags, 0.5, 0.8), "fisher_1": np.where(flags, 1, 15)}
    curves = pd.concat(
        pd.DataFrame({"run_id": table.index, "step": step, **values})
        for step, values in ((10, early), (100, end))
    )
    fixed = {"task.nontargets": 2, "task.balanced": True, "task.input_width": 5}
    table = table.assign(**end, step=100, saturation_step=10)
    return mi.Runs.from_table(table, swept=[SCALE], config=fixed, curves=curves)


@pytest.mark.parametrize(
    ("groks", "verdict"),
    [
        (lambda table: table[SCALE] == 1, "holds"),
        (lambda table: table[SCALE] == 0, "fails"),
        # Luck in the seeds that choose a setting is not taken for grokking.
        (lambda table: (table[SCALE] == 1) == (table["seed"] % 2 == 0), "fails"),
    ],
)
def test_the_search_is_judged_on_the_seeds_that_did_not_choose(groks, verdict):
    assert {claim.finding(searched(groks)).verdict for claim in search.CLAIMS} == {verdict}


def test_the_searchs_fisher_ratio_is_the_one_used_on_neurons():
    task = grokking_search.STUDY.task(grokking_search.get_config("quick"))
    trained = mi.train(task, seeds=1, steps=5)
    split = trained.state.split
    inputs = np.vstack([split["train"][0, :1], split["probes"][0, 1]])
    hidden = trained.networks()[0].with_sites(inputs, read=["hidden"])[1]["hidden"]
    expected = mi.analysis.fisher_ratio(np.asarray(hidden), np.arange(len(inputs)) == 0)
    assert trained.curves["fisher_1"].iloc[-1] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("persistence", [0.0, 0.6])
def test_that_share_of_simulated_neurons_is_the_day_befores(persistence):
    settings = recordings.get_config("quick").simulation
    settings.update(mice=1, days=2, first_neurons=2000, last_neurons=2000, persistence=persistence)
    rates = [session.activity.mean(axis=0) for session in cohort.simulate(settings, 0)]
    assert np.corrcoef(rates)[0, 1] == pytest.approx(persistence, abs=0.08)


@pytest.mark.parametrize(("false_alarms", "verdict"), [(0.05, "holds"), (0.1, "fails")])
def test_twice_the_nominal_rate_at_one_correlation_is_not_calibrated(false_alarms, verdict):
    keys = ["seed", cohort.PERSISTENCE]
    table = pd.DataFrame(itertools.product(range(1000), (0.0, 0.7)), columns=keys)
    rate = np.where(table[cohort.PERSISTENCE] > 0, false_alarms, 0.05)
    for metric in MEASURES:
        table[[f"{metric}_variance", f"{metric}_step_variance"]] = 2.0, 1.0
        for test in calibration.TESTS:
            table[f"{test}_{metric}_p"] = np.where(table["seed"] < 1000 * rate, 0.01, 0.5)
            table[f"{test}_{metric}_slope"] = 1.0
    runs = mi.Runs.from_table(table, swept=keys[1:], config={cohort.LEARNING: 0.0})
    found = calibration.CLAIMS[0].finding(runs)
    assert found.verdict == verdict
    assert "from day to day is 0.50" in found.parts["At persistence = 0.7."].note
