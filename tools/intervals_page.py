"""docs/intervals.md, by simulation: how often each interval holds the true value."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import stats

import mechinterp as mi
from mechinterp.analysis import Estimate, bootstrap_over_seeds, over_seeds, share_over_seeds

from . import rival_limits
from .markdown import row, table_head

Values = Float[np.ndarray, "seed"]
Rows = Float[np.ndarray, "seed 2"]
Draw = Callable[[np.random.Generator, int], Values]

_RESAMPLES = 200
_POPULATION = 400_000  # seeds, whose statistic stands for the true value
_RATES = np.linspace(0, 1.2, 7)


def accuracies(rng: np.random.Generator, n: int, solved: float = 0.88) -> Values:
    return np.where(rng.random(n) < solved, 1.0, 0.2)


SHAPES: dict[str, Draw] = {
    "Bell": lambda rng, n: rng.beta(8, 8, n),
    "Skewed": lambda rng, n: rng.beta(3, 0.2, n),
    "Two-peaked": lambda rng, n: accuracies(rng, n) - rng.uniform(0, 0.05, n),
    "Tied": accuracies,
}


class Interval(NamedTuple):
    """Each seed has a row: a value of the shape in question, and an independent bell-shaped one."""

    estimate: Callable[[Rows], Estimate]
    truth: Callable[[Rows], float]
    trials: int = 1000
    seeds: tuple[int, ...] = (4, 16, 64)


def _mean(rows: Rows) -> float:
    return rows[:, 0].mean()


def _difference(rows: Rows) -> float:
    return np.mean(rows[:, 0] - rows[:, 1])


def _is_high(rows: Rows) -> np.ndarray:
    return rows[:, 0] > 0.6


def _ratio_of_means(rows: Rows) -> float:
    return rows[:, 0].mean() / rows[:, 1].mean()


def _variance(rows: Rows) -> float:
    return rows[:, 0].var(ddof=1)


def _median(rows: Rows) -> float:
    return np.median(rows[:, 0])


def _ratio_of_medians(rows: Rows) -> float:
    top, bottom = np.median(rows, axis=0)
    return top / bottom


def _rank_correlation(rows: Rows) -> float:
    """Of the first value with the sum of both."""
    if not np.ptp(rows[:, 0]):
        return np.nan
    return np.corrcoef(stats.rankdata([rows[:, 0], rows.sum(axis=1)], axis=1))[0, 1]


def _boundary(rows: Rows) -> float:
    """Each seed is run at every rate, and its outcome changes at its own value."""
    outcomes = rows[:, :1] > _RATES
    return mi.analysis.fit_boundary(np.tile(_RATES, len(rows)), outcomes.ravel()).position


def _runs(rows: Rows) -> pd.DataFrame:
    """Two runs a seed: the first value at a setting of 1, and the second at 0."""
    run = np.arange(rows.size)
    return pd.DataFrame({"run_id": run, "seed": run // 2, "key": 1 - run % 2, "y": rows.ravel()})


def _plain(rows: Rows, bounds: tuple[float, float] | None = None) -> Estimate:
    return over_seeds(rows[:, 0], range(len(rows)), bounds=bounds)


def _paired(rows: Rows, bounds: tuple[float, float] | None = None) -> Estimate:
    return mi.evidence.paired(_runs(rows), "", "y", "key", 1, 0, bounds=bounds).estimate


def _jackknife(statistic: Callable[[Rows], float]) -> Interval:
    return Interval(lambda rows: over_seeds(rows, range(len(rows)), statistic), statistic)


def _bootstrap(statistic: Callable[[Rows], float]) -> Interval:
    def estimate(rows: Rows) -> Estimate:
        return bootstrap_over_seeds(rows, np.arange(len(rows)), statistic, _RESAMPLES)

    return Interval(estimate, statistic, trials=200)


GUARANTEED = {
    "`over_seeds`, `mean`, with bounds": Interval(functools.partial(_plain, bounds=(0, 1)), _mean),
    "`paired`, `compare`, with bounds": Interval(
        functools.partial(_paired, bounds=(0, 1)), _difference
    ),
    "`share_over_seeds`, `share`": Interval(
        lambda rows: share_over_seeds(_is_high(rows), range(len(rows))),
        lambda rows: _is_high(rows).mean(),
    ),
}
APPROXIMATE = {
    "`over_seeds`, `mean`": Interval(_plain, _mean),
    "`paired`, `compare`": Interval(_paired, _difference),
    "`slope`": Interval(
        lambda rows: mi.evidence.slope(_runs(rows), "", "y", "key").estimate, _difference
    ),
    "`over_seeds` of a ratio of means": _jackknife(_ratio_of_means),
    "`over_seeds` of a variance": _jackknife(_variance),
    "Bootstrap of a median": _bootstrap(_median),
    "Bootstrap of a ratio of medians": _bootstrap(_ratio_of_medians),
    "Bootstrap of a rank correlation": _bootstrap(_rank_correlation),
    "Bootstrap of a boundary": _bootstrap(_boundary)._replace(trials=100, seeds=(16,)),
}


def coverage(interval: Interval, shape: str, seeds: int) -> float:
    """An interval that is NaN decides no claim, and so is no miss."""
    rng = np.random.default_rng(0)

    def draw(n: int) -> Rows:
        return np.column_stack([SHAPES[shape](rng, n), SHAPES["Bell"](rng, n)])

    truth = interval.truth(draw(_POPULATION))
    found = [interval.estimate(draw(seeds)) for _ in range(interval.trials)]
    return 1 - np.mean([truth < each.low or each.high < truth for each in found])


def chance_of_holding(
    above: float, solved: float, seeds: int, bounds: tuple[float, float] | None
) -> float:
    """Exactly, over the number of seeds whose accuracy is 1 and not 0.2."""
    chance = 0.0
    for count in range(seeds + 1):
        values = np.where(np.arange(seeds) < count, 1.0, 0.2)
        estimate = over_seeds(values, range(seeds), bounds=bounds)
        if mi.Finding.from_interval(estimate, above=above, runs=seeds).verdict == "holds":
            chance += stats.binom.pmf(count, seeds, solved)
    return chance


def _claims_table() -> list[str]:
    cases = [("False: above 0.93", 0.93, 0.88, n) for n in (4, 8, 16, 64)]
    cases += [("True: above 0.8", 0.8, 0.98, n) for n in (16, 32, 64)]
    lines = [table_head("Claim about the mean", "Solved", "Seeds", "No bounds", "With bounds")]
    for claim, above, solved, n in cases:
        chances = [chance_of_holding(above, solved, n, bounds) for bounds in (None, (0, 1))]
        lines.append(row(claim, f"{solved:.0%}", n, *(f"{chance:.1%}" for chance in chances)))
    return lines


def _coverage_table() -> list[str]:
    lines = [table_head("Interval", "Seeds", *SHAPES)]
    for name, interval in (GUARANTEED | APPROXIMATE).items():
        cells = [
            " / ".join(_per_cent(coverage(interval, shape, n)) for n in interval.seeds)
            for shape in SHAPES
        ]
        lines.append(row(name, " / ".join(map(str, interval.seeds)), *cells))
        print(lines[-1], flush=True)
    return lines


def _per_cent(share: float) -> str:
    rounded = round(100 * share)
    return f"**{rounded}**" if rounded < 90 else str(rounded)


def _rivals_table() -> list[str]:
    limits = {
        "Gaffke": lambda values: over_seeds(values, range(len(values)), bounds=(0, 1)).low,
        "Aimed bets, after STaR": rival_limits.aimed_betting,
        "Bets, after Waudby-Smith and Ramdas": rival_limits.betting,
        "Anderson": rival_limits.anderson,
        "Hoeffding": rival_limits.hoeffding,
    }

    def width(lower: Callable[[Values], float], draw: Draw, n: int) -> float:
        rng = np.random.default_rng(0)
        samples = [draw(rng, n) for _ in range(200)]
        return np.mean([1 - lower(1 - values) - lower(values) for values in samples])

    lines = [table_head("Interval", *SHAPES)]
    for name, lower in limits.items():
        cells = [
            " / ".join(f"{width(lower, draw, n):.3f}" for n in (4, 16, 64))
            for draw in SHAPES.values()
        ]
        lines.append(row(name, *cells))
        print(lines[-1], flush=True)
    return lines


def main() -> None:
    tables = {"claims": _claims_table(), "rivals": _rivals_table(), "coverage": _coverage_table()}
    frame = Path(__file__).with_suffix(".md").read_text("utf-8")
    page = frame.format(**{name: "\n".join(lines) for name, lines in tables.items()})
    (Path(__file__).parents[1] / "docs" / "intervals.md").write_text(page, "utf-8")


if __name__ == "__main__":
    main()
