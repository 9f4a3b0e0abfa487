"""How often each form of the trend test rejects."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished

from ..by_day import MEASURES
from ..claims.calibration import TESTS, cohorts, day_to_day_correlation, rejects
from ..claims.recordings import LEVEL
from ..cohort import LEARNING, PERSISTENCE

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@mi.evidence.titled(
    f"How often the trend test rejects at {LEVEL}, on simulated cohorts",
    0.62,
    lambda runs: f"{len(finished(runs)):,} SIMULATED cohorts; 95% intervals over cohorts",
)
def rejection_rates(runs: mi.Runs, figure: Figure) -> None:
    """A row is a strength of learning. The correlation is the measure's own, as simulated."""
    by_learning = list(cohorts(runs).groupby(LEARNING))
    grid = figure.subplots(len(by_learning), 4, sharex=True, sharey=True, squeeze=False)
    for axes, (learning, table) in zip(grid, by_learning, strict=True):
        groups = [rows for _, rows in table.groupby(PERSISTENCE)]
        for ax, (metric, (label, _)) in zip(axes, MEASURES.items(), strict=True):
            x = [day_to_day_correlation(rows, metric) for rows in groups]
            for (test, name), marker in zip(TESTS.items(), "os^", strict=True):
                rate, low, high, _ = np.transpose(
                    [
                        mi.analysis.share_over_seeds(rejects(rows, test, metric), rows["seed"])
                        for rows in groups
                    ]
                )
                errors = np.abs([rate - low, high - rate])
                ax.errorbar(x, rate, errors, fmt=f"{marker}-", ms=3, lw=0.8, label=name)
            ax.axhline(LEVEL, color="grey", linestyle=":", label="the nominal rate")
            ax.set(xlabel="correlation of days", ylim=(0, 1.03), xmargin=0.15)
            ax.set_ylabel(f"share, at learning {learning:g}")
            ax.set_title(label.replace(", ", ",\n").replace(" across", "\nacross"))
            ax.label_outer()
    mi.plot.legend_below(figure, ax, columns=2)
