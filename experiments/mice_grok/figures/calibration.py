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

_RATES = (0, 0.05, 0.1, 0.2, 0.5, 1)


@mi.evidence.titled(
    f"How often the trend test rejects at {LEVEL}, on simulated cohorts",
    0.62,
    lambda runs: f"{len(finished(runs)):,} SIMULATED cohorts; 95% intervals over cohorts",
)
def rejection_rates(runs: mi.Runs, figure: Figure) -> None:
    """A column is a measure, and a row a strength of the simulated learning. Without learning, any
    rejection is a false alarm, and the axis is logarithmic above 0.1. The correlation is the
    measure's own, as simulated. Unequal counts are of neurons and trials, from day to day.
    """
    by_learning = list(cohorts(runs).groupby(LEARNING))
    grid = figure.subplots(len(by_learning), 4, sharex=True, sharey="row", squeeze=False)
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
            ax.set(xlabel="correlation of days", xmargin=0.15)
            if learning:
                ax.set(ylabel=f"power, at a learning of {table[LEARNING].max():g}", ylim=(0, 1.03))
            else:
                ax.set_yscale("symlog", linthresh=0.1)
                ax.set(ylabel="false alarms, with no learning", ylim=(0, 1.15))
                ax.set_yticks(_RATES, [f"{rate:g}" for rate in _RATES])
            ax.set_title(label.replace(", ", ",\n").replace(" across", "\nacross"))
            ax.label_outer()
    mi.plot.legend_below(figure, ax, columns=2)
