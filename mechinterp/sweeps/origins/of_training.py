"""Whether the study as it is now would have trained a folder's runs.

`Sweep.origins` has an entry for each compiled program: one of its runs, and its origin.
"""

import functools
from collections.abc import Mapping
from pathlib import Path

from ...errors import UsageError
from ..batch import Batch, BatchProgress
from ..files import digest
from ..loading import StudyFile, users_code
from ..programs import Program, Programs
from ..sweep import Config, RunSpec, Sweep, TrainingOrigin, by_content, difference
from .fingerprint import stream_origin
from .origin import DATA, METRIC, TRAINING, Origin, changes, joined, libraries
from .replay import moves_alike

_FIRST_STEPS = "the way that mechinterp, JAX or the study trains them"


class TrainingCheck:
    """It keeps what it finds, since a plan is checked again once it holds the folder's lock."""

    def __init__(self, file: StudyFile, programs: Programs) -> None:
        self._file, self._programs = file, programs
        self._stream_origin = functools.cache(stream_origin)
        self._replays: dict[str, bool] = {}

    def origins(self, sweep: Sweep) -> dict[str, TrainingOrigin]:
        """Of each of its programs."""
        found = {}
        for run in {run.point: run for run in reversed(sweep.runs)}.values():
            if program := self._program(sweep, run):
                found[self._name(sweep, program)] = run
        return {
            name: {"run": run.id, "origin": self._present(sweep, run)}
            for name, run in sorted(found.items())
        }

    def updated(
        self,
        stored: Sweep,
        sweep: Sweep,
        progress: Mapping[Batch, BatchProgress],
        place: Path,
        *,
        allow_changed_source: bool,
    ) -> dict[str, TrainingOrigin]:
        """The origins of `sweep`, which extends `stored`. Refuse it if its runs would differ."""
        specs = {run.id: run for run in sweep.runs}
        origins, changed = self.origins(sweep), []
        for name, entry in stored.origins.items():
            present = self._present(sweep, specs[entry["run"]])
            changed += changes(entry["origin"], present)
            origins[name] = {"run": entry["run"], "origin": joined(entry["origin"], present)}
        if data := [subject for subject in changed if subject.startswith(DATA)]:
            raise UsageError(
                f"Since the runs in {place} began, {data[0]} has changed. Put the old data back, "
                "or use another --out."
            )
        if allow_changed_source:
            return origins
        if not changed and not self._replays_alike(stored, sweep, specs, progress):
            changed = [_FIRST_STEPS]
        if self._is_unverified(stored):
            changed = [f"{sweep.study}, or a file that it imports,"]
        if changed:
            raise UsageError(_refusal(list(dict.fromkeys(changed)), place))
        return origins

    def changes_in(self, sweep: Sweep, run: RunSpec) -> list[str]:
        """What has changed for the program of one run."""
        if self._is_unverified(sweep):
            return [f"{sweep.study}, or a file that it imports,"]
        program = self._program(sweep, run)
        entry = sweep.origins.get(self._name(sweep, program)) if program else None
        if entry is None:  # the program may have had another name
            specs = {each.id: each for each in sweep.runs}
            entries = sweep.origins.values()
            entry = next(
                (e for e in entries if self._program(sweep, specs[e["run"]]) is program), None
            )
        return changes(entry["origin"], self._present(sweep, run)) if entry else []

    def _name(self, sweep: Sweep, program: Program) -> str:
        """After the settings that it is compiled for."""
        static = by_content(program.static, sweep.inputs)
        return digest(difference(static, dict(self._file.study.added_keys)))

    def _is_unverified(self, sweep: Sweep) -> bool:
        """The first release stored one digest of all the files, so any edit may matter."""
        has_task = self._file.study.task is not None
        return has_task and not sweep.origins and sweep.source not in (None, self._file.source)

    def _present(self, sweep: Sweep, run: RunSpec) -> Origin:
        # A paper is upgraded along with mechinterp, so only then may its text differ.
        way = "source" if self._file.source else f"source, with {libraries()}"
        origin: Origin = {TRAINING: {way: [self._file.task_source]}}
        if program := self._program(sweep, run):
            origin = joined(program.fingerprint.origin, origin)
            with users_code("Reading the task's stream"):
                origin = joined(origin, self._stream_origin(program.trainer, sweep.steps_of(run)))
        return origin

    def _program(self, sweep: Sweep, run: RunSpec) -> Program | None:
        try:
            return self._programs.find(self._config(sweep, run))
        except UsageError:  # an earlier command's point, whose input may be gone: see its source
            return None

    def _config(self, sweep: Sweep, run: RunSpec) -> Config:
        return {**self._file.study.added_keys, **sweep.config_of(run)}

    def _replays_alike(
        self,
        stored: Sweep,
        sweep: Sweep,
        specs: Mapping[str, RunSpec],
        progress: Mapping[Batch, BatchProgress],
    ) -> bool:
        """After an upgrade, one batch of each program is begun again."""
        ways = [way for entry in stored.origins.values() for way in entry["origin"][TRAINING]]
        if any(libraries() in way for way in ways):
            return True
        tried = set()
        for batch, saved in progress.items():
            run = specs[batch.run_ids[0]]
            program = self._program(sweep, run)
            if saved.first_steps is None or program is None or program in tried:
                continue
            tried.add(program)
            if run.id not in self._replays:
                config, steps = self._config(sweep, run), sweep.steps_of(run)
                self._replays[run.id] = moves_alike(
                    program.trainer, run.seed, config, steps, saved.first_steps
                )
        return all(self._replays.values())


def is_another_model(changed: list[str]) -> bool:
    """Whether the stored weights would now be read by another model, or on other data.

    An edit to the model changes both training and the metrics; one to the optimiser, only training.
    """
    if any(subject.startswith(DATA) for subject in changed):
        return True
    return TRAINING in changed and any(subject.startswith(METRIC) for subject in changed)


def _refusal(changed: list[str], place: Path) -> str:
    advice = "Undo the edit, or use another --out."
    if all(subject.startswith(METRIC) for subject in changed):
        advice = "Give a changed metric a new name, and it gets a column of its own."
    else:
        changed = [subject for subject in changed if not subject.startswith(METRIC)]
    return (
        f"Since the runs in {place} began, {changed[0]} has changed. {advice} If the change "
        "cannot affect those runs, pass --allow-changed-source."
    )
