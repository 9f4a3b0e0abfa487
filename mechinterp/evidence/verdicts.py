"""Claims that have no estimate of their own."""

from collections.abc import Sequence

from ..errors import UsageError
from ..sweeps.read.runs import Runs
from .claims import Claim, Finding, Verdict

_WORST_FIRST: tuple[Verdict, ...] = ("fails", "untested", "inconclusive")


def all_of(id: str, statement: str, parts: Sequence[Claim]) -> Claim:
    """A claim that is the conjunction of others."""
    if not parts or len({part.id for part in parts}) < len(parts):
        raise UsageError(f"The claim {id} needs one or more parts, each with an id of its own.")

    def test(runs: Runs) -> Finding:
        findings = {part.id: part.finding(runs) for part in parts}
        count = max(finding.runs for finding in findings.values())
        for verdict in _WORST_FIRST:
            if ids := [key for key, finding in findings.items() if finding.verdict == verdict]:
                # One firm failure settles it. Any other verdict is as firm as its weakest part.
                choose = max if verdict == "fails" else min
                seeds = choose(findings[key].seeds or 0 for key in ids)
                note = f"Decided by {', '.join(ids)}."
                return Finding(verdict, runs=count, note=note, seeds=seeds)
        seeds = min(finding.seeds or 0 for finding in findings.values())
        return Finding("holds", runs=count, seeds=seeds)

    listed = ", ".join(part.id for part in parts)
    return Claim(id, statement, f"Holds if all of {listed} hold, and fails if any fails.", test)


def untested(id: str, statement: str, reason: str) -> Claim:
    """A statement of the paper that no run of this study bears on."""
    return Claim(id, statement, "No rule.", lambda runs: Finding("untested", note=reason))
