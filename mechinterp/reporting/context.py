"""about.json: what the report says around the results, stored so that it need run no study."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from ..errors import NoDataError, UsageError
from ..sweeps.read.runs import Runs, results_of, settings_of
from ..sweeps.spec.about import claims_by_study, read_published, scale_notes
from ..sweeps.spec.config import StudyConfig
from ..sweeps.spec.loading import StudyFile
from ..sweeps.spec.sweep import BOOKKEEPING_KEYS, STEPS, Sweep, is_path_key
from ..training.grids import Grid
from ..words import key_in_words
from .numbers import listing

_MOST_KEYS_IN_A_SETTING = 3


def context(runs: Runs, file: StudyFile) -> dict[str, Any]:
    about, sweep, settings = file.about, results_of(runs).sweep, settings_of(runs)
    paper, _, study = file.name.partition("/")
    published = read_published(paper) if file.is_built_in else {}
    kinds = {id: kind for id, (kind, _) in claims_by_study(published).get(study, {}).items()}
    keys = [key for key in sweep.swept[:_MOST_KEYS_IN_A_SETTING] if key != STEPS]
    usual = {key: f"{key_in_words(key)} {{}}" for key in keys}
    scoreboard = published.get("scoreboard", {})
    templates = scoreboard.get("setting", usual | {STEPS: "{} steps"})
    unused = scoreboard.get("replaced_by_data", ()) if sweep.inputs else ()
    settings = {key: values for key, values in settings.items() if key not in unused}
    finding = ""
    with contextlib.suppress(NoDataError):
        finding = str(about.finding(runs)) if about.finding else ""
    return {
        **{name: getattr(about, name) for name in ("title", "authors", "url", "question")},
        "finding": finding,
        "setting": setting(settings, templates),
        "scales": scale_notes(file.header),
        "departures": _departures(sweep, settings, file) if about.title else {},
        "published": dict(about.published),
        "kinds": kinds,
        "terms": dict(about.terms),
        "keys": {key: about.keys[key] for key in settings if key in about.keys},
    }


def setting(settings: Mapping[str, list[Any]], templates: Mapping[str, str]) -> str:
    """As "n = 17 to 257, width 64", from templates such as "n = {}"."""
    described = []
    for key, template in templates.items():
        values = [value for value in settings.get(key, []) if value is not None]
        if values and all(type(value) in (int, float) for value in values):
            ends = dict.fromkeys(f"{end:,g}" for end in (min(values), max(values)))
            described.append(template.format((" and " if len(values) == 2 else " to ").join(ends)))
        elif values:
            described.append(template.format(listing(values)))
    return ", ".join(described)


def _departures(
    sweep: Sweep, settings: Mapping[str, list[Any]], file: StudyFile
) -> dict[str, list[str]]:
    """The keys whose values here are not those of the study's `paper` scale, with both."""
    try:
        config = StudyConfig(file, "paper")
        grids = [Grid.parse(spec, lambda _, value: value) for spec in config.sweep or [{}]]
    except UsageError:  # a study need not have that scale
        return {}
    fixed, found = config.values(), {}
    derived = sweep.varying - set(sweep.swept)
    for key, here in settings.items():
        if key in (*BOOKKEEPING_KEYS, *derived) or is_path_key(key) or key not in fixed:
            continue
        there = [value for grid in grids for value in _values(grid, key) or [fixed[key]]]
        there = list({repr(value): value for value in there}.values())
        if listing(here) != listing(there):
            found[key] = [listing(here), listing(there)]
    return found


def _values(grid: Grid, key: str) -> list[Any]:
    return [
        row[axis.keys.index(key)] for axis in grid.axes if key in axis.keys for row in axis.rows
    ]
