"""The rows of a report's verdicts, each with a small picture of its interval against its limits."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .. import findings
from ..findings import Entry

_HEADINGS = {
    "paper": "The paper's claims",
    "ours": "Our own questions",
    "self_tests": "Checks of the method",
    "uncounted": "Duplicates, and what is true by construction",
}
_SAID_ELSEWHERE = re.compile(r"Too few seeds: .*? needed\. ?")


class Gauge(NamedTuple):
    """Positions from 0 to 100. `passes` is the stretch in which the claim holds."""

    passes: tuple[float, float]
    limits: dict[float, float]
    estimate: float
    interval: tuple[float, float]


class Row(NamedTuple):
    claim: Entry
    depth: int
    published: str
    setting: str
    note: str
    gauge: Gauge | None


def by_heading(claims: Sequence[Entry], about: Mapping[str, Any]) -> dict[str, list[Row]]:
    """A study that does not say what kind its claims are has one list, without a heading."""
    listed = {claim["statement"]: claim for claim in claims}
    found: dict[str, list[Row]] = {heading: [] for heading in (*_HEADINGS.values(), "")}
    for claim in findings.wholes(claims):
        heading = _HEADINGS.get(about["kinds"].get(claim["id"]), "")
        found[heading] += _rows(claim, listed, about, 0)
    return {heading: rows for heading, rows in found.items() if rows}


def _rows(
    claim: Entry, listed: Mapping[str, Entry], about: Mapping[str, Any], depth: int
) -> Iterator[Row]:
    parts = claim.get("parts", ())
    setting = findings.narrowed_setting(claim, about["setting"]) if "id" in claim else ""
    note = _SAID_ELSEWHERE.sub("", claim["note"]).replace(f"At {setting}.", "", 1).strip()
    published = about["published"].get(claim.get("id"), "")
    yield Row(claim, depth, published, setting, "" if parts else note, gauge(claim))
    for part in parts:
        own = listed.get(part["statement"], part)
        # A folder from someone else could list a claim among its own parts.
        rest = {statement: each for statement, each in listed.items() if each is not own}
        yield from _rows(own, rest, about, depth + 1)


def gauge(claim: Entry) -> Gauge | None:
    value, (above, below) = claim["estimate"], claim.get("limits") or (None, None)
    limits = [limit for limit in (above, below) if limit is not None]
    if value is None or not limits:
        return None
    low, high = claim["interval"] or (value, value)
    marks = [x for x in (value, low, high, *limits) if x is not None and math.isfinite(x)]
    span = (max(marks) - min(marks)) or 1

    def place(x: float | None, otherwise: float) -> float:
        return otherwise if x is None else round(15 + 70 * (x - min(marks)) / span, 1)

    return Gauge(
        (place(above, 0), place(below, 100)),
        {limit: place(limit, 0) for limit in limits},
        place(value, 0),
        (place(low, 0), place(high, 100)),
    )
