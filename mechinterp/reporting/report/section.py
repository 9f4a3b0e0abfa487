"""What the report says about one folder. It reads files, and runs none of the study's code."""

import base64
import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from ...errors import UsageError
from ...evidence.claims import with_seeds
from ...evidence.lost_runs import LostRuns
from ...sweeps.origins.digests import digest
from ...sweeps.origins.origin import Origin, changes
from ...sweeps.read.runs import Runs, results_of, settings_of
from ...sweeps.spec.about import is_link
from ...sweeps.spec.sweep import IN_MEMORY, Sweep
from ...sweeps.store.checksums import checksum
from ...sweeps.store.files import read_json
from ...sweeps.store.outputs_record import OutputsRecord
from ...training.outcomes import STATUSES
from ...words import listed
from .. import findings
from ..numbers import format_estimate, format_number

MOST_ROWS = 20_000
_CLAIM_FIELDS = {"id", "statement", "verdict", "estimate", "interval", "runs", "rule", "note"}
_NO_CONTEXT: dict[str, Any] = {
    **dict.fromkeys(("title", "authors", "url", "question", "finding", "setting"), ""),
    **{name: {} for name in ("scales", "departures", "published", "kinds", "terms", "keys")},
}


def progress_digest(runs: Runs) -> str:
    """It changes when runs are added, go further or are measured anew."""
    reached = runs.table[["run_id", "status", "step"]].to_numpy().tolist()
    return digest([reached, results_of(runs).folder.measures().versions])


def runs_origin(runs: Runs) -> Origin:
    """What figures and claims depend on, apart from their own code."""
    results = results_of(runs)
    files = sorted(runs.folder.glob("batches/*/curves.npz"))
    files += sorted(runs.folder.glob("batches/*/measures/*.npz"))
    way = "as exported" if results.sweep.exported else "as stored"  # an export joins files
    return {
        "the runs": {"progress": [progress_digest(runs)]},
        "their values": {way: [digest(list(map(checksum, files)))]},
    }


