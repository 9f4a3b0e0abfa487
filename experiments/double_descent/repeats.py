"""The stored curves of one data set, stacked over seeds, for claims and figures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import Evidence, NoDataError, finished

from .datasets import NAME, TITLES, missing


class Repeats:
    """`repeats["test_mse"]` has a row for each seed. `name` selects one of several data sets."""

    def __init__(self, runs: mi.Runs, name: str | None = None) -> None:
        table = finished(runs)
        self.table: pd.DataFrame = table if name is None else table[table[NAME] == name]
        if self.table.empty:
            raise NoDataError(missing(name) if name in TITLES else f"No run has {NAME} = {name}.")
        if self.table["seed"].duplicated().any():
            raise NoDataError("This takes one setting a folder. runs.csv has these runs' values.")
        self._runs, self.seeds = runs, self.table["seed"].to_numpy()
        self.threshold = int(self.table["threshold"].iloc[0])
        self.sizes: np.ndarray = self["sizes"][0]

    def __getitem__(self, output: str) -> np.ndarray:
        values = self._runs.measured(output).set_index("run_id")[output]
        return np.stack(values[self.table["run_id"]].tolist())

    def at(self, output: str, size: float) -> np.ndarray:
        """At the stored size that is nearest."""
        return np.asarray(self[output][..., np.abs(self.sizes - size).argmin()])

    def evidence(
        self, columns: list[Any], statistic: Callable[[np.ndarray], float], note: str = ""
    ) -> Evidence:
        """A statistic of the columns' medians over seeds, with a bootstrap interval."""
        estimate = mi.analysis.bootstrap_over_seeds(
            np.column_stack(columns), self.seeds, lambda rows: statistic(np.median(rows, axis=0))
        )
        return Evidence(estimate, len(self.seeds), note)

    def ratio(self, top: np.ndarray, *bottoms: np.ndarray, note: str = "") -> Evidence:
        """The first median over the largest of the others."""
        return self.evidence([top, *bottoms], lambda m: m[0] / (m[1:].max() or np.nan), note)

    def spike(self) -> Evidence:
        """The test error at the threshold, over the larger of that at 3/4 of it and at the end."""
        if not self.sizes[0] < self.threshold < self.sizes[-1]:
            raise NoDataError("No size lies on one side of the threshold.")
        before = self.sizes[self.sizes <= 0.75 * self.threshold][-1]
        peak, *sides = (self.at("test_mse", n) for n in (self.threshold, before, self.sizes[-1]))
        return self.ratio(
            peak,
            *sides,
            note=f"At N = {self.threshold}, against N = {before} and {self.sizes[-1]}.",
        )


def summary(runs: mi.Runs) -> dict[str, Any]:
    """For each data set, the median test error at the threshold and at the largest size."""
    found: dict[str, Any] = {}
    for name in TITLES:
        try:
            repeats = Repeats(runs, name)
        except NoDataError as absent:
            found[name] = {"seeds": 0, "note": str(absent)}
            continue
        medians = np.median(repeats["test_mse"], axis=0)
        found[name] = {
            "seeds": len(repeats.seeds),
            "threshold": repeats.threshold,
            "peak_size": repeats.sizes[medians.argmax()],
            "median_test_mse_at_threshold": medians[repeats.sizes == repeats.threshold].item(),
            "median_test_mse_at_largest_size": medians[-1],
        }
    return {"data_sets": found}
