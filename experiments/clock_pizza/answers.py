"""The numbers in each study's summary.json: answers to what readers of the paper ask."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import mechinterp as mi
from mechinterp.evidence import NoDataError, finished, measured

from . import boundaries
from .ranges import BOUNDS
from .selection import CIRCULARITY, HIGH, IRRELEVANCE, SYMMETRICITY, circular, pizza_labels, solved
from .settings import ATTENTION_RATE, DECAY, DEPTH, FRACTION, WIDTH

if TYPE_CHECKING:
    import pandas as pd

Summary = dict[str, Any]

_THRESHOLDS = (0.9, 0.95, 0.99, 0.995, 0.999)
_EXPLAINED = 0.5  # the least variance explained for a circle to count as a Clock or a Pizza
_METRICS = ["test_accuracy", SYMMETRICITY, "distance_irrelevance", IRRELEVANCE, CIRCULARITY]


def rank_correlation(table: pd.DataFrame) -> mi.analysis.Estimate:
    """Spearman's, between the paper's two metrics."""

    def correlation(rows: np.ndarray) -> float:
        if not np.ptp(rows, axis=0).all():
            return np.nan
        return float(np.corrcoef(_ranks(rows[:, 0]), _ranks(rows[:, 1]))[1, 0])

    table = table.dropna(subset=[SYMMETRICITY, IRRELEVANCE])
    rows = table[[SYMMETRICITY, IRRELEVANCE]]
    return mi.analysis.bootstrap_over_seeds(rows, table["seed"], correlation)


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 1, with ties at their mean. `scipy.stats` has this too, but takes a second to import."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(np.cumsum(counts) - (counts - 1) / 2)[which]


def rate_ranges(table: pd.DataFrame) -> pd.Series[float]:
    """Each run's rate; of more than five rates, the middle of its fifth of [0, 1]."""
    rates = table[ATTENTION_RATE]
    return rates if rates.nunique() <= 5 else ((rates * 5 // 1).clip(upper=4) / 5 + 0.1).round(1)


def main_widths(table: pd.DataFrame) -> list[int]:
    """The widths that hold a fifth of the runs or more."""
    shares = table[WIDTH].value_counts(normalize=True)
    return sorted(int(width) for width in shares.index[shares >= 0.2])


def circle_kinds(circles: pd.DataFrame) -> pd.Series[str]:
    """Whichever formula explains more of an isolated circle's logits, if it explains enough."""
    import pandas as pd

    kinds = pd.Series(
        np.where(circles["pizza"] > circles["clock"], "Pizza", "Clock"), circles.index
    )
    return kinds.where(circles[["pizza", "clock"]].max(axis=1) > _EXPLAINED, "neither")


def _with_counts(
    answers: Callable[[mi.Runs, pd.DataFrame], Summary],
) -> Callable[[mi.Runs], Summary]:
    """Add the counts of the paper's filters, and leave out the answers that have no data."""

    @functools.wraps(answers)
    def summary(runs: mi.Runs) -> Summary:
        found: Summary = {}
        try:
            table = finished(runs)
            found |= {
                "solved": len(solved(table)),
                "solved_and_circular": len(circular(solved(table))),
            }
            found |= {"verdicts": table["verdict"].value_counts().to_dict()}
            return found | answers(runs, table)
        except NoDataError as missing:
            return found | {"note": str(missing)}

    return summary


@_with_counts
def phase(runs: mi.Runs, table: pd.DataFrame) -> Summary:
    """All on solved runs."""
    kept, circles = solved(table), solved(measured(runs, "circles"))
    labels, full = pizza_labels(kept), kept[kept[ATTENTION_RATE] >= HIGH]
    return {
        "boundary": {metric: _boundary(kept, metric) for metric in labels},
        "non_circular_by_rate": _non_circular(kept, rate_ranges(kept)),
        "circular_by_threshold": {t: _share(kept, kept[CIRCULARITY] >= t) for t in _THRESHOLDS},
        "pizza_at_full_attention": {k: _share(full, v) for k, v in pizza_labels(full).items()},
        "rank_correlation": rank_correlation(kept)._asdict(),
        "labels_disagree": _share(kept, labels[SYMMETRICITY] != labels[IRRELEVANCE]),
        "networks_by_their_circles": _mixtures(circles),
    }


@_with_counts
def depth(runs: mi.Runs, table: pd.DataFrame) -> Summary:
    """On all runs, as in the paper's figure."""
    return {
        "by_depth": _by(table, DEPTH),
        "non_circular_by_depth": _non_circular(table, table[DEPTH]),
        "non_circular_by_depth_and_rate": {
            layers: _non_circular(rows, rate_ranges(rows)) for layers, rows in table.groupby(DEPTH)
        },
    }


@_with_counts
def variants(runs: mi.Runs, table: pd.DataFrame) -> Summary:
    found = {"by_variant": _by(table, "variant")}
    if ATTENTION_RATE in table:
        ranges = table.assign(rate=rate_ranges(table))
        found["by_variant_and_rate"] = _means(ranges, ["variant", "rate"], _METRICS)
    return found


@_with_counts
def circles(runs: mi.Runs, table: pd.DataFrame) -> Summary:
    """By attention rate. All but `by_rate` are on solved runs."""
    isolated = solved(measured(runs, "circles"))
    main = isolated[isolated["is_key"].astype(bool)]
    history = ["whole", "main", "with_companions", "with_others", "clock", "pizza"]
    pruned = ["pruned_accuracy", "pruned_symmetricity", "pruned_irrelevance"]

    def means(name: str, keys: list[str], columns: list[str]) -> Summary:
        return _means(solved(measured(runs, name)), [ATTENTION_RATE, *keys], columns)

    return {
        "by_rate": _by(table, ATTENTION_RATE),
        "variance_explained": _means(main, [ATTENTION_RATE], ["clock", "pizza"]),
        "networks_by_their_circles": _mixtures(isolated),
        "through_training": means("history", ["snapshot"], history),
        "symmetricity_by_components": means("by_components", ["components"], ["symmetricity"]),
        "probes": means("probes", ["site", "feature"], ["r_squared"]),
        "pruning": means("pruning", ["pruned"], pruned),
    }


@_with_counts
def grokking(runs: mi.Runs, table: pd.DataFrame) -> Summary:
    keys = settings_of(runs)
    cells = {", ".join(map(str, values)): timing(rows) for values, rows in table.groupby(keys)}
    return {"keys": keys, "by_setting": cells}


def settings_of(runs: mi.Runs) -> list[str]:
    """Weight decay, train fraction, and whatever else is swept."""
    return list(dict.fromkeys([DECAY, FRACTION, *runs.swept]))


def times(rows: pd.DataFrame, event: str) -> mi.analysis.Times:
    """To "fit" or to "generalize". A run that never did is censored at its last step."""
    steps = rows[f"steps_to_{event}"]
    return mi.analysis.Times(rows.assign(step=steps.fillna(rows["step"]), arrived=steps.notna()))


def timing(rows: pd.DataFrame) -> Summary:
    """A median is finite only if half of the runs got there."""
    found: Summary = {"runs": len(rows)}
    for event in ("fit", "generalize"):
        own = times(rows, event)
        found[f"{event}_censored"] = own.censored
        found[f"median_steps_to_{event}"] = own.median.value
        found[f"median_steps_to_{event}_interval"] = [own.median.low, own.median.high]
    return found


def _boundary(table: pd.DataFrame, metric: str) -> Summary:
    """The authors keep circular runs only. Few of ours are, so we fit all solved runs as well."""
    found: Summary = {"authors_at_width_128": boundaries.AUTHORS_AT_128[metric]}
    for name, rows in (("solved", table), ("solved_and_circular", circular(table))):
        found[name] = {"runs": len(rows)}
        for width in main_widths(table):
            estimate = boundaries.position(rows[rows[WIDTH] == width], metric)
            found[name][f"width_{width}"] = estimate._asdict()
        if rows[WIDTH].nunique() > 1:
            found[name]["line_at_width_32"] = boundaries.position(rows, metric)._asdict()
            found[name]["line_per_doubling"] = boundaries.slope(rows, metric)._asdict()
    return found


def _share(table: pd.DataFrame, flags: pd.Series[bool]) -> Summary:
    estimate = mi.analysis.share_over_seeds(flags, table["seed"])
    return {"count": int(flags.sum()), "runs": len(table), **estimate._asdict()}


def _non_circular(table: pd.DataFrame, groups: pd.Series[Any]) -> dict[Any, Summary]:
    each = table.dropna(subset=CIRCULARITY).groupby(groups)
    return {name: _share(rows, rows[CIRCULARITY] < mi.analysis.CIRCULAR) for name, rows in each}


def _mixtures(circles: pd.DataFrame) -> dict[Any, int]:
    """How many networks have only Pizzas among their key circles, only Clocks, both or neither."""
    main = circles[circles["is_key"].astype(bool)]
    kinds = circle_kinds(main).groupby(main["run_id"])
    names = kinds.agg(lambda each: " and ".join(sorted(set(each) - {"neither"})) or "neither")
    return names.value_counts().to_dict()


def _by(table: pd.DataFrame, key: str) -> dict[Any, Summary]:
    """Counts, and each metric's mean over all runs, solved or not."""
    return {
        name: {
            "runs": len(rows),
            "solved": len(solved(rows)),
            "verdicts": rows["verdict"].value_counts().to_dict(),
            **{metric: _mean(rows, metric) for metric in _METRICS},
        }
        for name, rows in table.groupby(key)
    }


def _means(table: pd.DataFrame, keys: list[str], columns: list[str]) -> Summary:
    return {
        ", ".join(map(str, names)): {column: _mean(rows, column) for column in columns}
        for names, rows in table.groupby(keys)
    }


def _mean(table: pd.DataFrame, column: str) -> Summary:
    rows = table.dropna(subset=column)
    return mi.analysis.over_seeds(rows[column], rows["seed"], bounds=BOUNDS.get(column))._asdict()
