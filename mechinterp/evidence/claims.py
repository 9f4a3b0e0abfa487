"""A paper's statement as a function from runs to a verdict."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

from ..analysis.statistics import Estimate
from ..errors import NoDataError, require_choice
from ..sweeps.read.runs import Runs, plain
from ..sweeps.spec.sweep import BOOKKEEPING_KEYS
from .lost_runs import LostRuns

if TYPE_CHECKING:
    import pandas as pd

Verdict = Literal["holds", "fails", "inconclusive", "untested"]

MIN_SEEDS = 4
FIRM_SEEDS = 10
"""A verdict from fewer is provisional: a rare kind of run may not have turned up yet."""


@dataclass(frozen=True)
class Finding:
    """A verdict with its evidence.

    Attributes:
        verdict: "holds", "fails", "inconclusive" or "untested".
        estimate: the measured value, if there is one.
        interval: the two ends of its 95% interval, if it has one.
        runs: how many runs it rests on.
        note: the filters with their counts, or why the verdict is open.
        seeds: how many seeds it rests on. A verdict from fewer than 10 is shown as provisional. By
            default those of the finished runs are counted.
        limits: the lower and the upper limit that the interval was held against, with None for a
            side that has none.
        parts: the findings that decide this one, by their labels.
    """

    verdict: Verdict
    estimate: float | None = None
    interval: tuple[float, float] | None = None
    runs: int = 0
    note: str = ""
    seeds: int | None = None
    limits: tuple[float | None, float | None] | None = field(default=None, compare=False)
    parts: Mapping[str, Finding] = field(default_factory=dict, compare=False)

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
        """Judge an estimate against limits.

        It holds if the whole interval is inside them, and fails if it is wholly outside. Anything
        else, and any result from fewer than four seeds, is inconclusive.

        Args:
            estimate: a value with its interval, as from `over_seeds`.
            above: the lower limit. By default there is none.
            below: the upper limit. By default there is none.
            runs: how many runs the estimate rests on.
            note: the filters with their counts.
        """
        verdict: Verdict = "inconclusive"
        if estimate.seeds < MIN_SEEDS:
            note = f"Too few seeds: {estimate.seeds} of the {MIN_SEEDS} needed. {note}".strip()
        elif above < estimate.low and (estimate.high < below or estimate.high == below == math.inf):
            verdict = "holds"
        elif estimate.high <= above or below <= estimate.low:
            verdict = "fails"
        value = estimate.value if math.isfinite(estimate.value) else None
        interval = (estimate.low, estimate.high) if math.isfinite(estimate.low) else None
        least, most = (limit if math.isfinite(limit) else None for limit in (above, below))
        return cls(verdict, value, interval, runs, note, estimate.seeds, (least, most))


@dataclass(frozen=True)
class Claim:
    """A statement, the rule that decides it, and the function that applies the rule.

    Called with `Runs`, it returns its entry in claims.json.

    Attributes:
        id: its short name in claims.json.
        statement: what is claimed, as a sentence.
        rule: in words, when it holds and when it fails.
        test: `test(runs)` applies the rule, and returns a `Finding`.
    """

    id: str
    statement: str
    rule: str
    test: Callable[[Runs], Finding]

    def finding(self, runs: Runs) -> Finding:
        """What `test` finds, with its seeds and a count of the runs that did not finish.

        If `test` raises `NoDataError`, the claim is untested.

        Args:
            runs: those to judge it on.
        """
        runs = plain(runs)
        try:
            finding = self.test(runs)
        except NoDataError as missing:
            finding = Finding("untested", note=str(missing))
        table = runs.table
        if finding.seeds is None:
            seeds = 0 if finding.verdict == "untested" else _presumed_seeds(table, finding.runs)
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
            **_fields(finding),
            "rule": self.rule,
            "setting": {
                "fixed": {k: v for k, v in runs.config.items() if k not in BOOKKEEPING_KEYS},
                "swept": runs.swept,
            },
            "lost_runs": LostRuns.of(runs.table)._asdict(),
        }


def _fields(finding: Finding) -> dict[str, Any]:
    return {
        "verdict": finding.verdict,
        "estimate": finding.estimate,
        "interval": finding.interval,
        "limits": finding.limits,
        "runs": finding.runs,
        "seeds": finding.seeds,
        "provisional": _is_provisional(finding.verdict, finding.seeds or 0),
        "note": finding.note,
        "parts": [{"statement": label} | _fields(part) for label, part in finding.parts.items()],
    }


def with_seeds(entry: dict[str, Any], table: pd.DataFrame) -> dict[str, Any]:
    """An entry of claims.json with `seeds` and `provisional`, which older folders lack."""
    seeds = entry["seeds"] if "seeds" in entry else _presumed_seeds(table, entry["runs"])
    return entry | {"seeds": seeds, "provisional": _is_provisional(entry["verdict"], seeds)}


def mark(entry: Mapping[str, Any]) -> str:
    """As "provisional: 4 seeds", or empty."""
    if not entry["provisional"]:
        return ""
    return f"provisional: {entry['seeds']} {'seed' if entry['seeds'] == 1 else 'seeds'}"


def _is_provisional(verdict: str, seeds: int) -> bool:
    return verdict != "untested" and 0 < seeds < FIRM_SEEDS


def _presumed_seeds(table: pd.DataFrame, runs: int) -> int:
    """For a finding that gives no count: the finished runs' seeds, but no more than its runs."""
    seeds = int(table.loc[table["status"] == "done", "seed"].nunique())
    return min(seeds, runs) if runs else seeds
