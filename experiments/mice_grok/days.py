"""Sessions as days to analyse: two classes of trials, their probes, and the behaviour."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from ml_collections import ConfigDict, FrozenConfigDict

import mechinterp as mi

from . import cohort
from .trials import Condition, inventory, matching, usual_outcome

LEAST_SPIKES, LEAST_NEURONS, LEAST_TRIALS = 5, 4, 10


@dataclass(frozen=True)
class Options:
    """The keys under `data`. docs/recordings.md describes them."""

    path: str = ""
    label: str = ""
    classes: tuple[str, ...] = ()
    probes: tuple[str, ...] = ()
    filter: tuple[str, ...] = ()
    behavior: str = ""
    event: str = ""
    window: tuple[float, ...] = ()
    subject: str = ""
    day: str = ""
    neurons: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    decimal: str = ""
    sheet: str = ""
    trials: str = ""


@dataclass(frozen=True)
class Day:
    """`labels` is true for the first class. With a `problem`, only its behaviour is used."""

    session: mi.Session
    activity: Float[np.ndarray, "trial neuron"]
    labels: Bool[np.ndarray, "trial"]
    probes: Float[np.ndarray, "probe neuron"]
    behavior: float = np.nan
    probe_behavior: float = np.nan
    problem: str = ""


@dataclass(frozen=True)
class Days:
    days: list[Day]
    unread: dict[str, str]
    account: str

    @property
    def usable(self) -> list[Day]:
        return [day for day in self.days if not day.problem]


def check(config: ConfigDict) -> str:
    found, start = load(config), config.analysis.from_day
    if start is not None and start >= (last := max(day.session.day for day in found.usable)):
        raise mi.UsageError(f"analysis.from_day must come before the last day, {last:g}.")
    return found.account


def load(config: ConfigDict) -> Days:
    options = Options(**config.data)
    if options.path:
        return _read(options, mi.file_stamp(options.path))
    if options != Options():
        raise mi.UsageError("The keys under data are for recordings: set data.path as well.")
    return _simulated(FrozenConfigDict(config.simulation))


def simulated(simulation: ConfigDict, seed: int) -> Days:
    note = "No data.path was given, so this is a SIMULATED cohort. It says nothing about mice."
    recordings = mi.Recordings(cohort.simulate(simulation, seed), notes=[note])
    return prepare(recordings, Options("", cohort.LABEL, cohort.CLASSES, cohort.PROBES))


@functools.lru_cache(2)
def _simulated(simulation: FrozenConfigDict) -> Days:
    return simulated(simulation, simulation.seed)


@functools.lru_cache(1)
def _read(options: Options, _: object) -> Days:
    conditions = [*options.filter, options.behavior] if options.behavior else options.filter
    named = [
        Condition.parse(str(text), "data.filter or data.behavior").column for text in conditions
    ]
    recordings = mi.read_recordings(
        options.path,
        event=options.event,
        window=options.window,
        subject=options.subject,
        day=options.day,
        neurons=[str(pattern) for pattern in options.neurons],
        not_neurons=[options.label, *named],
        trials=options.trials,
        missing=options.missing,
        decimal=options.decimal,
        sheet=options.sheet,
    )
    return prepare(recordings, options)


def prepare(recordings: mi.Recordings, options: Options) -> Days:
    sessions = recordings.sessions
    lines = list(recordings.notes)
    for subject in dict.fromkeys(session.subject for session in sessions):
        own = [f"{session.day:g}" for session in sessions if session.subject == subject]
        lines.append(f"Subject {subject}: sessions on the days {', '.join(own)}.")
    lines += [f"Not read: {name}. {reason}" for name, reason in recordings.skipped.items()]

    def refusal(problem: str) -> mi.UsageError:
        listing = ["The trials have these columns and values:", inventory(sessions)]
        return mi.UsageError("\n".join([problem, *lines[:30], *listing]))

    wanted = {
        "--config.data.label=COLUMN": not options.label,
        "--config.data.classes=FIRST,SECOND": len(options.classes) != 2,
        "--config.data.event=EVENT (a column of times in NWB, or a bin from 0 in rasters)": all(
            session.activity is None for session in sessions
        ),
    }
    if any(wanted.values()):
        raise refusal(f"Choose {' and '.join(flag for flag in wanted if wanted[flag])}.")
    if behavior := options.behavior or usual_outcome(sessions):
        lines.append(f"Behaviour is the share of trials with {behavior}.")
    options = dataclasses.replace(options, behavior=behavior)
    if absent := _absent_value(sessions, options):
        raise refusal(absent)

    days = [_day(session, options) for session in sessions]
    lines += [f"Not analysed: {day.session.name}. {day.problem}" for day in days if day.problem]
    if not (usable := [day for day in days if not day.problem]):
        raise refusal("No session can be analysed.")
    trials, neurons = np.transpose([day.activity.shape for day in usable])
    lines.append(
        f"Analysing {len(usable):,} sessions of {trials.min():,} to {trials.max():,} trials and "
        f"{neurons.min():,} to {neurons.max():,} neurons."
    )
    return Days(days, recordings.skipped, "\n".join(lines))


def _absent_value(sessions: Sequence[mi.Session], options: Options) -> str:
    """A value that no session has is a slip of the pen, not a day without such trials."""
    texts = [*options.filter, options.behavior] if options.behavior else options.filter
    conditions = [Condition(options.label, [each]) for each in (*options.classes, *options.probes)]
    for condition in conditions + [Condition.parse(str(text), "data.filter") for text in texts]:
        try:
            columns = _columns(sessions, condition.column)
        except mi.UsageError as error:
            return str(error)
        for value in condition.values:
            is_flag = str(value).casefold() in ("0", "1", "true", "false", "yes")
            is_optional = is_flag and (condition.negated or len(condition.values) > 1)
            if not is_optional and not any(matching(each, [value]).any() for each in columns):
                return f"No trial has {condition.column} = {value}."
    return ""


def _columns(sessions: Sequence[mi.Session], name: str) -> list[pd.Series[str]]:
    """Of the sessions that have it, of which there must be one."""
    found = []
    for session in sessions:
        with contextlib.suppress(mi.UsageError):
            found.append(session.labels(name))
    return found or [sessions[0].labels(name)]


def _day(session: mi.Session, options: Options) -> Day:
    try:
        return _selected(session, options)
    except mi.UsageError as error:
        return Day(
            session, np.zeros((0, 0)), np.zeros(0, bool), np.zeros((0, 0)), problem=str(error)
        )


def _selected(session: mi.Session, options: Options) -> Day:
    if session.activity is None:
        raise mi.UsageError("It does not say when its event is: set data.event.")
    # A trial that fits several is a probe first, and then of the first class, so * is "the rest".
    labels = session.labels(options.label)
    probe = matching(labels, options.probes)
    first = matching(labels, options.classes[:1]) & ~probe
    either = matching(labels, options.classes) & ~probe
    filters = [Condition.parse(str(text), "data.filter") for text in options.filter]
    kept = _all(session, filters)

    activity, labelled = session.activity[kept & either], first[kept & either]
    is_count = np.all((activity >= 0) & (activity % 1 == 0))
    active = (activity != activity[:1]).any(axis=0) & (
        not is_count or activity.sum(axis=0) >= LEAST_SPIKES
    )
    counts, problem = (labelled.sum(), np.sum(~labelled)), ""
    if min(counts) < LEAST_TRIALS:
        problem = "Its classes have {} and {} trials, and each needs {}.".format(
            *counts, LEAST_TRIALS
        )
    elif active.sum() < LEAST_NEURONS:
        problem = (
            f"Of its {len(active)} neurons {active.sum()} vary and have {LEAST_SPIKES} spikes, and "
            f"{LEAST_NEURONS} are needed."
        )
    elif any(
        np.all([np.ptp(activity[side], axis=0) == 0 for side in (labelled, ~labelled)], axis=0)
        & active
    ):
        problem = "A neuron is constant within each class, as a label is. See data.neurons."
    probes = session.activity[kept & probe][:, active]
    usual, on_probes = (
        _behavior(session, options.behavior, filters, rows) for rows in (either, probe)
    )
    return Day(session, activity[:, active], labelled, probes, usual, on_probes, problem)


def _behavior(
    session: mi.Session, text: str, filters: Sequence[Condition], rows: np.ndarray
) -> float:
    """A filter on the outcome itself is ignored here, or every day would score 100%."""
    try:
        outcome = Condition.parse(text, "data.behavior")
        own = session.labels(outcome.column)
    except mi.UsageError:  # none was named, or this session lacks the column
        return np.nan
    others = [each for each in filters if session.labels(each.column).name != own.name]
    is_mark = own[own != ""].nunique() == 1  # then a blank is a wrong trial, not an unknown one
    rows = rows & _all(session, others) & np.asarray((own != "") | is_mark)
    return float(outcome.rows(session)[rows].mean()) if rows.any() else np.nan


def _all(session: mi.Session, conditions: Sequence[Condition]) -> np.ndarray:
    everything = np.ones(len(session.trials), bool)
    return np.asarray(np.logical_and.reduce([everything, *(c.rows(session) for c in conditions)]))
