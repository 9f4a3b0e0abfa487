"""MAT files of one neuron each: `raster_data` in bins of 1 ms, and `raster_labels`."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...errors import UsageError
from ...progress import Progress
from .session import (
    UNNAMED,
    USUAL_WINDOW,
    Recordings,
    Session,
    Settings,
    as_text,
    day_numbers,
    find_name,
    usual_name,
)

_BERNERS_LEE_BINS, _BERNERS_LEE_ONSET = 17_000, 5_000


class _Neuron(NamedTuple):
    file: str
    trials: pd.DataFrame
    counts: np.ndarray | None
    fingerprint: bytes | None


def read_rasters(files: Sequence[Path], settings: Settings) -> Recordings:
    found, groups = Recordings(), defaultdict(list)
    with Progress("Reading", len(files)) as bar:
        for file in files:
            try:
                key, neuron = _read(file, settings, found)
                groups[key].append(neuron)
            except UsageError as error:
                found.skipped[file.name] = str(error)
            bar.advance(1)
    for subject in sorted({subject for subject, _ in groups}):
        days = [day for own, day in groups if own == subject]
        usable = [day for day in days if any(map(str.isdigit, day))]
        for day in days:
            name = f"{subject}, day {day}"
            try:
                number = day_numbers(usable if day in usable else [day])[day]
                trials, activity = _joined(groups[subject, day], found)
                found.sessions.append(Session(name, subject, number, trials, activity))
            except UsageError as error:
                found.skipped[name] = str(error)
    return found


def _read(file: Path, settings: Settings, found: Recordings) -> tuple[tuple[str, str], _Neuron]:
    from scipy import io

    try:
        content = io.loadmat(file, simplify_cells=True)
    except NotImplementedError as error:
        raise UsageError("It is a MAT file of version 7.3. Save it with -v7.") from error
    except Exception as error:  # a damaged file raises all kinds
        raise UsageError(f"It is not a readable MAT file: {str(error)[:150]}") from error
    raster, labels = content.get("raster_data", ()), content.get("raster_labels")
    raster = raster.toarray() if hasattr(raster, "toarray") else np.asarray(raster)
    if raster.ndim != 2 or raster.dtype.kind not in "biuf" or not isinstance(labels, dict):
        raise UsageError("It has no raster_data of trials by bins beside a struct raster_labels.")
    site = content.get("raster_site_info")
    fields = (site if isinstance(site, dict) else {}) | labels
    columns = {
        name: [_label(cell) for cell in values]
        for name, values in labels.items()
        if isinstance(values, list | np.ndarray) and len(values) == len(raster)
    }
    if not columns:
        raise UsageError(
            f"No field of raster_labels has a value for each of its {len(raster):,} rows."
        )
    facts = {name: _label(value) for name, value in fields.items() if name not in columns}
    facts |= {name: values[0] for name, values in columns.items() if len(set(values)) == 1}
    subject = _field(facts, settings.subject, "subject") or UNNAMED
    if not (day := _field(facts, settings.day, "day")):
        raise UsageError(f"Name the field that holds the day as data.day: {', '.join(facts)}.")
    counts = None
    if (onset := _onset(settings.event, facts, raster.shape[1])) is not None:
        first, last = (onset + round(1000 * edge) for edge in settings.window or USUAL_WINDOW)
        last = last if settings.window else min(last, raster.shape[1])
        if not 0 <= first < last <= raster.shape[1]:
            span = f"{-onset / 1000:g} to {(raster.shape[1] - onset) / 1000:g}"
            raise UsageError(f"data.window must lie within its raster, from {span} s.")
        found.note(f"Spikes are counted in the 1 ms bins {first} to {last - 1}, from 0.")
        if not np.isfinite(counts := raster[:, first:last].sum(axis=1, dtype=float)).all():
            raise UsageError("Its raster has NaN within the window.")
    fingerprint = hashlib.sha256(raster.tobytes()).digest() if raster.any() else None
    trials = pd.DataFrame(columns, index=range(len(raster)))
    return (subject, day), _Neuron(file.name, trials, counts, fingerprint)


def _label(cell: Any) -> str:
    """An empty cell, or one that holds a list such as lick times, is no label."""
    return as_text(cell) if np.isscalar(cell) else ""


def _field(facts: Mapping[str, str], wanted: str, what: str) -> str:
    return facts.get(
        find_name(wanted, facts, f"{what} field") if wanted else usual_name(facts, what), ""
    )


def _onset(event: str, facts: Mapping[str, str], bins: int) -> int | None:
    """The event's bin, from 0."""
    if event:
        if not event.isdecimal():
            raise UsageError(f"For rasters, data.event is the event's bin from 0; got {event!r}.")
        return int(event)
    if facts.get("alignment_event_time", "").isdecimal():
        return int(facts["alignment_event_time"]) - 1  # MATLAB counts from 1
    return _BERNERS_LEE_ONSET if bins == _BERNERS_LEE_BINS else None


def _joined(
    neurons: Sequence[_Neuron], found: Recordings
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """A field that differs between the neurons is about them, and not about the trials."""
    trials, kept, seen, differing = neurons[0].trials, [], dict[bytes, str](), set[str]()
    for neuron in neurons:
        if len(neuron.trials) != len(trials):
            raise UsageError(f"{neuron.file} and {neurons[0].file} differ in their trial count.")
        shared = trials.columns.intersection(neuron.trials.columns)
        differing |= {name for name in shared if not trials[name].equals(neuron.trials[name])}
        trials = trials.join(neuron.trials.drop(columns=shared))
        if neuron.fingerprint in seen:
            found.note(f"{neuron.file} is a copy of {seen[neuron.fingerprint]}, and is left out.")
            continue
        kept.append(neuron.counts)
        if neuron.fingerprint:
            seen[neuron.fingerprint] = neuron.file
    for name in sorted(differing):
        found.note(f"Where a session's files disagree about {name}, that field is left out.")
    trials = trials.drop(columns=list(differing))
    counts = [each for each in kept if each is not None]
    return trials, np.column_stack(counts) if len(counts) == len(kept) else None