@dataclass(frozen=True)
class Section:
    name: str
    runs: Runs

    @property
    def sweep(self) -> Sweep:
        return results_of(self.runs).sweep

    @cached_property
    def about(self) -> dict[str, Any]:
        """Older folders have none, until `plot` writes it."""
        about: dict[str, Any] = _NO_CONTEXT | self._read("about.json", {})
        if any(type(about[name]) is not type(empty) for name, empty in _NO_CONTEXT.items()):
            raise self._damaged("about.json")
        return about | {"url": about["url"] if is_link(about["url"]) else ""}

    @property
    def heading(self) -> str:
        return str(self.about["question"] or self.name)

    @cached_property
    def finding(self) -> str:
        own, kinds = self.about["finding"], self.about["kinds"]
        return findings.finding(self.claims, self.runs.table, own, kinds)

    @property
    def tally(self) -> str:
        trouble = findings.why_unjudged(self.claims, self.runs.table)
        return "" if trouble else findings.tally(self.claims)

    @property
    def input_names(self) -> str:
        return listed([PurePath(path).name for path in self.sweep.inputs])

    @property
    def terms_by_place(self) -> dict[str, dict[str, str]]:
        """Each term that the page uses, in the part of the page that uses it first."""
        captions = [figure["caption"] for figure in self.figures]
        places = {
            "opening": [self.heading, self.finding, self.about["setting"], *captions[:1]],
            "verdicts": [
                *(claim[k] for claim in self.claims for k in ("statement", "rule", "note")),
                *map(str, self.about["published"].values()),
            ],
            "figures": captions[1:],
        }
        left, found = dict(self.about["terms"]), {}
        for place, texts in places.items():
            used = [term for term in left if _uses(" ".join(texts), term)]
            meanings = " ".join(left[term] for term in used)  # a definition may use other terms
            used = [term for term in left if term in used or _uses(meanings, term)]
            found[place] = {term: left.pop(term) for term in used}
        return found

    @property
    def needs_files(self) -> bool:
        return bool(self.sweep.source or self.sweep.inputs) or "--points=" in str(self.commands)

    @cached_property
    def is_current(self) -> bool:
        """Whether the verdicts were made from the runs as they now stand."""
        if self.sweep.study == IN_MEMORY:  # there are none to make
            return True
        stored = self._record.origins().get("summary.json", {})
        is_as_far = self._read("summary.json", {}).get("progress") == progress_digest(self.runs)
        return is_as_far and not changes(stored, runs_origin(self.runs))

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The study's own numbers."""
        stored = self._read("summary.json", {})
        return {k: v for k, v in stored.items() if k not in ("runs", "progress", *STATUSES)}

    @property
    def plain_summary(self) -> dict[str, str]:
        """Those that fit in a line: a value, an estimate or a short list."""
        return {name: text for name, value in self.summary.items() if (text := _in_a_line(value))}

    @cached_property
    def claims(self) -> list[dict[str, Any]]:
        table = self.runs.table
        return [with_seeds(entry, table) for entry in self._entries("claims.json", _CLAIM_FIELDS)]

    @cached_property
    def lost_runs(self) -> str:
        return str(LostRuns.of(self.runs.table))

    @cached_property
    def figures(self) -> list[dict[str, str]]:
        folder, found = self.runs.folder / "figures", []
        for entry in self._entries("figures.json", {"name", "caption"}):
            file = folder / f"{entry['name']}.png"
            # A folder from someone else must not put other files of ours into the page.
            is_whole = f"figures/{file.name}" not in self._damaged_files
            if file.is_file() and file.resolve().parent == folder and is_whole:
                found.append(entry | {"png": base64.b64encode(file.read_bytes()).decode()})
        return found

    @cached_property
    def settings(self) -> dict[str, list[Any]]:
        """The distinct values of each config key, and the seeds."""
        seeds = sorted({run.seed for run in self.sweep.runs})
        return {"seeds": seeds} | dict(self.sweep.without_folders(settings_of(self.runs)))

    @property
    def commands(self) -> list[str]:
        return list(dict.fromkeys(step["command"] for step in self._history))

    @property
    def notes(self) -> list[str]:
        """What the study said of its inputs, such as the rows that it left out."""
        return list(dict.fromkeys(note for step in self._history for note in step.get("notes", ())))

    @property
    def _history(self) -> list[dict[str, Any]]:
        return list(self.sweep.without_folders([self.sweep.provenance, *self.sweep.extensions]))

    @property
    def table(self) -> dict[str, Any]:
        table = self.runs.table.head(MOST_ROWS)
        rows = zip(*(map(_cell, column.tolist()) for _, column in table.items()), strict=True)
        return dict(self.sweep.without_folders({"columns": list(table), "data": list(rows)}))

    def _entries(self, name: str, fields: set[str]) -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = self._read(name, [])
        if not all(isinstance(entry, dict) and fields <= entry.keys() for entry in entries):
            raise self._damaged(name)
        return entries

    def _read(self, name: str, otherwise: Any) -> Any:
        file = self.runs.folder / name
        if name in self._damaged_files:
            if name == "figures.json":  # the page is of use without its figures
                return otherwise
            raise self._damaged(name)
        stored = read_json(file) if file.exists() else otherwise
        if type(stored) is not type(otherwise):
            raise self._damaged(name)
        return self.sweep.without_folders(stored)

    @property
    def _record(self) -> OutputsRecord:
        return OutputsRecord(results_of(self.runs).folder)

    @cached_property
    def _damaged_files(self) -> list[str]:
        return self._record.damaged()

    def _damaged(self, name: str) -> UsageError:
        folder = results_of(self.runs).folder.shown
        return UsageError(f"{folder}/{name} is damaged. `mechinterp plot {folder}` rebuilds it.")


def _uses(text: str, term: str) -> bool:
    """In the singular or the plural. A symbol's case matters, and a word's does not."""
    flags = re.IGNORECASE if len(term) > 2 else re.NOFLAG
    return bool(re.search(rf"(?<!\w){re.escape(term)}s?(?!\w)", text, flags))


def _cell(value: Any) -> Any:
    """JSON has every digit of a number, but no infinity."""
    import pandas as pd

    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if isinstance(value, list | tuple):
        return str(value)
    return None if pd.isna(value) else value


def _in_a_line(value: Any) -> str:
    if isinstance(value, dict):
        is_estimate = {"value", "low", "high"} <= value.keys()
        return format_estimate(value["value"], (value["low"], value["high"])) if is_estimate else ""
    if isinstance(value, list):
        is_flat = not any(isinstance(each, dict | list) for each in value)
        return ", ".join(map(_in_a_line, value)) if is_flat and len(value) <= 20 else ""
    if isinstance(value, float):
        return format_number(value)
    return "undefined" if value is None else str(value)
