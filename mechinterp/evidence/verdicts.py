"""Claims that are made of other claims, or have no estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..errors import NoDataError, UsageError
from ..sweeps.read.runs import Runs, settings_of
from .claims import Claim, Finding, Verdict

_WORST_FIRST: tuple[Verdict, ...] = ("fails", "untested", "inconclusive")


def all_of(id: str, statement: str, parts: Sequence[Claim]) -> Claim:
    """A claim that holds if all of some others hold, and fails if any fails.

    Args:
        parts: one or more claims, each with an id of its own.
    """
    if not parts or len({part.id for part in parts}) < len(parts):
        raise UsageError(f"The claim {id} needs one or more parts, each with an id of its own.")
    is_clear = len({part.statement for part in parts}) == len(parts)

    def test(runs: Runs) -> Finding:
        return _together(
            {part.statement if is_clear else part.id: part.finding(runs) for part in parts}
        )

    return Claim(id, statement, "Holds if all of its parts hold, and fails if any fails.", test)


def at_each(claim: Claim, key: str, name: str) -> Claim:
    """A claim, judged apart at each value of a config key.

    It holds only if it holds at all of them, so that no setting is chosen to suit it. A value at
    which it is untested is listed, and decides nothing.

    Args:
        claim: the one to judge.
        key: the dotted key, such as "model.width".
        name: what the rule and the parts' labels call the key, such as "width".
    """

    def test(runs: Runs) -> Finding:
        values = settings_of(runs).get(key)
        if values is None:
            raise NoDataError(f"These runs have no key for {name}.")
        parts = {
            f"At {name} = {value}.": claim.finding(runs.where({key: [value]}))
            for value in sorted(values)
        }
        tested = {label: part for label, part in parts.items() if part.verdict != "untested"}
        if not tested:
            return next(iter(parts.values()))
        if len(tested) == 1:
            ((label, only),) = tested.items()
            return replace(only, note=f"{label} {only.note}".strip())
        runs_used = sum(part.runs for part in tested.values())
        return replace(_together(tested), runs=runs_used, parts=parts)

    rule = f"{claim.rule} It is judged at each {name}, and must hold at all of them."
    return replace(claim, rule=rule, test=test)


def given(claim: Claim, *premises: Claim) -> Claim:
    """A claim that is untested unless its premises hold: that both sides learned, say.

    Args:
        claim: the one to judge.
        *premises: the claims that must hold on the same runs.
    """

    def test(runs: Runs) -> Finding:
        finding = claim.finding(runs)
        if finding.verdict == "untested":
            return finding
        unmet = [each.statement for each in premises if each.finding(runs).verdict != "holds"]
        if not unmet:
            return finding
        note = f"These runs do not show what it rests on: {' '.join(unmet)} {finding.note}"
        return replace(finding, verdict="untested", note=note.strip())

    needed = " ".join(premise.statement for premise in premises)
    return replace(
        claim, rule=f"{claim.rule} It is untested unless this holds: {needed}", test=test
    )


def untested(id: str, statement: str, reason: str) -> Claim:
    """A claim for a statement of the paper that no run of this study bears on.

    Args:
        reason: why none does. It is shown with the verdict.
    """
    return Claim(id, statement, "No rule.", lambda runs: Finding("untested", note=reason))


def _together(parts: Mapping[str, Finding]) -> Finding:
    count = max(finding.runs for finding in parts.values())
    for verdict in _WORST_FIRST:
        if labels := [label for label, finding in parts.items() if finding.verdict == verdict]:
            # One firm failure settles it. Any other verdict is as firm as its weakest part.
            choose = max if verdict == "fails" else min
            seeds = choose(parts[label].seeds or 0 for label in labels)
            note = f"{verdict.capitalize()}: {' '.join(labels)}"
            return Finding(verdict, runs=count, note=note, seeds=seeds, parts=parts)
    seeds = min(finding.seeds or 0 for finding in parts.values())
    return Finding("holds", runs=count, seeds=seeds, parts=parts)
