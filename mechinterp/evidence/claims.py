"""A paper's statement as a function from runs to a verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from ..analysis.statistics import Estimate
from ..errors import NoDataError, require_choice
from ..sweeps.read.runs import Runs
from ..sweeps.spec.sweep import BOOKKEEPING_KEYS
from .lost_runs import LostRuns
from .provisional import is_provisional, presumed_seeds

Verdict = Literal["holds", "fails", "inconclusive", "untested"]

MIN_SEEDS = 4


@dataclass(frozen=True)
class Finding:
    """A verdict with its evidence. `note` gives filters with their counts, or why it is open.

    A verdict from fewer than 10 `seeds` is shown as provisional. If they are not given, those of
    the finished runs are counted.
    """

    verdict: Verdict
    estimate: float | None = None
    interval: tuple[float, float] | None = None
    runs: int = 0
    note: str = ""
    seeds: int | None = None

    def __post_init__(self) -> None:
        require_choice("A verdict", self.verdict, ("holds", "fails", "inconclusive", "untested"))

    @classmethod
    def from_interval(
        cls,
        estimate: Estimate,
        *,
        above: float = -math.inf,
        below: float = math.inf,
        runs: int,
        note: str = "",
    ) -> Self:
        """Holds if the whole interval is inside the limits, and fails if it is wholly outside.

        Anything else, and any result from fewer than four seeds, is inconclusive.
        """
        verdict: Verdict = "inconclusive"
        if estimate.seeds < MIN_SEEDS:
            note = f"Too few seeds: {estimate.seeds} of the {MIN_SEEDS} needed. {note}".strip()
        elif above < estimate.low and estimate.high < below:
            verdict = "holds"
        elif estimate.high <= above or below <= estimate.low:
            verdict = "fails"
        value = estimate.value if math.isfinite(estimate.value) else None
        interval = (estimate.low, estimate.high) if math.isfinite(estimate.low) else None
        return cls(verdict, value, interval, runs, note, estimate.seeds)


@dataclass(frozen=True)
class Claim:
    """A statement, the rule that decides it, and the function that applies the rule."""

    id: str
    statement: str
    rule: str
    test: Callable[[Runs], Finding]

    def finding(self, runs: Runs) -> Finding:
        """What `test` finds, with its seeds and a count of the runs that did not finish.

        If `test` raises `NoDataError`, the claim is untested.
        """
        try:
            finding = self.test(runs)
        except NoDataError as missing:
            finding = Finding("untested", note=str(missing))
        table = runs.table
        if finding.seeds is None:
            seeds = 0 if finding.verdict == "untested" else presumed_seeds(table, finding.runs)
            finding = replace(finding, seeds=seeds)
        lost = str(LostRuns.of(table))
        if lost not in finding.note:  # it is there if the finding comes from another claim
            finding = replace(finding, note=f"{lost} {finding.note}".strip())
        return finding

    def __call__(self, runs: Runs) -> dict[str, Any]:
        """This claim's entry in claims.json."""
        finding = self.finding(runs)
        return {
            "id": self.id,
            "statement": self.statement,
            "verdict": finding.verdict,
            "estimate": finding.estimate,
            "interval": finding.interval,
            "runs": finding.runs,
            "rule": self.rule,
            "note": finding.note,
            "setting": {
                "fixed": {k: v for k, v in runs.config.items() if k not in BOOKKEEPING_KEYS},
                "swept": runs.swept,
            },
            "seeds": finding.seeds,
            "provisional": is_provisional(finding.verdict, finding.seeds or 0),
            "lost_runs": LostRuns.of(runs.table)._asdict(),
        }
