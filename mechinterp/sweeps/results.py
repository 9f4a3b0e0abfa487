"""An open sweep folder: the one reader behind every `Runs` and `Run`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from ..errors import UsageError
from . import tables
from .batch import Batch, BatchProgress, places
from .catalog import built_in_studies
from .folder import Folder
from .loading import StudyFile, load_study
from .measure import Measure
from .measure_files import Records, read_records
from .origins.of_measures import batch_origin, current_version
from .origins.origin import Origin
from .sweep import KEEP_CHECKPOINTS, RunSpec

if TYPE_CHECKING:
    from ..training.task import State
    from .origins.of_training import TrainingCheck
    from .programs import Program, Programs

_BYTES_KEPT = 500_000_000  # of snapshots, so that a measure can walk through all of a run's


class Results:
    def __init__(
        self, folder: Folder, file: StudyFile | None = None, programs: Programs | None = None
    ) -> None:
        self.folder, self._file, self._given_programs = folder, file, programs
        # Batches first: a manifest is written after the sweep.json that names its runs.
        self.batches = folder.batches()
        self.sweep = folder.read_sweep()
        if file and file.name != self.sweep.study:
            raise UsageError(f"{folder.shown} holds runs of {self.sweep.study}, not {file.name}.")
        self.specs = {run.id: run for run in self.sweep.runs}
        self.progress = {batch.name: batch.read_progress() for batch in self.batches}
        self.places = places(self.batches, self.progress)
        self._task_changes: dict[Program | None, list[str]] = {}
        self._logged: tuple[Batch, dict[str, pd.DataFrame]] | None = None
        self._states: dict[tuple[str, int], tuple[State, int]] = {}

    @property
    def has_study(self) -> bool:
        return self._file is not None or self.sweep.study in built_in_studies()

    @property
    def file(self) -> StudyFile:
        """A folder never chooses code to run, unless it is one of the built-in studies."""
        if not self.has_study:
            raise UsageError(
                f"This needs the study's own code. Give the path of {self.sweep.study}: "
                "--study=PATH, or in Python load(folder, study=PATH)."
            )
        self._file = self._file or load_study(self.sweep.study)
        return self._file

    def program(self, run: RunSpec) -> Program | None:
        return self._programs.find({**self.file.study.added_keys, **self.sweep.config_of(run)})

    def check_task(self, run: RunSpec, *, is_stored: bool) -> None:
        """Warn if it is not the task that trained the run. Nothing from another model is stored."""
        from .origins.of_training import is_another_model

        if self._given_programs:  # by a plan, which has checked them
            return
        if (program := self.program(run)) not in self._task_changes:
            self._task_changes[program] = self._training_check.changes_in(self.sweep, run)
        if not (changed := self._task_changes[program]):
            return
        if is_stored and is_another_model(changed):
            raise UsageError(
                f"The model or the data of {self.sweep.study} has changed since the runs in "
                f"{self.folder.shown} were trained, so a measure would be wrong. Undo the edit. "
                "If it cannot affect those runs, `run` them once with --allow-changed-source."
            )
        warnings.warn(
            f"In {self.sweep.study}, {changed[0]} has changed since these runs were trained. "
            "Their model and data come from the source as it is now.",
            stacklevel=1,
        )

    @cached_property
    def _programs(self) -> Programs:
        from .programs import Programs

        return self._given_programs or Programs(self.file.study)

    @cached_property
    def _training_check(self) -> TrainingCheck:
        from .origins.of_training import TrainingCheck

        return TrainingCheck(self.file, self._programs)

    def origin_of(self, batch: Batch) -> Origin:
        steps = self.sweep.steps_of(self.specs[batch.run_ids[0]])
        return batch_origin(self.progress[batch.name], steps)

    def progress_by_batch(self) -> dict[Batch, BatchProgress]:
        """Of the batches in which some run counts."""
        return {batch: self.progress[batch.name] for batch, _ in self.places.values()}

    def progress_of(self, run: RunSpec) -> BatchProgress:
        place = self.places.get(run.id)
        return self.progress[place[0].name] if place else BatchProgress()

    def batch_status(self, batch: Batch) -> str:
        steps = self.sweep.steps_of(self.specs[batch.run_ids[0]])
        return batch.status(self.progress[batch.name], steps)

    def require_checkpoints(self) -> None:
        if self.sweep.exported:
            raise UsageError(f"{self.folder.shown} is an export, which has no checkpoints.")

    def require_not_built_in(self, measure: Measure) -> None:
        """A new measure must not replace the values of one of the study's own."""
        for own in self.file.study.named_measures if self.has_study else ():
            if own.name == measure.name and own.stored_version != measure.stored_version:
                raise UsageError(f"The study has a measure called {own.name}. Choose another name.")

    def records_of(self, measure: Measure) -> Records:
        """The stored values of one measure, at the steps that it asks for."""
        found: Records = {}
        version = current_version(self.folder, measure)
        for batch in self.batches:
            final = self.sweep.steps_of(self.specs[batch.run_ids[0]])
            steps = measure.steps_among(self.progress[batch.name].snapshots, final)
            stored = self.stored(measure.name, version, [batch])
            found |= {key: outputs for key, outputs in stored.items() if key[1] in steps}
        return found

    def stored(self, name: str, version: str, batches: Sequence[Batch]) -> Records:
        """One measure's values, for the runs that count in these batches."""
        return {
            key: outputs
            for batch in batches
            for key, outputs in read_records(batch, name, version, self.origin_of(batch))[0].items()
            if self.places[key[0]][0] is batch
        }

    def logged(self, run_id: str) -> pd.DataFrame:
        """One run's curves. Its batch's are kept, since a measure asks for each run in turn."""
        batch = self.places[run_id][0]
        if self._logged is None or self._logged[0] is not batch:
            by_run = tables.logged(self, batch).groupby("run_id")
            self._logged = batch, {str(name): rows for name, rows in by_run}
        rows = self._logged[1].get(run_id, pd.DataFrame({"run_id": [], "step": []}))
        return rows.drop(columns="run_id").reset_index(drop=True)

    def state(self, batch: Batch, step: int) -> State:
        """A batch's snapshot, with a leading run axis."""
        from . import checkpoints

        self.require_checkpoints()
        if (batch.name, step) not in self._states:
            if str(step) not in self.progress[batch.name].sizes:
                raise UsageError(
                    f"These runs' weights were removed, as {KEEP_CHECKPOINTS} = 0 asks. To measure "
                    "something new, train them again in another folder."
                )
            program = self.program(self.specs[batch.run_ids[0]]) if self.has_study else None
            shapes = program.shapes._replace(optimizer=None) if program else None
            while len(self._states) > 1 and sum(n for _, n in self._states.values()) > _BYTES_KEPT:
                del self._states[next(iter(self._states))]
            leaves = checkpoints.load(batch, step, self.progress[batch.name])
            for array in leaves.values():
                array.setflags(write=False)  # runs hand out views of these
            size = sum(array.nbytes for array in leaves.values())
            self._states[batch.name, step] = checkpoints.as_state(leaves, shapes), size
        return self._states[batch.name, step][0]

    def refresh(self, batch: Batch) -> None:
        self.progress[batch.name] = batch.read_progress()
        self.forget_tables()

    def forget_states(self) -> None:
        self._states.clear()

    def forget_tables(self) -> None:
        self._logged = None
        for name in ("records", "curves", "table"):
            vars(self).pop(name, None)

    @cached_property
    def records(self) -> Records:
        """Every current value of every measure."""
        merged: Records = {}
        for name, version in sorted(self.folder.measure_versions().items()):
            for (run, step), outputs in self.stored(name, version, self.batches).items():
                if step < self.progress_of(self.specs[run]).diverged.get(run, step + 1):
                    merged.setdefault((run, step), {}).update(outputs)
        return merged

    @cached_property
    def curves(self) -> pd.DataFrame:
        return tables.curves(self)

    @cached_property
    def table(self) -> pd.DataFrame:
        return tables.runs_table(self)
