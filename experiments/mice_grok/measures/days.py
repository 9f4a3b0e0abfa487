"""One seed on every day: new folds, one draw at equal counts, and one draw of each null."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

import mechinterp as mi

from .. import days
from ..days import Day

SHARES = (1, 5, 10)  # per cent
_HELD_OUT_FOLDS = 5


def scores(
    activity: np.ndarray, labels: np.ndarray, probes: np.ndarray | None, seed: int
) -> dict[str, float]:
    """The whole pipeline, from the z-scores on."""
    z = mi.analysis.zscore(activity)
    similarity, fisher = (
        mi.analysis.similarity(z, labels),
        mi.analysis.fisher_discriminant(z, labels),
    )
    decoding = mi.analysis.decode(activity, labels, probes, seed=seed)
    distances = mi.analysis.svm_distances(z, labels)
    return {
        "similarity": similarity.between,
        "similarity_first": similarity.within_first,
        "similarity_second": similarity.within_second,
        "similarity_per_neuron": similarity.between / (z.shape[1] or np.nan),
        "cosine": similarity.cosine,
        "fisher": fisher.unbiased if np.isfinite(fisher.unbiased) else np.nan,
        "fisher_biased": fisher.biased if np.isfinite(fisher.biased) else np.nan,
        "decoding": decoding.accuracy,
        "first_accuracy": decoding.first_accuracy,
        "probe_accuracy": decoding.probe_accuracy,
        **_margins("margin", distances),
        **_margins("unsigned_margin", np.abs(distances)),
    }


def at_equal_counts(
    usable: Sequence[Day], generator: np.random.Generator, from_day: float | None = None
) -> Iterator[dict[str, float]]:
    """Each day's scores on a draw of its subject's fewest neurons, and fewest trials a class.

    Days before `from_day` are in no trend, so they lower no other day's counts.
    """
    for day in usable:
        own = [other for other in usable if other.session.subject == day.session.subject]
        own = [day, *(other for other in own if from_day is None or other.session.day >= from_day)]
        units = min(other.activity.shape[1] for other in own)
        per_class = min(min(other.labels.sum(), np.sum(~other.labels)) for other in own)
        rows, columns = mi.analysis.subsample(day.activity, day.labels, units, per_class, generator)
        seed = int(generator.integers(2**31))
        found = scores(
            day.activity[rows][:, columns], day.labels[rows], day.probes[:, columns], seed
        )
        yield found | {"neurons": units, "trials": len(rows)}


def repeat(run: mi.Run) -> dict[str, object]:
    found, generator, rows = days.load(run.config), np.random.default_rng(run.seed), []
    matched = list(at_equal_counts(found.usable, generator, run.config.analysis.from_day))
    for index, day in enumerate(found.days):
        if day.problem:
            continue
        counts = {"neurons": day.activity.shape[1], "trials": len(day.labels)}
        z = mi.analysis.zscore(day.activity)
        held_out = mi.analysis.svm_distances(z, day.labels, folds=_HELD_OUT_FOLDS, seed=run.seed)
        observed = scores(day.activity, day.labels, day.probes, run.seed)
        versions = {
            "observed": observed | _margins("held_out_margin", held_out),
            "matched": matched.pop(0),
        }
        for null in mi.analysis.NULLS:
            if null != "poisson" or day.activity.min() >= 0:
                drawn = mi.analysis.null_draw(day.activity, day.labels, null, generator)
                versions[null] = scores(*drawn, None, run.seed)
        rows += [
            {"session": index, "version": name} | counts | own for name, own in versions.items()
        ]
    table = pd.DataFrame(rows)
    table = table.astype(dict.fromkeys(table.select_dtypes(float).columns, np.float32))
    return {
        "simulated": not run.config.data.path,
        "sessions": _sessions(found),
        "scores": table,
        **({"components": _components(found)} if run.seed == 0 else {}),  # the same for all seeds
    }


def calibration(run: mi.Run) -> dict[str, float]:
    """Each trend's p-value and slope on this seed's own cohort, by three forms of the test.

    The variances between mice and from day to day give the days' correlation, over many cohorts.
    """
    usable, generator = (
        days.simulated(run.config.simulation, run.seed).usable,
        np.random.default_rng([run.seed, 1]),
    )
    draws = [pd.DataFrame(at_equal_counts(usable, generator)) for _ in range(run.config.draws)]
    matched = pd.concat(draws).groupby(level=0).mean()
    observed = pd.DataFrame(scores(day.activity, day.labels, None, run.seed) for day in usable)
    day_numbers = [day.session.day for day in usable]
    subjects = [day.session.subject for day in usable]
    found: dict[str, float] = {}
    for metric in ("similarity", "fisher", "decoding", "margin_5"):
        for test, table in (("correlated", matched), ("matched", matched), ("observed", observed)):
            trend = mi.analysis.trend_test(
                table[metric], day_numbers, subjects, 999, correlated=test == "correlated"
            )
            found |= {f"{test}_{metric}_p": trend.p_value, f"{test}_{metric}_slope": trend.slope}
        by_mouse = matched[metric].groupby([day_numbers, subjects]).mean().unstack()
        found[f"{metric}_variance"] = by_mouse.var(axis=1).mean()
        found[f"{metric}_step_variance"] = by_mouse.diff().var(axis=1).mean() / 2
    return found


def _margins(name: str, distances: np.ndarray) -> dict[str, float]:
    return {f"{name}_{q}": mi.analysis.percentile_margin(distances, q / 100) for q in SHARES}


def _sessions(found: days.Days) -> pd.DataFrame:
    """Every session, and every file that could not be read."""
    rows = [
        (
            index,
            day.session.name,
            day.session.subject,
            day.session.day,
            day.behavior,
            day.probe_behavior,
            day.problem,
        )
        for index, day in enumerate(found.days)
    ]
    rows += [
        (-1, name, "", np.nan, np.nan, np.nan, reason) for name, reason in found.unread.items()
    ]
    names = ["session", "name", "subject", "day", "behavior", "probe_behavior", "problem"]
    return pd.DataFrame(rows, columns=names)


def _components(found: days.Days) -> pd.DataFrame:
    """The trials of each subject's first and last day, on that day's two principal components."""
    usable, parts = [index for index, day in enumerate(found.days) if not day.problem], []
    for index in usable:
        day = found.days[index]
        own = [
            other for other in usable if found.days[other].session.subject == day.session.subject
        ]
        if index in (own[0], own[-1]):
            points, _ = mi.analysis.principal_components(
                mi.analysis.zscore(day.activity), day.labels
            )
            parts.append(
                pd.DataFrame(points, columns=["x", "y"]).assign(session=index, first=day.labels)
            )
    return pd.concat(parts, ignore_index=True)
