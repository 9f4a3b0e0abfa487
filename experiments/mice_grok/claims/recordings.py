"""Did the representation keep improving in these recordings?"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import mechinterp as mi
from mechinterp.evidence import NoDataError, all_of, required, untested

from ..by_day import ByDay

LEVEL = 0.05
_FLAT = 0.05
_INDEPENDENT_NEURONS = " Its neurons are independent, so correlated noise alone can beat it."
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
    return _Labelled(name, statement, rule, lambda runs: test(ByDay(runs)))


def _improves(by_day: ByDay, metric: str, *, in_all: bool = False) -> mi.Finding:
    trend, sign = by_day.trend(metric), -1 if metric == "similarity" else 1
    if not trend.slopes:
        why = " It needs more trials than neurons." if metric == "fisher" else ""
        raise NoDataError(f"No subject has this measure on three days.{why}")
    slopes = np.array(list(trend.slopes.values()))
    better = np.sum(sign * slopes > 0)
    independent = by_day.trend(metric, correlated=False).p_value
    note = (
        f"p = {trend.p_value:.2g}, or {independent:.2g} if days were independent. Improves in "
        f"{better} of {len(slopes)} subjects."
    )
    if metric == "probe_accuracy":
        first, drift = by_day.means("matched")["first_accuracy"], by_day.trend("first_accuracy")
        note += f" Accuracy on the first class: {first.mean():.0%}, {drift.slope:+.1%} a day."
    _, low, high, _ = mi.analysis.over_seeds(slopes, range(len(slopes)))
    note += " Each run is a resample of these, and no further evidence."
    evidence = (trend.slope, (low, high) if len(slopes) > 1 else None, by_day.seeds, note)
    is_widespread = better == len(slopes) if in_all else 2 * better > len(slopes)
    if trend.p_value < LEVEL and sign * trend.slope < 0:
        return mi.Finding("fails", *evidence)
    return mi.Finding(
        "holds" if trend.p_value < LEVEL and is_widespread else "inconclusive", *evidence
    )


def _is_flat(by_day: ByDay) -> mi.Finding:
    table = required(
        by_day.late(by_day.sessions).dropna(subset="behavior"), "There is no behaviour."
    )
    by_subject = [
        rows["behavior"].to_numpy() for _, rows in table.groupby("subject") if len(rows) > 2
    ]
    if not by_subject:
        raise NoDataError("No subject has behaviour in three sessions.")
    ranges = [np.ptp([third.mean() for third in np.array_split(own, 3)]) for own in by_subject]
    evidence = (float(max(ranges)), None, by_day.seeds, f"The largest of {len(ranges)} subjects.")
    if max(ranges) < _FLAT:
        return mi.Finding("holds", *evidence)
    return mi.Finding("fails" if np.median(ranges) > 2 * _FLAT else "inconclusive", *evidence)


def _beats(by_day: ByDay, null: str) -> mi.Finding:
    excess, p = by_day.baseline("similarity", null)
    evidence = (excess, None, by_day.seeds, f"p = {p:.2g}, from {by_day.seeds} draws.")
    if p < LEVEL:
        return mi.Finding("holds", *evidence)
    return mi.Finding(
        "fails" if excess >= 0 and by_day.seeds >= _LEAST_DRAWS else "inconclusive", *evidence
    )


_TREND = (
    "The mean over subjects of the slope a day, at equal neuron and trial counts. Holds if it is "
    "an improvement, whose two-sided p-value, allowing for correlation between days, is below "
    f"{LEVEL}, and {{}} subjects improve. Fails if a decline has such a p-value. The interval is "
    "over subjects, and decides nothing."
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

_FLAT_BEHAVIOR = _on_cohort(
    "behavior_is_flat",
    "Behaviour has stopped changing.",
    "The range of the share of correct trials over the three thirds of a subject's sessions. Holds "
    f"if it is below {_FLAT} in every subject, and fails if its median is above {2 * _FLAT}.",
    _is_flat,
)
_IMPROVING = {
    metric: _on_cohort(name, statement, _TREND.format("most"), partial(_improves, metric=metric))
    for metric, (name, statement) in _TRENDS.items()
}
_HEADLINE = all_of(
    "improves_after_behavior",
    "The representation kept improving after behaviour stopped changing.",
    [_FLAT_BEHAVIOR, _IMPROVING["decoding"]],
)

RECORDINGS = [
    _Labelled(**vars(_HEADLINE)),
    _FLAT_BEHAVIOR,
    *_IMPROVING.values(),
    _on_cohort(
        "separate_in_every_subject",
        "The classes become less similar in every subject.",
        _TREND.format("all"),
        partial(_improves, metric="similarity", in_all=True),
    ),
    *(
        _on_cohort(
            f"above_{null}_baseline",
            f"The classes are further apart than in the {null} baseline.",
            "The mean similarity over sessions less the null's. Holds if its one-sided p-value is "
            f"below {LEVEL}, which takes {_LEAST_DRAWS} seeds. Fails if it is not negative."
            + ("" if null == "permuted" else _INDEPENDENT_NEURONS),
            partial(_beats, null=null),
        )
        for null in mi.analysis.NULLS
    ),
    *(
        untested(
            f"piriform_{name}",
            f"In piriform cortex, {statement}.",
            "It takes the recordings of Berners-Lee et al. On those, the other claims test it.",
        )
        for name, statement in _PAPER.items()
    ),
]
