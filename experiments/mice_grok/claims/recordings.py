"""Did the representation keep improving in these recordings? And is the test to be trusted?"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    NoDataError,
    claim,
    finished,
    having,
    required,
    share,
    untested,
)

from ..by_day import MEASURES, ByDay

LEARNING = "simulation.learning"
LEVEL = 0.05
_FLAT = 0.05
_LEAST_DRAWS = 20  # with fewer, no p-value is below the level


class _Labelled(mi.Claim):
    """A claim that says so when it is about simulated data."""

    def __call__(self, runs: mi.Runs) -> dict[str, Any]:
        entry = super().__call__(runs)
        if not runs.config.get("data.path"):
            entry["statement"] = f"Simulated cohort: {entry['statement']}"
        return entry


def _on_cohort(
    name: str, statement: str, rule: str, test: Callable[[ByDay], mi.Finding]
) -> mi.Claim:
    def guarded(runs: mi.Runs) -> mi.Finding:
        try:
            return test(ByDay(runs))
        except NoDataError as missing:
            return mi.Finding("untested", note=str(missing))

    return _Labelled(name, statement, rule, guarded)


def _improves(by_day: ByDay, metric: str, sign: int) -> mi.Finding:
    trend = by_day.trend(metric)
    if not trend.slopes:
        raise NoDataError("No subject has this measure on two days.")
    slopes = list(trend.slopes.values())
    note = (
        f"p = {trend.p_value:.2g}. Improves in {np.sum(sign * np.array(slopes) > 0)} of "
        f"{len(slopes)} subjects, over {trend.days} sessions."
    )
    if metric == "probe_accuracy":
        note += (
            f" Accuracy on the first class: {by_day.means('matched')['first_accuracy'].mean():.0%}."
        )
    _, low, high, _ = mi.analysis.over_seeds(slopes, range(len(slopes)))
    evidence = (trend.slope, (low, high) if len(slopes) > 1 else None, by_day.seeds, note)
    if trend.p_value >= LEVEL:
        return mi.Finding("inconclusive", *evidence)
    return mi.Finding("holds" if sign * trend.slope > 0 else "fails", *evidence)


def _is_flat(by_day: ByDay) -> mi.Finding:
    table = required(
        by_day.late(by_day.sessions).dropna(subset="behavior"), "There is no behaviour."
    )
    slopes = mi.analysis.trend_test(table["behavior"], table["day"], table["subject"]).slopes
    if not slopes:
        raise NoDataError("No subject has behaviour on two days.")
    changes = [
        slope * np.ptp(table["day"][table["subject"] == who]) for who, slope in slopes.items()
    ]
    estimate = mi.analysis.over_seeds(changes, range(len(changes)))
    note = f"Over {len(changes)} subjects."
    if len(changes) < 4:
        return mi.Finding("inconclusive", estimate.value, None, by_day.seeds, f"{note} It takes 4.")
    return mi.Finding.from_interval(
        estimate, above=-_FLAT, below=_FLAT, runs=by_day.seeds, note=note
    )


def _beats(by_day: ByDay, null: str) -> mi.Finding:
    excess, p = by_day.baseline("similarity", null)
    evidence = (excess, None, by_day.seeds, f"p = {p:.2g}, from {by_day.seeds} draws.")
    if p < LEVEL:
        return mi.Finding("holds", *evidence)
    return mi.Finding(
        "fails" if excess >= 0 and by_day.seeds >= _LEAST_DRAWS else "inconclusive", *evidence
    )


_TREND = (
    "The mean over subjects of the slope a day, at equal neuron and trial counts. Its sign "
    f"decides, if the two-sided p-value from permuting each subject's days is below {LEVEL}."
)
_TRENDS = {
    "similarity": ("classes_separate", "The two classes become less similar over days."),
    "fisher": ("fisher_rises", "The Fisher discriminant rises over days."),
    "decoding": ("decoding_rises", "Decoding accuracy rises over days."),
    "margin_5": ("margin_grows", "The SVM margin of the closest 5% of trials grows over days."),
    "probe_accuracy": (
        "probe_decoding_rises",
        "The decoder gets more probes right.",
    ),
}
_PAPER = {
    "decoding_rises": "behaviour is flat while decoding and held-out performance rise",
    "separation_in_all_mice": "target and nontarget keep separating, in all four mice",
    "margin_grows": "the SVM margin grows over the days of overtraining",
    "above_baselines": "the separation exceeds that of random rates",
}

RECORDINGS = [
    _on_cohort(
        "behavior_is_flat",
        "Behaviour has stopped changing.",
        "Holds if the 95% interval over four or more subjects of the fitted change in the share of "
        f"correct trials, from first day to last, lies within ±{_FLAT}. Fails if wholly outside.",
        _is_flat,
    ),
    *(
        _on_cohort(
            name,
            statement,
            _TREND,
            partial(_improves, metric=metric, sign=-1 if metric == "similarity" else 1),
        )
        for metric, (name, statement) in _TRENDS.items()
    ),
    *(
        _on_cohort(
            f"above_{null}_baseline",
            f"The classes are further apart than in the {null} baseline.",
            "The mean similarity over sessions less the null's. Holds if its one-sided p-value is "
            f"below {LEVEL}, which takes {_LEAST_DRAWS} seeds. Fails if it is not negative.",
            partial(_beats, null=null),
        )
        for null in mi.analysis.NULLS
    ),
    *(
        untested(
            f"piriform_{name}",
            f"The paper's claim: in piriform cortex {statement}.",
            "It takes the recordings of Berners-Lee et al. On those, the claims above test it.",
        )
        for name, statement in _PAPER.items()
    ),
]


def _rejections(runs: mi.Runs, metric: str, *, planted: bool) -> Evidence:
    table = finished(runs)
    rows = (
        required(table[table[LEARNING] > 0], "No cohort learns.")
        if planted
        else having(table, LEARNING, 0)
    )
    rejects = {
        version: rows[f"{version}_{metric}_p"] < LEVEL for version in ("matched", "observed")
    }
    if planted:
        rejects = {
            v: flags & (MEASURES[metric][1] * rows[f"{v}_{metric}_slope"] > 0)
            for v, flags in rejects.items()
        }
    return share(
        rows, f"Without equal counts: {rejects['observed'].mean():.1%}.", rejects["matched"]
    )


CALIBRATION = [
    *(
        claim(
            f"{metric}_trend_is_calibrated",
            f"Simulated cohorts without learning seldom show a trend in: {label}.",
            f"the share with a p-value below {LEVEL}",
            partial(_rejections, metric=metric, planted=False),
            below=2 * LEVEL,
        )
        for metric, (label, _) in MEASURES.items()
    ),
    *(
        claim(
            f"{metric}_trend_finds_learning",
            f"Simulated cohorts that learn mostly show it in: {label}.",
            f"the share with an improvement whose p-value is below {LEVEL}",
            partial(_rejections, metric=metric, planted=True),
            above=0.5,
        )
        for metric, (label, _) in MEASURES.items()
    ),
]
