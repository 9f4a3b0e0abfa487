"""The runs that have no result. Leaving them out in silence would flatter the rest."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, NamedTuple, Self

from ..training.outcomes import STOPPED
from ..words import listed

if TYPE_CHECKING:
    import pandas as pd


class LostRuns(NamedTuple):
    """How many of `total` runs did not finish, by cause. As text, it is empty if all did."""

    total: int = 0
    diverged: int = 0
    failed: int = 0
    unfinished: int = 0

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """From a table with a `status`, and a row or more for each run."""
        runs = table.drop_duplicates("run_id") if "run_id" in table else table
        counts = runs["status"].value_counts()
        diverged, failed, pending, running = (
            int(counts.get(status, 0)) for status in ("diverged", "failed", "pending", "running")
        )
        return cls(len(runs), diverged, failed, pending + running)

    def __str__(self) -> str:
        causes = {
            "diverged": self.diverged,
            "failed": self.failed,
            "is unfinished" if self.unfinished == 1 else "are unfinished": self.unfinished,
        }
        parts = [f"{count:,} {cause}" for cause, count in causes.items() if count]
        if not parts:
            return ""
        return f"Of {self.total:,} {'run' if self.total == 1 else 'runs'}, {listed(parts)}."


def with_a_result(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A lost run has no metrics, but it has a `step`, which is no time to `stop`."""
    if metric != "step" or "status" not in table:
        return table
    done = table[table["status"] == "done"]
    if STOPPED in done and (late := int((done[STOPPED] == 0).sum())):
        warnings.warn(
            f"{late:,} of {len(done):,} finished runs never met `stop`. They count at their last "
            "step, so the mean step is too low.",
            stacklevel=1,
        )
    return done
