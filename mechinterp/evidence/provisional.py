"""A verdict from few seeds is provisional: a rare kind of run may not have turned up yet."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

FIRM_SEEDS = 10


def is_provisional(verdict: str, seeds: int) -> bool:
    return verdict != "untested" and seeds < FIRM_SEEDS


def presumed_seeds(table: pd.DataFrame, runs: int) -> int:
    """For a finding that gives no count: the finished runs' seeds, but no more than its runs."""
    seeds = int(table.loc[table["status"] == "done", "seed"].nunique())
    return min(seeds, runs) if runs else seeds


def with_seeds(entry: dict[str, Any], table: pd.DataFrame) -> dict[str, Any]:
    """An entry of claims.json with `seeds` and `provisional`, which older folders lack."""
    seeds = entry["seeds"] if "seeds" in entry else presumed_seeds(table, entry["runs"])
    return entry | {"seeds": seeds, "provisional": is_provisional(entry["verdict"], seeds)}


def mark(entry: dict[str, Any]) -> str:
    """As "provisional: 4 seeds", or empty."""
    if not entry["provisional"]:
        return ""
    return f"provisional: {entry['seeds']} {'seed' if entry['seeds'] == 1 else 'seeds'}"
