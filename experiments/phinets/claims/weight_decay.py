"""Robustness to low weight decay is an interaction: SimSiam must lose more there than PhiNet."""

from __future__ import annotations

from functools import partial

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    NoDataError,
    claim,
    given,
    having,
    median,
    paired_median,
    required,
    varying,
)

from ..settings import BATCH, DECAY
from ..shrinkage import LOW, shrinkage
from ..variants import by_variant, images, only
from .comparing import AT_BEST_DECAY, accuracy_column, gap_claim, in_words, lead, require_learning

_BOTH = ("PhiNet", "SimSiam")


def _is_low(table: pd.DataFrame) -> pd.Series[bool]:
    return shrinkage(table) < 0.99 * LOW  # 2⁻¹⁵ itself is not low, however the steps are rounded


def _lowest_decay(table: pd.DataFrame) -> pd.DataFrame:
    low = required(table[_is_low(table)], "No run's decay is as low as the paper's low ones.")
    return having(low, DECAY, low[DECAY].min())


def _losses(runs: mi.Runs, metric: str) -> tuple[pd.DataFrame, str]:
    """The runs at the lowest decay, with the accuracy `lost` against the best of the others.

    The best is by both methods together, so that choosing it favours neither.
    """
    table = only(by_variant(runs), *_BOTH)
    metric, low = metric or accuracy_column(table), _lowest_decay(table)
    if metric not in table:
        raise NoDataError("These runs have no linear probe.")
    others = required(table[~_is_low(table)], "Every run's decay is among the paper's low ones.")
    require_learning(runs, *_BOTH)
    best = having(others, DECAY, others.groupby(DECAY)[metric].mean().idxmax())
    at_best = best.groupby(["variant", "seed"])[metric].mean().rename("at_best")
    rows = low.join(at_best, on=["variant", "seed"], how="inner")
    note = (
        f"By {in_words(metric)}, at a decay of {low[DECAY].max():.2g} against "
        f"{best[DECAY].max():.2g}, which are "
        f"shrinkages of {shrinkage(low).mean():.2g} and {shrinkage(best).mean():.2g}. The second "
        f"is the best of the {others[DECAY].nunique()} that are not low, on these same accuracies. "
        f"On {images(runs)}."
    )
    return rows.assign(lost=rows["at_best"] - rows[metric]), note


def _simsiams_loss(runs: mi.Runs, metric: str = "") -> Evidence:
    table, note = _losses(runs, metric)
    evidence = median(only(table, "SimSiam"), note, "lost")
    return evidence._replace(runs=2 * evidence.runs)


def _interaction(runs: mi.Runs, metric: str = "") -> Evidence:
    table, note = _losses(runs, metric)
    evidence = lead(table, note, "lost", "SimSiam", "PhiNet")
    return evidence._replace(runs=2 * evidence.runs)


def _batch_interaction(runs: mi.Runs) -> Evidence:
    sides = ("PhiNet", "PhiNet (g = I)")
    table = varying(only(_lowest_decay(by_variant(runs)), *sides), BATCH)
    require_learning(runs, *sides)
    ends, metric = [table[BATCH].max(), table[BATCH].min()], accuracy_column(table)
    table = table[table[BATCH].isin(ends)]
    means = table.pivot_table(metric, ["seed", BATCH], "variant")
    leads = (means[sides[0]] - means[sides[1]]).rename("lead")
    return paired_median(table.join(leads, on=["seed", BATCH]), "", "lead", BATCH, *ends)


def _robustness(metric: str = "", suffix: str = "", by: str = "") -> list[mi.Claim]:
    degrades = claim(
        f"simsiam_degrades_at_low_decay{suffix}",
        f"SimSiam loses accuracy at low weight decay{by}.",
        "its accuracy at the best decay minus that at the lowest, in the median seed",
        partial(_simsiams_loss, metric=metric),
        above=0,
    )
    robust = claim(
        f"phinet_is_robust_to_low_decay{suffix}",
        f"PhiNet loses less than SimSiam does at low weight decay{by}.",
        "SimSiam's loss of accuracy from the best decay to the lowest minus PhiNet's, in the "
        "median seed",
        partial(_interaction, metric=metric),
        above=0,
    )
    return [given(robust, degrades), degrades]


CLAIMS = [
    *_robustness(),
    *_robustness("probe_accuracy", "_by_plain_probe", ", by the probe without rescaling"),
    *_robustness("knn_accuracy", "_by_knn", ", by kNN"),
    *AT_BEST_DECAY,
    *(
        gap_claim(
            f"{first}_beats_{second}_at_low_decay".lower().replace("-", "_"),
            f"At low weight decay, {first} beats {second}.",
            (first, second),
            select=_lowest_decay,
            above=0,
        )
        for first in ("PhiNet", "X-PhiNet")
        for second in ("SimSiam", "BYOL")
    ),
    *(
        gap_claim(
            f"learned_g_beats_{name}",
            f"At low weight decay, a separate g beats {label}.",
            ("PhiNet", f"PhiNet ({label})"),
            select=_lowest_decay,
            above=0,
        )
        for name, label in (("identity", "g = I"), ("h", "g = h"))
    ),
    claim(
        "identity_suffers_at_large_batches",
        "The lead over g = I is clearest at the largest batch.",
        "that lead at the largest batch minus that at the smallest, in the median seed",
        _batch_interaction,
        above=0,
    ),
]
