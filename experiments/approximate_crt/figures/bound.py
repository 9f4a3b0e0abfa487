"""The two bounds against their Monte Carlo checks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import mechinterp as mi
from mechinterp.evidence import finished, titled

from ..claims.bound import CONFIDENCE, MARGIN, draws
from ..task import MODULUS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def _facts(runs: mi.Runs) -> str:
    used = sum(len(rows) for _, rows in _columns(runs))
    return f"It has {used:,} of the {len(runs):,} runs, which draw frequencies and train nothing"


@titled(
    "How many random frequencies each bound asks for, and how often they give the margin δ",
    aspect=0.55,
    facts=_facts,
)
def success(runs: mi.Runs, figure: Figure) -> None:
    """A column is a margin δ and a promised probability ρ. Above is the number of frequencies that
    each bound asks for. Below is the share of random draws of that many that give every wrong
    answer the margin, with a 95% interval.
    """
    groups = _columns(runs)
    axes = figure.subplots(2, len(groups), sharex=True, sharey="row", squeeze=False)
    for (upper, lower), (_, rows) in zip(axes.T, groups, strict=True):
        margin, confidence = rows[[MARGIN, CONFIDENCE]].iloc[0]
        for rule, name in (("papers", "the paper's bound"), ("rigorous", "the rigorous bound")):
            mi.plot.band(upper, rows, MODULUS, f"{rule}_count")
            mi.plot.band(lower, draws(rows, rule), MODULUS, "success", share=True, label=name)
        lower.axhline(confidence, color="grey", ls="--", lw=0.8, label="promised: ρ")
        upper.set(title=f"δ = {margin:.3g}, ρ = {confidence:g}", xscale="log")
        lower.set(xlabel="modulus n", ylim=(0, 1.03))
    axes[0, 0].set(ylabel="frequencies", ylim=(0, None))
    axes[1, 0].set_ylabel("success rate")
    mi.plot.legend_below(figure, axes[1, 0])


def _columns(runs: mi.Runs) -> list[tuple[Any, pd.DataFrame]]:
    return list(finished(runs).groupby([MARGIN, CONFIDENCE]))[:4]
