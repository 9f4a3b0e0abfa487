"""A practitioner's three questions about their own table."""

from __future__ import annotations

from typing import Any

import numpy as np

import mechinterp as mi
from mechinterp.evidence import Evidence, NoDataError, claim

from ..repeats import Repeats
from .linear import SPIKE, changed

FACTORS = {
    "inverse_singular_value": "a small singular value",
    "test_projection": "the test points' spread along its mode",
    "residual_projection": "the residuals' load on its mode",
}
_NEAR = 2
_FACTS = ["target", "rows_read", "rows_used", "features", "rank", "ideal_mse", "target_variance"]


def best_ridge(repeats: Repeats) -> np.ndarray:
    """At each size, the index of the λ with the lowest median test error."""
    return np.asarray(np.median(repeats["ridge_test_mse"], axis=0).argmin(axis=0))


def amplification(repeats: Repeats) -> dict[str, float]:
    """Each factor's median at the threshold, over its median at the largest size."""
    medians = {name: np.median(repeats[name], axis=0) for name in FACTORS}
    here = repeats.sizes == repeats.threshold
    return {name: each[here].item() / (each[-1] or np.nan) for name, each in medians.items()}


def summary(runs: mi.Runs) -> dict[str, Any]:
    repeats = Repeats(runs)
    facts = repeats.table[_FACTS].to_dict("records")[0]
    sizes = {"at_threshold": repeats.threshold, "at_largest_size": repeats.sizes[-1]}
    return {str(name): value for name, value in facts.items()} | {
        "feature_names": repeats["feature_names"][0].tolist(),
        "threshold": repeats.threshold,
        "rows_over_rank": facts["rows_used"] / facts["rank"],
        "amplification_at_threshold": amplification(repeats),
        **{name: _medians(repeats, size) for name, size in sizes.items()},
    }


def finding(runs: mi.Runs) -> str:
    repeats = _with_residuals(runs)
    rows, rank = (int(repeats.table[key].iloc[0]) for key in ("rows_used", "rank"))
    spike, term, left = (
        each.estimate.value
        for each in (repeats.spike(), _variance_drives(runs), _ridge_removes(runs))
    )
    name = "The table" if runs.config["data.path"] else "The example, the Diabetes table,"
    return (
        f"{name} is {'clear of' if rows >= _NEAR * rank else 'near'} the threshold, with {rows:,} "
        f"rows for a rank of {rank}. Trained on just {repeats.threshold} rows, its test error is "
        f"{spike:,.1f} times that with a few fewer or many more, whichever is higher. The term of "
        f"the three factors is {term:.0%} of that error, and the best ridge leaves {left:.0%}."
    )


def _medians(repeats: Repeats, size: int) -> dict[str, Any]:
    level = best_ridge(repeats)[repeats.sizes == size].item()
    errors = ("test_mse", "squared_bias", "squared_variance_term")
    return {
        "train_size": size,
        **{f"median_{name}": np.median(repeats.at(name, size)) for name in errors},
        "best_ridge": repeats["ridge_levels"][0, level],
        "median_test_mse_with_ridge": np.median(repeats.at("ridge_test_mse", size)[:, level]),
    }


def _is_far(runs: mi.Runs) -> mi.Finding:
    repeats = Repeats(runs)
    rows, rank = (int(repeats.table[key].iloc[0]) for key in ("rows_used", "rank"))
    is_far = rows >= _NEAR * rank
    distance = "not near" if is_far else "near"
    note = (
        f"It is {distance} the threshold: {rows:,} rows for a rank of {rank}. Were the "
        f"features Gaussian, a fit to them all would expect {rank / (rows - rank - 1):.1%} more "
        "test error than the best linear model."
    )
    return mi.Finding("holds" if is_far else "fails", rows / rank, None, len(repeats.seeds), note)


def _with_residuals(runs: mi.Runs) -> Repeats:
    if (repeats := Repeats(runs)).table["is_exact"].any():
        raise NoDataError("The features give the target exactly, so the errors are only rounding.")
    return repeats


def _variance_drives(runs: mi.Runs) -> Evidence:
    repeats = _with_residuals(runs)
    grown = ", ".join(
        f"{FACTORS[name]} ×{ratio:.2g}" for name, ratio in amplification(repeats).items()
    )
    note = f"The factors there, against N = {repeats.sizes[-1]}: {grown}."
    parts = (repeats.at(name, repeats.threshold) for name in ("squared_variance_term", "test_mse"))
    return repeats.ratio(*parts, note=note)


def _ridge_removes(runs: mi.Runs) -> Evidence:
    repeats = _with_residuals(runs)
    level = best_ridge(repeats)[repeats.sizes == repeats.threshold].item()
    levels = repeats["ridge_levels"][0]
    note = f"At λ = {levels[level]:,.4g}, the best of {len(levels)} on these same splits."
    return changed(repeats, "ridge", level)._replace(note=note)


CLAIMS = [
    mi.Claim(
        "far_from_threshold",
        "The whole table is clear of the interpolation threshold.",
        f"The estimate is its rows over its rank. Holds if that is at least {_NEAR}.",
        _is_far,
    ),
    claim(
        "spike",
        "Trained on just enough rows to reach the threshold, the test error spikes.",
        SPIKE,
        lambda runs: _with_residuals(runs).spike(),
        above=2,
    ),
    claim(
        "three_factors_drive_it",
        "There, the three-factor term makes up most of the error.",
        "the term's median mean square over the median test error, at the threshold",
        _variance_drives,
        above=0.5,
    ),
    claim(
        "ridge_removes_it",
        "Ridge removes most of that error.",
        "the median test error at the threshold with ridge over that without",
        _ridge_removes,
        below=0.5,
    ),
]
