"""Does the picture carry over to polynomial features, and to an autoencoder?"""

from __future__ import annotations

from functools import partial

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    NoDataError,
    claim,
    finished,
    having,
    mean,
    paired,
    required,
    untested,
    varying,
)

from ..repeats import Repeats
from .linear import SPIKE

SIZE, WIDTH, DECAY = "task.train_size", "model.width", "optimizer.weight_decay"


def _widest_against_narrowest(runs: mi.Runs) -> Evidence:
    repeats = Repeats(runs)
    return repeats.ratio(*repeats["test_mse"][:, [-1, 0]].T)


POLYNOMIAL = [
    claim(
        "polynomial_spike",
        "Polynomial regression on noiseless labels spikes where the degree equals N.",
        SPIKE,
        lambda runs: Repeats(runs).spike(),
        above=2,
    ),
    claim(
        "second_descent_goes_lower",
        "The largest model does better than the smallest.",
        "the median test error at degree 200 over that at degree 1",
        _widest_against_narrowest,
        below=1,
    ),
]


def _main_series(runs: mi.Runs) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """The runs of the largest width, those of them with the least weight decay, and a note."""
    table = finished(runs)
    wide = having(table, WIDTH, table[WIDTH].max())
    note = f"At width {table[WIDTH].max()} and weight decay {wide[DECAY].min():g}."
    return wide, having(wide, DECAY, wide[DECAY].min()), note


def _peaks(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series[int]]:
    """Test losses by seed and size, and for each seed the size at which the other seeds peak."""
    losses = table.pivot_table("test_loss", "seed", SIZE).dropna()
    if losses.shape[1] < 3 or len(losses) < 2:
        raise NoDataError(f"A bump takes three values of {SIZE} and two seeds.")
    inner = losses.iloc[:, 1:-1]
    return losses, (inner.sum() - inner).idxmax(axis=1)


def _bump(runs: mi.Runs) -> Evidence:
    _, table, note = _main_series(runs)
    losses, peaks = _peaks(table)
    heights = [
        losses[peak].iloc[row] - losses.iloc[row, [0, -1]].max() for row, peak in enumerate(peaks)
    ]
    estimate = mi.analysis.over_seeds(heights, losses.index)
    return Evidence(estimate, losses.size, f"{note} The peak is at T = {peaks.mode()[0]}.")


def _decay_lowers_peak(runs: mi.Runs) -> Evidence:
    wide, table, _ = _main_series(runs)
    peak = _peaks(table)[1].mode()[0]
    rows = varying(having(wide, SIZE, peak), DECAY)
    most, least = rows[DECAY].max(), rows[DECAY].min()
    return paired(
        rows, f"At T = {peak}: {most:g} against {least:g}.", "test_loss", DECAY, most, least
    )


def _examples_share(runs: mi.Runs) -> Evidence:
    _, table, note = _main_series(runs)
    small = table[(table[WIDTH] < table[SIZE]) & (table[SIZE] <= 100)]
    rows = required(small, "No training set is that small.")
    ratio = rows["median_example_dimensionality"] * rows[SIZE] / rows[WIDTH]
    # The dimensionalities sum to at most m, and their median is at most twice their mean.
    return mean(rows, note, ratio, bounds=(0, 2))


def _features_emerge(runs: mi.Runs, *, narrow: bool) -> Evidence:
    rows = finished(runs)
    if narrow:
        rows = having(rows, WIDTH, 2)
    for key, end in ((WIDTH, max), (DECAY, min), (SIZE, max)):
        rows = having(rows, key, end(rows[key]))
    note = f"At width {rows[WIDTH].max()} and T = {rows[SIZE].max():,}."
    return mean(rows, note, "largest_feature_dimensionality", bounds=(0, 1))


def _norm_follows_loss(runs: mi.Runs) -> Evidence:
    _, table, note = _main_series(runs)
    losses, _ = _peaks(table)
    norms = table.pivot_table("weight_norm", "seed", SIZE).loc[losses.index]
    correlations = losses.corrwith(norms, axis=1).dropna()
    estimate = mi.analysis.over_seeds(correlations, correlations.index, bounds=(-1, 1))
    return Evidence(estimate, losses.size, note)


AUTOENCODER = [
    claim(
        "autoencoder_bump",
        "The autoencoder's test loss has a bump at a middling number of examples.",
        "a seed's loss where the other seeds peak, minus the larger of its losses at the two ends",
        _bump,
        above=0,
    ),
    claim(
        "decay_lowers_bump",
        "Strong weight decay lowers the bump.",
        "the test loss at the peak with the most decay minus that with the least, paired by seed",
        _decay_lowers_peak,
        below=0,
    ),
    claim(
        "examples_share_the_dimensions",
        "With few examples, each takes an equal share m/T of the hidden dimensions.",
        "the median example's dimensionality over m/T, for T from above m to 100",
        _examples_share,
        above=0.9,
        below=1.1,
    ),
    *(
        claim(
            f"features_take_over_{name}",
            f"With the most examples, a few features take the dimensions of {which}",
            "the largest feature's dimensionality, which is 0.4 on a pentagon",
            partial(_features_emerge, narrow=name == "narrow"),
            above=0.25,
        )
        for name, which in (
            ("narrow", "a plane."),
            ("wide", "the widest bottleneck."),
        )
    ),
    claim(
        "weights_grow_at_the_bump",
        "The weights' norm rises and falls with the test loss.",
        "their correlation over the sizes",
        _norm_follows_loss,
        above=0.5,
    ),
    untested(
        "three_factors_cause_the_bump",
        "The three factors of linear regression explain the autoencoder's bump.",
        "The paper offers this as an analogy, and no factor is defined for this model.",
    ),
]
