"""Our boundary fits and filters, on the authors' own tables of runs."""

import numpy as np
import pandas as pd
import pytest
from mechinterp.experiments.clock_pizza import answers, boundaries, selection
from mechinterp.experiments.clock_pizza.claims.transition import PHASE
from mechinterp.experiments.clock_pizza.selection import IRRELEVANCE, SYMMETRICITY

import mechinterp as mi

OUR_NAMES = {
    "runid": "seed",
    "attn_coeff": "model.attention_rate",
    "d_model": "model.width",
    "validation_accuracy": "test_accuracy",
    "gradient_sim": SYMMETRICITY,
    "distance_irrelevance": IRRELEVANCE,
    "circularity": selection.CIRCULARITY,
}


def solved_runs(file):
    table = pd.read_csv(file).query("n_layers == 1 and diff_vocab == 0 and eqn_sign == 0")
    return selection.solved(table.rename(columns=OUR_NAMES))


def kept_runs(file):
    return selection.circular(solved_runs(file))


@pytest.mark.parametrize("metric", [SYMMETRICITY, IRRELEVANCE])
def test_the_band_that_we_draw_is_the_authors(reference, metric):
    table = solved_runs(reference / "1l_fixedwidth.csv")
    tenths = table.groupby((10 * table["model.attention_rate"]).astype(int).clip(upper=9))[metric]
    found = np.array([tenths.quantile(share) for share in (0.1, 0.5, 0.9)])
    assert len(table) == 2377
    assert found == pytest.approx(np.array(boundaries.AUTHORS_BY_TENTH[metric]), abs=5e-4)


def test_the_authors_own_solved_runs_meet_our_rule_for_their_boundaries(reference):
    table = solved_runs(reference / "1l_fixedwidth.csv").assign(seed=lambda t: range(len(t)))
    table = table[list(OUR_NAMES.values())].assign(**{"task.modulus": 59})
    runs = mi.Runs.from_table(table.reset_index(drop=True))
    for claim, expected in zip(PHASE, boundaries.AUTHORS_SOLVED_AT_128.values(), strict=False):
        found = claim.finding(runs)
        assert (found.verdict, round(found.estimate, 3)) == ("holds", expected)


@pytest.mark.parametrize(("metric", "expected"), [(SYMMETRICITY, 0.516), (IRRELEVANCE, 0.591)])
def test_the_boundary_at_width_128(reference, metric, expected):
    table = kept_runs(reference / "1l_fixedwidth.csv").assign(seed=lambda t: range(len(t)))
    found = boundaries.position(table, metric)
    assert found.seeds == 817
    assert round(found.value, 3) == expected == boundaries.AUTHORS_AT_128[metric]
    assert found.low < found.value < found.high < found.low + 0.1


@pytest.mark.parametrize("metric", [SYMMETRICITY, IRRELEVANCE])
def test_the_boundary_over_widths(reference, metric):
    table = kept_runs(reference / "1l_varywidth.csv")
    labels, doublings = selection.pizza_labels(table)[metric], np.log2(table["model.width"] / 32)
    found = mi.analysis.fit_boundary(table["model.attention_rate"], labels, doublings)
    assert len(table) == 466
    assert found == pytest.approx(boundaries.AUTHORS_LINE[metric], abs=5e-4)


def test_how_the_two_metrics_relate(reference):
    table = pd.concat([kept_runs(file) for file in reference.glob("1l_*.csv")])
    assert np.not_equal(*selection.pizza_labels(table).values()).sum() == 193
    correlation = answers.rank_correlation(table.assign(seed=np.arange(len(table)) % 20))
    assert correlation.value == pytest.approx(-0.782, abs=1e-3)
