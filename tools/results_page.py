"""docs/results.md, and the table that opens each paper's RESULTS.md, from the gallery."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from mechinterp.evidence.claims import mark
from mechinterp.reporting.findings import narrowed_setting
from mechinterp.reporting.numbers import format_estimate

from . import papers, scoreboard
from .markdown import cell, row, table_head
from .scoreboard import Entry

_VERDICTS = ("holds", "fails", "inconclusive", "untested")
_HEADINGS = {
    "paper": ("The paper's claims", "In the paper"),
    "ours": ("Our questions", "Background"),
    "self_tests": ("Self-tests", "What it checks"),
    "uncounted": ("Not counted", "Why"),
}
_CENTRAL = re.compile(r"(<!-- central claims -->\n).*?(<!-- end -->)", re.DOTALL)


def pages(checkout: Path) -> dict[Path, str]:
    """What each page should hold."""
    boards = {paper: scoreboard.entries(checkout, paper) for paper in papers.published_papers()}
    frame = Path(__file__).with_suffix(".md").read_text("utf-8")
    tallies = {kind: _tallies(boards, kind) for kind in ("paper", "ours", "self_tests")}
    tables = [line for each in boards.items() for line in _section(checkout, *each)]
    found = {checkout / "docs/results.md": frame.format(tables="\n".join(tables), **tallies)}
    for paper, listed in boards.items():
        if (file := checkout / "experiments" / paper / "RESULTS.md").exists():
            table = _table(scoreboard.central(listed, paper), listed, "Published", "../..")
            before = file.read_text("utf-8")
            found[file] = _CENTRAL.sub(lambda at, new=table: f"{at[1]}{new}\n{at[2]}", before)
    return found


def _tallies(boards: dict[str, list[Entry]], kind: str) -> str:
    lines = [table_head("Paper", *map(str.capitalize, _VERDICTS))]
    for paper, listed in boards.items():
        if own := [entry for entry in scoreboard.counted(listed) if entry.kind == kind]:
            counts = Counter(entry.found["verdict"] for entry in own)
            fragile = Counter(entry.found["verdict"] for entry in own if entry.is_fragile)
            cells = [f"{counts[v]} ({fragile[v]}†)" if fragile[v] else counts[v] for v in _VERDICTS]
            title = papers.title(paper)
            anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            lines.append(row(f"[{title}](#{anchor})", *cells))
    return "\n".join(lines)


def _section(checkout: Path, paper: str, listed: list[Entry]) -> Iterator[str]:
    yield f"\n## {papers.title(paper)}"
    if (checkout / "experiments" / paper / "RESULTS.md").exists():
        yield f"\n[What we make of these](../experiments/{paper}/RESULTS.md)."
    first = scoreboard.central(listed, paper)
    rest = [entry for entry in listed if entry not in first and not entry.is_a_part]
    for kind, (heading, column) in _HEADINGS.items():
        if own := [entry for entry in first + rest if entry.kind == kind]:
            yield f"\n**{heading}**\n\n{_table(own, listed, column, '..')}"


def _table(shown: list[Entry], listed: list[Entry], column: str, root: str) -> str:
    lines = [table_head("Claim", column, "Ours", "Scale and setting", "Runs", "Verdict")]
    for entry in shown:
        siblings = {each.found["statement"]: each for each in listed if each.folder == entry.folder}
        lines += _rows(entry, entry.found, siblings, root)
    return "\n".join(lines)


def _rows(
    entry: Entry, found: dict, siblings: dict[str, Entry], root: str, depth: int = 0
) -> Iterator[str]:
    """A claim's row, and below it those of its parts."""
    is_whole = found is entry.found
    why = cell(f"{found.get('rule', '')} {found['note']}".strip())
    statement = "↳ " * depth + cell(found["statement"])
    link = f"[{entry.scale}]({root}/figures/{entry.folder.parent.name}/{entry.folder.name})"
    setting = cell(narrowed_setting(found, entry.setting))
    verdict = f"**{found['verdict']}**" if found["verdict"] == "fails" else found["verdict"]
    if is_whole:
        verdict += "†" * entry.is_fragile + "‡" * entry.has_our_limit
    yield row(
        f"<details><summary>{statement}</summary>{why}</details>" if why else statement,
        cell(entry.published) if is_whole else "",
        format_estimate(found["estimate"], found["interval"]) or _instead(found),
        (f"{link}: {setting}" if setting else link) if is_whole else "",
        f"{found['runs']:,}",
        f"{verdict} (*{mark(found)}*)" if found["provisional"] else verdict,
    )
    for part in found["parts"]:
        own = siblings.get(part["statement"])
        yield from _rows(own or entry, own.found if own else part, siblings, root, depth + 1)


def _instead(found: dict) -> str:
    return "" if found["parts"] else cell(found["note"])
