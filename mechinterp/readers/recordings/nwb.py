"""NWB files: a session each, with spike times in `units` and a table of `trials`."""

import dataclasses
import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from ...errors import UsageError
from ...progress import Progress
from .session import (
    UNNAMED,
    USUAL_WINDOW,
    Recordings,
    Session,
    Settings,
    as_text,
    find_name,
    require_size,
)

_START = "start_time"
_SPIKES_THAT_SHOW_THE_ENDS = 200


def read_nwb(files: Sequence[Path], settings: Settings) -> Recordings:
    try:
        import pynwb
    except ImportError as error:
        raise UsageError(
            'NWB files need an extra: pip install ".[nwb]", or pynwb itself.'
        ) from error

    found, seen = Recordings(), dict[object, str]()
    root = Path(os.path.commonpath([file.parent for file in files]))
    with Progress("Reading", len(files)) as bar:
        for file in files:
            name = file.relative_to(root)
            try:
                # Old files draw warnings about their schema that a reader can do nothing about.
                with warnings.catch_warnings(action="ignore"), pynwb.NWBHDF5IO(file, "r") as io:
                    nwb = io.read()
                    if (
                        first := seen.setdefault((nwb.object_id, nwb.identifier), str(name))
                    ) != str(name):
                        raise UsageError(f"It is a copy of {first}.")
                    found.sessions.append(_session(nwb, name, settings, found))
            except UsageError as error:
                found.skipped[str(name)] = str(error)
            except Exception as error:  # a damaged file raises all kinds
                found.skipped[str(name)] = f"It is not a readable NWB file: {str(error)[:150]}"
            bar.advance(1)
    starts = {each.subject: each.day for each in sorted(found.sessions, key=lambda each: -each.day)}
    found.sessions = [
        dataclasses.replace(s, day=s.day - starts[s.subject] + 1) for s in found.sessions
    ]
    return found


def _session(nwb: Any, name: Path, settings: Settings, found: Recordings) -> Session:
    if nwb.trials is None:
        raise UsageError("It has no table of trials.")
    if nwb.units is None or "spike_times" not in nwb.units.colnames:
        raise UsageError("It has no units with spike times.")
    require_size(len(nwb.trials), len(nwb.units))
    trials, units, activity = _frame(nwb.trials), _chosen_units(nwb.units, settings, found), None
    if settings.event:
        window = settings.window or USUAL_WINDOW
        found.note(f"Spikes are counted from {window[0]:g} to {window[1]:g} s after the event.")
        edges = np.add.outer(_event_times(trials, settings.event, found), window)
        counts = _counts(nwb.units, units, edges)
        kept = np.isnan(counts).mean(axis=1) < 0.5
        whole = ~np.isnan(counts[kept]).any(axis=0)
        if not (kept.all() and whole.all()):
            found.note(
                f"{name}: left out are {np.sum(~kept):,} trials with no event or no recording, and "
                f"{np.sum(~whole):,} units that were not observed in every other trial."
            )
        trials, activity = trials[kept], counts[kept][:, whole]
    in_name = re.search(r"sub-([^_/]+)", name.as_posix())
    by_place = in_name[1] if in_name else name.parts[0] if len(name.parts) > 1 else UNNAMED
    subject = getattr(nwb.subject, "subject_id", None) or by_place
    return Session(str(name), str(subject), nwb.session_start_time.toordinal(), trials, activity)


def _frame(table: Any) -> pd.DataFrame:
    plain = [column for column in table.colnames if _is_plain(table[column])]
    return pd.DataFrame(
        {column: list(table[column].data[:]) for column in plain}, range(len(table))
    )


def _chosen_units(units: Any, settings: Settings, found: Recordings) -> list[int]:
    frame = _frame(units)
    if len(frame.columns) and not settings.neurons:
        found.note(
            f"All units are used. data.neurons=COLUMN=VALUE selects by: {', '.join(frame.columns)}."
        )
    for condition in settings.neurons:
        column, _, values = condition.partition("=")
        labels = frame[find_name(column, frame.columns, "column of the units")].map(as_text)
        if (frame := frame[labels.str.casefold().isin(values.casefold().split("|"))]).empty:
            raise UsageError(
                f"No unit has {condition}. There are: {', '.join(labels.unique()[:12])}."
            )
    return list(frame.index)


def _counts(
    units: Any, chosen: Sequence[int], edges: Float[np.ndarray, "trial 2"]
) -> Float[np.ndarray, "trial unit"]:
    """NaN where no spikes means no data: outside a unit's `obs_intervals`, or the recording."""
    counts, total, first, last = np.zeros((len(edges), len(chosen))), 0, np.inf, -np.inf
    for column, unit in enumerate(chosen):
        spikes = np.sort(units["spike_times"][unit])  # real files are not always in order
        counts[:, column] = np.diff(np.searchsorted(spikes, edges))[:, 0]
        total, first, last = (
            total + len(spikes),
            spikes.min(initial=first),
            spikes.max(initial=last),
        )
        spans = np.reshape(
            units["obs_intervals"][unit] if "obs_intervals" in units.colnames else [], (-1, 2)
        )
        if len(spans):
            inside = (spans[:, :1] <= edges[:, 0]) & ~(spans[:, 1:] < edges[:, 1])
            counts[~inside.any(axis=0), column] = np.nan
    if total >= _SPIKES_THAT_SHOW_THE_ENDS:
        counts[(edges[:, 1] < first) | (edges[:, 0] > last)] = np.nan
    counts[np.isnan(edges[:, 0])] = np.nan
    return counts


def _is_plain(column: Any) -> bool:
    """One number or text for each trial, and not a list or a reference."""
    return not hasattr(column, "target") and column.data.ndim == 1 and column.data.dtype.kind != "V"


def _event_times(trials: pd.DataFrame, event: str, found: Recordings) -> Float[np.ndarray, "trial"]:
    """A column, or a sum of columns. Times that keep no pace with the trials are delays."""
    names = [find_name(part, trials.columns, "event column") for part in event.split("+")]
    if any(trials[name].dtype.kind not in "iuf" for name in names):
        raise UsageError(f"The event {event} is not a column of times.")
    times, starts = trials[names].to_numpy(float).sum(axis=1), trials[_START].to_numpy(float)
    timed = np.isfinite(times + starts)
    if not timed.any():
        raise UsageError(f"No trial has a time for the event {event}.")
    # Quartiles, so that a placeholder on aborted trials does not decide.
    spreads = [np.ptp(np.quantile(each[timed], [0.25, 0.75])) for each in (times - starts, times)]
    if spreads[0] > spreads[1]:
        found.note(f"The event {event} is taken as a delay after each trial's {_START}.")
        return np.where(timed, times + starts, np.nan)
    return np.where(timed & ((times > 0) | (starts <= 0)), times, np.nan)
