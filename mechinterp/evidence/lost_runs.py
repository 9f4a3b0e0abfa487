"""The runs that have no result. Leaving them out in silence would flatter the rest."""

from __future__ import annotations

from typing import NamedTuple, Self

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
        listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
        return f"Of {self.total:,} {'run' if self.total == 1 else 'runs'}, {listed}."
