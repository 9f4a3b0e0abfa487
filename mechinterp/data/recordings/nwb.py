"""NWB files: a session each, with spike times in `units` and a table of `trials`."""

import dataclasses
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from ...errors import UsageError
from ...progress import Progress
from .session import USUAL_WINDOW, Recordings, Session, Settings, find_name, require_size

_START = "start_time"


def read_nwb(files: Sequence[Path], settings: Settings) -> Recordings:
    try:
        import pynwb
    except ImportError as error:
        raise UsageError(
            'NWB files need an extra: pip install ".[nwb]", or pynwb itself.'
        ) from error

    found = Recordings()
    with Progress("Reading", len(files)) as bar:
        for file in files:
            try:
                # Old files draw warnings about their schema that a reader can do nothing about.
                with warnings.catch_warnings(action="ignore"), pynwb.NWBHDF5IO(file, "r") as io:
                    found.sessions.append(_session(io.read(), file.name, settings, found))
            except UsageError as error:
                found.skipped[file.name] = str(error)
            except Exception as error:  # a damaged file raises all kinds
                found.skipped[file.name] = f"It is not a readable NWB file: {str(error)[:150]}"
            bar.advance(1)
    first = {
        s.subject: min(t.day for t in found.sessions if t.subject == s.subject)
        for s in found.sessions
    }
    found.sessions = [
        dataclasses.replace(s, day=s.day - first[s.subject] + 1) for s in found.sessions
    ]
    return found


def _session(nwb: Any, name: str, settings: Settings, found: Recordings) -> Session:
    if nwb.trials is None:
        raise UsageError("It has no table of trials.")
    if nwb.units is None or "spike_times" not in nwb.units.colnames:
        raise UsageError("It has no units with spike times.")
    require_size(len(nwb.trials), len(nwb.units))
    plain = [column for column in nwb.trials.colnames if _is_plain(nwb.trials[column])]
    trials = pd.DataFrame({column: list(nwb.trials[column].data[:]) for column in plain})
    activity = None
    if settings.event:
        events = _event_times(trials, settings.event, found)
        if untimed := np.isnan(events).sum():
            found.note(f"{name}: {untimed:,} trials have no time for the event, and are left out.")
        trials, events = trials[~np.isnan(events)], events[~np.isnan(events)]
        units = [unit for unit in range(len(nwb.units)) if _is_observed(nwb.units, unit, events)]
        if unseen := len(nwb.units) - len(units):
            found.note(
                f"{name}: {unseen:,} units were not observed in every trial, and are left out."
            )
        window = settings.window or USUAL_WINDOW
        found.note(f"Spikes are counted from {window[0]:g} to {window[1]:g} s after the event.")
        activity = np.zeros((len(events), len(units)))
        for column, unit in enumerate(units):
            spikes = np.sort(nwb.units["spike_times"][unit])  # real files are not always in order
            before, after = (np.searchsorted(spikes, events + edge) for edge in window)
            activity[:, column] = after - before
    subject = getattr(nwb.subject, "subject_id", None) or "unnamed"
    return Session(name, str(subject), nwb.session_start_time.toordinal(), trials, activity)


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
    if np.ptp(times[timed] - starts[timed]) > np.ptp(times[timed]):
        found.note(f"The event {event} is taken as a delay after each trial's {_START}.")
        times = times + starts
    return np.where(np.isfinite(times), times, np.nan)


def _is_observed(units: Any, unit: int, events: Float[np.ndarray, "trial"]) -> bool:
    """Outside a unit's `obs_intervals`, no spikes means no data, not silence."""
    if "obs_intervals" not in units.colnames:
        return True
    spans = np.reshape(units["obs_intervals"][unit], (-1, 2))
    inside = (spans[:, :1] <= events) & ~(spans[:, 1:] < events)
    return bool(not len(spans) or inside.any(axis=0).all())
