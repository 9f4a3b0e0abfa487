"""Verdicts in words, for the terminal and the report. A verdict is an entry of claims.json."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..evidence.claims import MIN_SEEDS, mark
from ..evidence.lost_runs import LostRuns
from ..sweeps.spec.about import KINDS
from ..words import key_in_words, listed
from .numbers import format_estimate

if TYPE_CHECKING:
    import pandas as pd

Entry = Mapping[str, Any]

_MOST_SEEDS_TO_SUGGEST = 100_000
_VERBS = {
    "holds": ("holds", "hold"),
    "fails": ("fails", "fail"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
    "untested": ("is untested", "are untested"),
}


def wholes(claims: Sequence[Entry]) -> list[Entry]:
    """The claims that are not listed again as parts of another."""
    parts = {part["statement"] for claim in claims for part in claim.get("parts", ())}
    return [claim for claim in claims if claim["statement"] not in parts]


def tally(claims: Sequence[Entry]) -> str:
    counts = Counter(claim["verdict"] for claim in wholes(claims))
    parts = [f"{n} {verbs[n > 1]}" for name, verbs in _VERBS.items() if (n := counts[name])]
    total = f"{counts.total()} {'claim' if counts.total() == 1 else 'claims'}"
    return f"Of {total}, {listed(parts)}." if parts else ""


def finding(
    claims: Sequence[Entry], table: pd.DataFrame, own: str = "", kinds: Mapping[str, str] = {}
) -> str:
    """Why nothing could be judged; or the study's `own` finding; or its first tested claim.

    By their `kinds`, a paper's claims come before our questions, and those before self-tests.
    """
    if trouble := why_unjudged(claims, table):
        return trouble
    tested = [claim for claim in wholes(claims) if claim["verdict"] != "untested"]
    ranks = {id: KINDS.index(kind) for id, kind in kinds.items() if kind in KINDS}
    tested.sort(key=lambda claim: ranks.get(claim["id"], 0))
    if own or not tested:
        return own or (f"No claim could be tested. {claims[0]['note']}" if claims else "")
    lead = tested[0]
    caution = f" ({mark(lead)})" if lead["provisional"] else ""
    text = f"“{lead['statement'].rstrip('.')}” {_VERBS[lead['verdict']][0]}{caution}."
    if shown := format_estimate(lead["estimate"], lead["interval"]):
        name = quantity(lead)
        text += f" The estimate is {name}: {shown}." if name else f" The estimate is {shown}."
        text += _pooling(lead, table)
    text += _deciding_part(lead, claims)
    text = f"{text} {why_undecided(lead)}".strip()
    # The order of the claims must not hide a failure.
    failed = [claim for claim in tested if claim["verdict"] == "fails"]
    if failed and failed[0] is not lead:
        text += f" “{failed[0]['statement'].rstrip('.')}” fails."
    return text


def quantity(claim: Entry) -> str:
    """What its estimate is, if its rule begins by saying so."""
    match = re.match(r"The estimate is (.*?)\. ", claim.get("rule", ""))
    return match[1] if match else ""


def why_unjudged(claims: Sequence[Entry], table: pd.DataFrame) -> str:
    """Empty unless no run finished or none learned. Then a tally would add nothing to it."""
    return _no_result(table) or _nothing_learned(claims, table)


def why_undecided(claim: Entry) -> str:
    """With about how many seeds would decide it, if its interval narrows as one over their root."""
    if claim["verdict"] != "inconclusive" or claim.get("parts"):
        return ""
    seeds, value, interval = claim["seeds"], claim["estimate"], claim["interval"]
    if seeds < MIN_SEEDS:
        return f"It has {_too_few(seeds)}" if seeds else ""  # the note has the filter
    limits = [limit for limit in claim.get("limits") or () if limit is not None]
    if not limits:
        return ""
    if value is None or not interval or None in interval:
        return f"Its {seeds:,} seeds are too few for an interval."
    crossed = [limit for limit in limits if interval[0] <= limit <= interval[1]]
    if not crossed:
        return ""
    limit = min(crossed, key=lambda each: abs(each - value))
    text = f"The interval includes the limit of {limit:.3g}.".replace("-", "−")
    reach = interval[1] - value if limit > value else value - interval[0]
    needed = seeds * (reach / (limit - value)) ** 2 if limit != value else math.inf
    if needed > _MOST_SEEDS_TO_SUGGEST:
        return f"{text} The estimate is so near it that more seeds are unlikely to decide it."
    step = 10 ** max(0, math.floor(math.log10(max(needed, 1))) - 1)
    rounded = max(step * math.ceil(needed / step), seeds + 1)
    return f"{text} About {rounded:,} seeds would decide it, if the estimate stays where it is."


def why_changed(first: Entry, other: Entry) -> str:
    """Why `other` has another verdict than `first`."""
    if other["verdict"] == first["verdict"]:
        return ""
    if other["rule"] != first["rule"]:
        return "Its rule is not the same."
    for side, where in ((other, "Here"), (first, "In the first sweep")):
        if side["verdict"] == "untested":
            return f"{where} it is untested. {side['note']}"
        if side["verdict"] == "inconclusive" and side["seeds"] < MIN_SEEDS:
            return f"{where} it has {_too_few(side['seeds'])}"
    before = {part["statement"]: part["verdict"] for part in first.get("parts", ())}
    if moved := [p for p in other.get("parts", ()) if before.get(p["statement"]) != p["verdict"]]:
        return " ".join(f"This part {_VERBS[p['verdict']][0]}: {p['statement']}" for p in moved)
    if None in (first["estimate"], other["estimate"]) or not first.get("limits"):
        return str(other["note"])
    values = " to ".join(format_estimate(side["estimate"]) for side in (first, other))
    if _is_within(first) != _is_within(other):
        return f"The estimate has crossed the limit, from {values}."
    reach = "now reaches" if other["verdict"] == "inconclusive" else "now clears"
    return (
        f"The estimate goes from {values}, on the same side of the limit. From {other['seeds']:,} "
        f"seeds against {first['seeds']:,}, the interval {reach} it."
    )


def narrowed_setting(claim: Entry, otherwise: str) -> str:
    """A note that begins "At …." names the part of the sweep that its claim uses."""
    match = re.match(r"(?:Of [\d,]+ runs?, .*?\. )?At (.*?)\.(?: |$)", claim["note"])
    return match[1] if match else otherwise


def _deciding_part(whole: Entry, claims: Sequence[Entry]) -> str:
    """A claim with parts has no estimate, so that of the first part with its verdict stands in."""

    def agreeing(claim: Entry) -> list[Entry]:
        return [part for part in claim.get("parts", ()) if part["verdict"] == whole["verdict"]]

    chain = [whole]
    while parts := agreeing(chain[-1]):
        chain.append(parts[0])
    shown = format_estimate(chain[-1]["estimate"], chain[-1]["interval"])
    if len(whole.get("parts", ())) < 2 or not shown:
        return ""
    statements = [each["statement"] for each in chain]
    named = (quantity(claim) for claim in claims if claim["statement"] in statements)
    name, count = next(filter(None, named), ""), len(agreeing(whole))
    return (
        f" That is the verdict on {count} of its {len(whole['parts'])} parts, "
        f"{'such as ' if count > 1 else ''}“{' '.join(statements[1:]).rstrip('.')}”. "
        f"There the estimate is {name + ': ' if name else ''}{shown}."
    )


def _pooling(claim: Entry, table: pd.DataFrame) -> str:
    """One interval over several settings may describe none of them."""
    done = table[table["status"] == "done"]
    if claim["runs"] < len(done) or not done["seed"].duplicated().any():
        return ""
    swept = claim.get("setting", {}).get("swept", ())
    counts = {key: done[key].astype(str).nunique() for key in swept if key in done}
    values = [f"{n:,} values of {key_in_words(key)}" for key, n in counts.items() if n > 1]
    return f" It takes all runs together, across {listed(values)}." if values else ""


def _too_few(seeds: int) -> str:
    return f"{seeds} seed{'s' * (seeds != 1)}, and a verdict takes {MIN_SEEDS}."


def _is_within(claim: Entry) -> bool:
    above, below = claim["limits"]
    return (above is None or claim["estimate"] > above) and (
        below is None or claim["estimate"] < below
    )


def _no_result(table: pd.DataFrame) -> str:
    if (table["status"] == "done").any():
        return ""
    lost = LostRuns.of(table)
    advice = " Try a lower learning rate." if lost.diverged else ""
    return f"No run has a result. {lost}{advice}"


def _nothing_learned(claims: Sequence[Entry], table: pd.DataFrame) -> str:
    """If a filter such as `evidence.filtered` has left no claim any run."""
    pattern = r"Uses the 0 of [\d,]+ (?:finished )?runs that (.*?)\.(?: |$)"
    filters = [that for claim in claims for that in re.findall(pattern, _notes(claim))]
    if not filters or any(claim["runs"] for claim in claims):
        return ""
    done = table[table["status"] == "done"]
    text = f"0 of {len(done):,} runs {filters[0]}, so no claim could be judged."
    if "test_accuracy" not in done or done["test_accuracy"].isna().all():
        return text
    test, step = done["test_accuracy"], int(done["step"].max())
    text += f" By step {step:,} the median run has {test.median():.0%} test accuracy, and the best"
    text += f" {math.floor(100 * test.max())}%."
    longer = f"Try more steps, as with --config.train.steps={5 * step}"
    if "train_accuracy" in done and done["train_accuracy"].median() > 0.99:
        return (
            f"{text} Most have fitted their training sets, and have not generalised. {longer}; or "
            "more weight decay, or more training data."
        )
    return f"{text} {longer}; or another learning rate, or less weight decay."


def _notes(claim: Entry) -> str:
    return " ".join([claim["note"], *map(_notes, claim.get("parts", ()))])
