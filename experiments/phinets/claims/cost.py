"""The cost of a step. Its "seeds" are repeated timings on one machine, and memory does not vary."""

from __future__ import annotations

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, required

from ..settings import BATCH
from ..variants import by_variant, only

_MOST_MEMORY = 1.1


def _ratios(runs: mi.Runs, metric: str, top: str, bottom: str) -> tuple[pd.Series[float], str]:
    table = only(by_variant(runs), top, bottom)
    values = required(table.pivot_table(metric, "seed", "variant").dropna(), "No seed has both.")
    size, backbone, device = table[[BATCH, "model.backbone", "device"]].iloc[0]
    return values[top] / values[bottom], f"At a batch of {size}, with {backbone}, on {device}."


def _memory(runs: mi.Runs) -> mi.Finding:
    ratios, note = _ratios(runs, "step_bytes", "PhiNet", "PhiNet (g = I)")
    most = ratios.max()
    return mi.Finding(
        "holds" if most < _MOST_MEMORY else "fails", most, None, 2 * len(ratios), note
    )


def _time(runs: mi.Runs) -> Evidence:
    ratios, note = _ratios(runs, "step_seconds", "Barlow Twins", "X-PhiNet")
    note += f" The interval is over {len(ratios)} timings on one machine."
    return Evidence(mi.analysis.over_seeds(ratios, ratios.index), 2 * len(ratios), note)


CLAIMS = [
    mi.Claim(
        "g_adds_little_memory",
        "Adding g costs under 10% more memory.",
        "The estimate is PhiNet's memory for a step over that with g = I. It is the compiler's "
        f"count, so it has no interval. Holds if it is below {_MOST_MEMORY}, and otherwise fails.",
        _memory,
    ),
    claim(
        "barlow_twins_is_slower",
        "A step of Barlow Twins takes over twice X-PhiNet's.",
        "the ratio of their times",
        _time,
        above=2,
    ),
]
