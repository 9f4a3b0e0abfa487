"""On the paper's four data sets. Ratios are of medians over seeds, since means do not settle."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

import mechinterp as mi
from mechinterp.evidence import Evidence, NoDataError, all_of, claim, finished

from ..datasets import NAME, TITLES
from ..repeats import Repeats

SPIKE = "the median test error at the threshold over the larger of that at 3/4 of it and at the end"
_AT_THRESHOLD = "the median test error at N = D"
_LEVELS = {
    "cutoff": "a cut-off of {:.3g}",
    "projection": "k = {:g} modes",
    "ridge": "λ = {:,.4g}",
    "shifted": "a shift of α = {:,.4g}",
    "poisoned": "a poison of α = {:,.4g}",
}


def on_each(
    name: str,
    statement: str,
    quantity: str,
    evidence: Callable[[Repeats], Evidence],
    **limits: float,
) -> list[mi.Claim]:
    def on(key: str, runs: mi.Runs) -> Evidence:
        return evidence(Repeats(runs, key))

    parts = [
        claim(f"{name}_{key}", f"{title}: {statement}", quantity, partial(on, key), **limits)
        for key, title in TITLES.items()
    ]
    return [all_of(name, f"On all four data sets, {statement}", parts), *parts]


def _exact(name: str, statement: str, quantity: str, column: str, limit: float) -> mi.Claim:
    """An identity has no interval: it must hold to rounding in every run."""

    def test(runs: mi.Runs) -> mi.Finding:
        table = finished(runs).dropna(subset=column)
        note = f"On {', '.join(TITLES[key] for key in table[NAME].unique())}."
        if "independent" in quantity:
            note += f" Training sets left out as dependent: {table['dependent_sets'].sum():,.0f}."
        worst = float(table[column].max())
        return mi.Finding("holds" if worst < limit else "fails", worst, None, len(table), note)

    return mi.Claim(name, statement, f"Holds if {quantity} is below {limit:g} in every run.", test)


def changed(repeats: Repeats, kind: str, level: int = -1) -> Evidence:
    """The test error at the threshold at one level of an ablation or attack, over that without."""
    value = repeats[f"{kind}_levels"][0, level]
    return repeats.ratio(
        repeats.at(f"{kind}_test_mse", repeats.threshold)[:, level],
        repeats.at("test_mse", repeats.threshold),
        note=f"At {_LEVELS[kind.removeprefix('scaled_')].format(value)}.",
    )


def _above_the_cutoff(repeats: Repeats) -> Evidence:
    """A fit without any mode predicts zero, which has no spike either and so shows nothing."""
    kept = np.median(repeats.at("scaled_cutoff_modes", repeats.threshold))
    if kept < 1:
        raise NoDataError("The cut-off drops every mode of most training sets.")
    evidence = changed(repeats, "scaled_cutoff")
    note = f"{evidence.note} The median fit keeps {kept:g} of {repeats.threshold} modes."
    return evidence._replace(note=note)


def _half_the_modes(repeats: Repeats) -> Evidence:
    level = np.abs(repeats["projection_levels"][0] - repeats.threshold // 2).argmin()
    return changed(repeats, "projection", int(level))


def _bias_share(runs: mi.Runs) -> Evidence:
    repeats = Repeats(runs, "who")
    shares = (repeats["squared_bias"] / repeats["test_mse"])[
        :, 2 * repeats.sizes <= repeats.threshold
    ]
    return repeats.evidence([np.median(shares, axis=1)], lambda medians: medians[0])


def lowest_at_threshold(repeats: Repeats) -> Evidence:
    values, here = repeats["smallest_singular_value"], repeats.sizes == repeats.threshold
    return repeats.evidence([values[:, here], values[:, ~here]], lambda m: m[0] / m[1:].min())


ABLATIONS = [
    *on_each("spike", "the test error spikes at N = D.", SPIKE, Repeats.spike, above=2),
    _exact(
        "fit_interpolates",
        "With N ≤ D the fit interpolates, with no threshold on singular values.",
        "the training error over the mean squared target, on independent rows,",
        "interpolation_error",
        1e-9,
    ),
    _exact(
        "decomposition_is_exact",
        "The error against the ideal prediction is the three-factor sum plus the bias.",
        "the gap between the two sides over the largest prediction, at 100 test rows,",
        "identity_error",
        1e-6,
    ),
    *on_each(
        "cutoff_shrinks_spike",
        "removing small singular values shrinks the spike.",
        f"{_AT_THRESHOLD} with a cut-off over that with none. The cut-off is the whole table's "
        "smallest singular value, times √(D / rows)",
        _above_the_cutoff,
        below=0.5,
    ),
    *on_each(
        "projection_shrinks_spike",
        "projecting test points on the leading modes shrinks the spike.",
        f"{_AT_THRESHOLD} with D/2 modes over that with all",
        _half_the_modes,
        below=0.5,
    ),
    _exact(
        "no_residuals_no_spike",
        "Without residuals there is no spike: the test error is zero from N = D on.",
        "that error over the mean squared target, with independent columns,",
        "no_residuals_error",
        1e-9,
    ),
    claim(
        "neither_noise_nor_nonlinearity",
        "It takes neither noise nor a nonlinear model: a noiseless linear teacher gives the spike.",
        f"{SPIKE}, on Student-Teacher",
        lambda runs: Repeats(runs, "student_teacher").spike(),
        above=2,
    ),
    claim(
        "bias_explains_who",
        "WHO Life Expectancy: bias explains the poor results below the threshold.",
        "the median of the mean squared bias over the test error, for N up to D/2",
        _bias_share,
        above=0.5,
    ),
]

ATTACKS = [
    *on_each(
        "shift_inflates_error",
        "moving test points along the last mode inflates the test error.",
        f"{_AT_THRESHOLD} at α = 31.6 over that at α = 0",
        partial(changed, kind="shifted"),
        above=2,
    ),
    *on_each(
        "poison_inflates_error",
        "poisoning the targets raises the test error at least tenfold.",
        f"{_AT_THRESHOLD} at α = 31.6 over that at α = 0",
        partial(changed, kind="poisoned"),
        above=10,
    ),
    claim(
        "scaled_poison_inflates_error_diabetes",
        "Diabetes: a poison on the scale of the residuals raises the test error at least tenfold.",
        f"{_AT_THRESHOLD} at α = 31.6 root mean square residuals over that at α = 0",
        lambda runs: changed(Repeats(runs, "diabetes"), "scaled_poisoned"),
        above=10,
    ),
    _exact(
        "poison_leaves_training_error",
        "Poisoning leaves the training error unchanged.",
        "the change over the mean squared target",
        "poisoned_train_change",
        1e-9,
    ),
]
