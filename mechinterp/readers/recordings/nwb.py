"""NWB files: a session each, with spike times in `units` and a table of `trials`."""

import dataclasses
import math
import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from ...errors import UsageError
from ...progress import Progress
from ..names import choose, find_name
from ..refusals import refusing, require_count
from .session import UNNAMED, USUAL_WINDOW, Recordings, Session, Settings, as_text, skipping

_START, _STOP = "start_time", "stop_time"
_MAX_VALUES, _BYTES_A_VALUE = 50_000_000, 8
_ROUNDING_SECONDS = 1e-6
_SPIKES_THAT_SHOW_THE_ENDS = 200


def read_nwb(files: Sequence[Path], settings: Settings) -> Recordings:
    try:
        import pynwb
    except ImportError as error:
        raise UsageError('NWB files need pynwb: pip install ".[nwb]" in the clone.') from error

    found, seen = Recordings(), dict[object, Path]()
    root = Path(os.path.commonpath([file.parent for file in files]))
    with Progress("Reading", len(files)) as bar:
        for file in files:
            name = file.relative_to(root)
            with (
                skipping(str(name), found),
                refusing("It is not a readable NWB file", Exception),  # damage raises all kinds
                warnings.catch_warnings(action="ignore"),  # about an old file's schema
                pynwb.NWBHDF5IO(file, "r") as io,
            ):
                nwb = io.read()
                if (first := seen.setdefault((nwb.object_id, nwb.identifier), name)) != name:
                    raise UsageError(f"It is a copy of {first}.")
                found.sessions.append(_session(nwb, name, settings, found))
            bar.advance(1)
    starts = {each.subject: each.day for each in sorted(found.sessions, key=lambda each: -each.day)}
    found.sessions = [
        dataclasses.replace(s, day=s.day - starts[s.subject] + 1) for s in found.sessions
    ]
    return found


def _session(nwb: Any, name: Path, settings: Settings, found: Recordings) -> Session:
    table = _trial_table(nwb, settings.trials, found)
    if nwb.units is None or "spike_times" not in nwb.units.colnames:
        raise UsageError("It has no units with spike times.")
    require_count(len(table) * len(nwb.units), _MAX_VALUES, "Its trials by its units")
    trials, units, activity = _frame(table), _chosen_units(nwb.units, settings, found), None
    edges = trials[[_START, _STOP]].to_numpy(float)
    if settings.event:
        window = settings.window or USUAL_WINDOW
        found.note(f"Spikes are counted from {window[0]:g} to {window[1]:g} s after the event.")
        edges = np.add.outer(_event_times(trials, settings.event, found), window)
    if (invalid := _is_invalid(nwb.invalid_times, trials, edges)).any():
        found.note(f"{name}: left out are {invalid.sum():,} trials that reach into invalid_times.")
        if invalid.all():
            raise UsageError("All its trials reach into its invalid_times.")
        trials, edges = trials[~invalid], edges[~invalid]
    if settings.event:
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
    by_path = in_name[1] if in_name else name.parts[0] if len(name.parts) > 1 else UNNAMED
    subject = getattr(nwb.subject, "subject_id", None) or by_path
    return Session(str(name), str(subject), nwb.session_start_time.toordinal(), trials, activity)


def _trial_table(nwb: Any, wanted: str, found: Recordings) -> Any:
    """Any table of intervals may hold the trials, such as one of stimulus presentations."""
    tables = dict(nwb.intervals or {}) | {"trials": nwb.trials, "epochs": nwb.epochs}
    names = [name for name in tables if tables[name] is not None and name != "invalid_times"]
    if not names:
        raise UsageError("It has no table of trials.")
    if not wanted and "trials" in names:
        wanted = "trials"
    chosen = choose(wanted, names, "table of trials", "data.trials")
    if others := ", ".join(name for name in names if name != chosen):
        found.note(f"The trials are the table {chosen}, and not {others} (see data.trials).")
    elif chosen != "trials":
        found.note(f"The trials are the table {chosen}.")
    return tables[chosen]


def _frame(table: Any) -> pd.DataFrame:
    plain = {name: table[name].data for name in table.colnames if _is_plain(table[name])}
    widths = [math.ceil(data.dtype.itemsize / _BYTES_A_VALUE) for data in plain.values()]
    require_count(len(table) * sum(widths), _MAX_VALUES, f"The values of {table.name}")
    return pd.DataFrame({name: list(data[:]) for name, data in plain.items()}, range(len(table)))


def _is_invalid(
    invalid_times: Any, trials: pd.DataFrame, edges: Float[np.ndarray, "trial 2"]
) -> Bool[np.ndarray, "trial"]:
    """Whether a trial, or the window in which its spikes are counted, overlaps such a time."""
    invalid = np.zeros(len(trials), bool)
    if invalid_times is None:
        return invalid
    own_start = trials[_START].to_numpy(float)
    own_stop = np.fmax(own_start, trials[_STOP].to_numpy(float))  # it may be NaN
    for start, stop in _merged(_frame(invalid_times)[[_START, _STOP]].to_numpy(float)):
        invalid |= (own_start < stop) & ((own_stop > start) | (own_start >= start))
        invalid |= (edges[:, 0] < stop) & (edges[:, 1] > start)
    return invalid


def _merged(spans: Float[np.ndarray, "span 2"]) -> Float[np.ndarray, "merged 2"]:
    """In order, with those that overlap or abut as one. A span with no stop has no end."""
    merged: list[list[float]] = []
    for start, stop in sorted(spans[~np.isnan(spans[:, 0])].tolist()):
        end = math.inf if math.isnan(stop) else stop
        if merged and start <= merged[-1][1] + _ROUNDING_SECONDS:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return np.reshape(merged, (-1, 2))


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
    lists = [name for name in ("spike_times", "obs_intervals") if name in units.colnames]
    for name in lists:  # they are read a unit at a time
        lengths = np.diff(units[name].data[:].astype(np.int64), prepend=0)
        require_count(int(lengths.max(initial=0)), _MAX_VALUES, f"A unit's {name}")
    for column, unit in enumerate(chosen):
        spikes = np.sort(units["spike_times"][unit])  # real files are not always in order
        counts[:, column] = np.diff(np.searchsorted(spikes, edges))[:, 0]
        total += len(spikes)
        first, last = spikes.min(initial=first), spikes.max(initial=last)
        observed = units["obs_intervals"][unit] if "obs_intervals" in lists else []
        if len(spans := _merged(np.reshape(observed, (-1, 2)))):
            begun = np.searchsorted(spans[:, 0], edges[:, 0], side="right") - 1
            counts[(begun < 0) | (spans[begun, 1] < edges[:, 1]), column] = np.nan
    if total >= _SPIKES_THAT_SHOW_THE_ENDS:
        counts[(edges[:, 1] < first) | (edges[:, 0] > last)] = np.nan
    counts[np.isnan(edges[:, 0])] = np.nan
    return counts


def _is_plain(column: Any) -> bool:
    """One number or text for each trial, and not a list or a reference."""
    import h5py

    data = getattr(column.data, "dataset", column.data)  # hdmf wraps texts and references
    if hasattr(column, "target") or len(data.shape) != 1:
        return False
    return data.dtype.kind != "V" and not h5py.check_ref_dtype(data.dtype)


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
