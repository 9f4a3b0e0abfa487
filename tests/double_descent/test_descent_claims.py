"""Each claim holds on made-up results that show its effect, and fails on those that do not."""

import numpy as np
import pandas as pd
import pytest
from mechinterp.experiments.double_descent.claims import linear, nonlinear, spectrum, table
from mechinterp.experiments.double_descent.datasets import TITLES
from mechinterp.experiments.double_descent.measures import linear as measures

import mechinterp as mi

SIZES = np.arange(1, 40)


def runs_of(rows):
    return mi.Runs.from_table(pd.DataFrame(rows))


def repeat(seed, name, effect):
    jitter = np.random.default_rng(seed).uniform(0.99, 1.01, 39)
    spike = np.where(SIZES == 10, 100 if effect else 1, 1)
    error = spike * jitter * (1 / SIZES if effect else SIZES) ** 0.1
    shrunk, inflated = (error / 10, error * 50) if effect else (error, error)
    levels = {
        "scaled_cutoff": shrunk,
        "projection": shrunk,
        "ridge": shrunk,
        "shifted": inflated,
        "poisoned": inflated,
        "scaled_poisoned": inflated,
    }
    identities = (
        "interpolation_error",
        "identity_error",
        "no_residuals_error",
        "poisoned_train_change",
    )
    parts = ("squared_bias", "squared_variance_term", *table.FACTORS)
    return {
        "seed": seed,
        "data.name": name.replace("square", "gaussian"),
        "threshold": 10,
        "sizes": SIZES,
        "test_mse": error,
        "smallest_singular_value": jitter * SIZES / spike,
        "dependent_sets": 0,
        "scaled_cutoff_modes": np.minimum(SIZES, 8),
        "rank": 10,
        "is_exact": False,
        "smallest_eigenvalue": jitter[0] * (1e-3 if effect and name == "square" else 1),
        "rows_used": 100 if effect else 15,
        "law_distance": jitter[0] * (0.01 if effect else 0.2),
        spectrum.ROWS: 100,
        spectrum.COLUMNS: 100 if name == "square" else 200,
        **dict.fromkeys(identities, 1e-15 if effect else 1e-3),
        **dict.fromkeys(parts, error * (0.9 if effect else 0.1)),
        **{f"{kind}_levels": np.ones(1) for kind in levels},
        **{f"{kind}_test_mse": values[None] for kind, values in levels.items()},
    }


def trained(seed, size, decay, effect):
    jitter = np.random.default_rng([seed, size]).uniform(0.99, 1.01)
    bump = (size == 200) * (1.0 if effect else -0.5) * (decay < 1)
    return {
        "seed": seed,
        nonlinear.SIZE: size,
        nonlinear.WIDTH: 2,
        nonlinear.DECAY: decay,
        "test_loss": jitter + bump,
        "weight_norm": jitter + (size == 200),
        "median_example_dimensionality": jitter * (2 if effect else 1) / size,
        "largest_feature_dimensionality": jitter * (0.4 if effect else 0.05),
    }


@pytest.mark.parametrize(("effect", "verdict"), [(True, "holds"), (False, "fails")])
def test_claims_follow_the_data(effect, verdict):
    seeds, many = range(6), range(100)  # a claim on a bounded mean takes many
    names = [*TITLES, "cloud", "gaussian", "square"]
    several = runs_of(repeat(seed, name, effect) for seed in seeds for name in names[:4])
    spectra = runs_of(
        repeat(seed, name, effect)
        for name in names
        for seed in (many if name in names[-2:] else seeds)
    )
    one = runs_of(repeat(seed, "", effect) for seed in seeds)
    networks = runs_of(
        trained(s, t, d, effect) for s in many for t in (20, 200, 2000) for d in (0.01, 1)
    )
    cases = [
        (several, linear.ABLATIONS + linear.ATTACKS),
        (spectra, spectrum.CLAIMS),
        (one, nonlinear.POLYNOMIAL + table.CLAIMS),
        (networks, nonlinear.AUTOENCODER[:-1]),
    ]
    found = {claim.id: claim.finding(runs).verdict for runs, claims in cases for claim in claims}
    assert found == dict.fromkeys(found, verdict)


def test_a_cutoff_that_drops_every_mode_shows_nothing():
    rows = [
        repeat(seed, "diabetes", True) | {"scaled_cutoff_modes": 0 * SIZES} for seed in range(6)
    ]
    (claim,) = (each for each in linear.ABLATIONS if each.id == "cutoff_shrinks_spike_diabetes")
    assert claim.finding(runs_of(rows)).verdict == "untested"


def test_the_scaled_cutoff_and_poison_do_not_depend_on_units():
    rng = np.random.default_rng(0)
    inputs, targets = rng.normal(size=(200, 6)), rng.normal(size=200)

    def relative_errors(input_unit, target_unit):
        table = mi.analysis.Regression(input_unit * inputs, target_unit * targets)
        splits = table.splits(np.arange(200), [3, 6, 12])
        found = measures.with_scaled_cutoff(table, splits)
        assert 0 < found["scaled_cutoff_modes"][1] < 6
        poisoned = measures.with_scaled_poison(table, splits)["scaled_poisoned_test_mse"]
        return np.array([found["scaled_cutoff_test_mse"], poisoned]) / target_unit**2

    np.testing.assert_allclose(relative_errors(1e-3, 160), relative_errors(1, 1), rtol=1e-8)
