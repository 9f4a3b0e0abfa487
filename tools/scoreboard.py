"""Every verdict in a paper's gallery, with its kind, its setting, and whether it is counted."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

import mechinterp as mi
from mechinterp.analysis.statistics import at_confidence
from mechinterp.evidence.claims import MIN_SEEDS
from mechinterp.reporting.context import setting
from mechinterp.sweeps.spec.about import KINDS
from mechinterp.sweeps.spec.catalog import SCALES
from mechinterp.sweeps.spec.loading import load_study

from . import papers

FAMILY = 50
"""No paper has more counted verdicts, so Bonferroni's correction for this many covers each."""
CORRECTED = "corrected.json"


@dataclass(frozen=True)
class Entry:
    """A claim in one export. `found` is its entry in claims.json."""

    found: dict
    name: str
    """`study/id`."""
    folder: Path
    scale: str
    setting: str
    kind: str
    published: str
    """The paper's value, or why the claim is not counted."""
    is_fragile: bool
    has_our_limit: bool
    is_a_part: bool = False


def write_corrected(folder: Path) -> None:
    """Judge the export's decided claims again, with intervals wide enough for the whole family."""
    study = load_study(_read(folder / "sweep.json")["study"]).study
    stored = {entry["id"]: entry["verdict"] for entry in _read(folder / "claims.json")}
    runs, decided = mi.load(folder), ("holds", "fails")
    with at_confidence(1 - 0.05 / FAMILY):
        again = {c.id: c.finding(runs).verdict for c in study.claims if stored[c.id] in decided}
    (folder / CORRECTED).write_text(json.dumps(again, indent=1) + "\n")


def entries(checkout: Path, paper: str) -> list[Entry]:
    """A claim that several exports test is counted once: at the largest scale with enough seeds."""
    files = sorted(checkout.glob(f"figures/{paper}/*/claims.json"))
    found = [entry for file in files for entry in _of_export(file.parent, paper)]
    best: dict[str, Entry] = {}
    for entry in sorted(found, key=_weight):
        best[entry.found["statement"]] = entry
    listed = []
    for entry in found:
        chosen = best[entry.found["statement"]]
        if entry is not chosen and entry.kind != "uncounted":
            entry = replace(entry, kind="uncounted", published=f"Counted in {chosen.folder.name}")
        listed.append(entry)
    wholes = {(e.folder, e.kind, part["statement"]) for e in listed for part in e.found["parts"]}
    listed = [
        replace(e, is_a_part=(e.folder, e.kind, e.found["statement"]) in wholes) for e in listed
    ]
    judged = [e for e in counted(listed) if e.found["verdict"] != "untested"]
    if max(sum(e.kind == kind for e in judged) for kind in KINDS) > FAMILY:
        sys.exit(f"{paper} has over {FAMILY} verdicts of one kind. Raise FAMILY in {__name__}.")
    return listed


def counted(listed: list[Entry]) -> list[Entry]:
    return [entry for entry in listed if entry.kind != "uncounted" and not entry.is_a_part]


def central(listed: list[Entry], paper: str) -> list[Entry]:
    own, found = [entry for entry in listed if entry.kind == "paper"], []
    for pattern in papers.scoreboard_settings(paper).get("central", []):
        if not (matches := [entry for entry in own if fnmatch(entry.name, pattern)]):
            sys.exit(f"{paper}'s central claim {pattern} is not counted among the paper's claims.")
        found += matches
    return found


def _weight(entry: Entry) -> tuple[bool, bool, int, int]:
    """Nothing here depends on which way a verdict went."""
    seeds, is_tested = entry.found["seeds"], entry.found["verdict"] != "untested"
    return is_tested, seeds >= MIN_SEEDS, SCALES.index(entry.scale), seeds


def _of_export(folder: Path, paper: str) -> Iterator[Entry]:
    sweep, settings = _read(folder / "sweep.json"), papers.scoreboard_settings(paper)
    study, corrected = sweep["study"].partition("/")[2], _read(folder / CORRECTED)
    published = papers.published_values(paper).get(study, {})
    for found in _read(folder / "claims.json"):
        if found["id"] not in published:
            sys.exit(f"experiments/{paper}/published.toml needs {found['id']} under [{study}].")
        name, verdict = f"{study}/{found['id']}", found["verdict"]
        is_given = any(fnmatch(name, pattern) for pattern in settings.get("given_limits", []))
        yield Entry(
            found,
            name,
            folder,
            sweep["scale"],
            _setting(sweep, settings.get("setting", {})),
            *published[found["id"]],
            is_fragile=corrected.get(found["id"], verdict) != verdict,
            has_our_limit=not is_given and _has_a_limit(found),
        )


def _has_a_limit(found: dict) -> bool:
    """Other than 0, which is no choice. A rule of another form counts as having one."""
    if found["parts"]:
        return any(map(_has_a_limit, found["parts"]))
    return found["verdict"] != "untested" and (found["limits"] is None or any(found["limits"]))


def _setting(sweep: dict, templates: dict[str, str]) -> str:
    configs = [sweep["config"] | point for point in sweep["points"]]
    return setting({key: list({each.get(key) for each in configs}) for key in templates}, templates)


def _read(file: Path):
    return json.loads(file.read_text())
