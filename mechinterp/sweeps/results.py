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
from .sweep import KEEP_CHECKPOINTS, RunSpec

if TYPE_CHECKING:
    from ..training.task import State
    from .programs import Program, Programs

_BYTES_KEPT = 500_000_000  # of snapshots, so that a measure can walk through all of a run's


class Results:
    def __init__(
        self, folder: Folder, file: StudyFile | None = None, programs: Programs | None = None
    ) -> None:
        self.folder, self._file, self._programs = folder, file, programs
        # Batches first: a manifest is written after the sweep.json that names its runs.
        self.batches = folder.batches()
        self.sweep = folder.read_sweep()
        if file and file.name != self.sweep.study:
            raise UsageError(f"{folder.shown} holds runs of {self.sweep.study}, not {file.name}.")
        self.specs = {run.id: run for run in self.sweep.runs}
        self.progress = {batch.name: batch.read_progress() for batch in self.batches}
        self.places = places(self.batches, self.progress)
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
        from .programs import Programs

        if self._programs is None:
            self._programs = Programs(self.file.study)
            if self.file.source != self.sweep.source:
                warnings.warn(
                    f"{self.file.name}, or a file that it imports, has changed since these runs "
                    "were trained. Their model and data come from the source as it is now.",
                    stacklevel=2,
                )
        return self._programs.find({**self.file.study.added_keys, **self.sweep.config_of(run)})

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
        for batch in self.batches:
            final = self.sweep.steps_of(self.specs[batch.run_ids[0]])
            steps = measure.steps_among(self.progress[batch.name].snapshots, final)
            stored = self.stored(measure.name, measure.stored_version, [batch])
            found |= {key: outputs for key, outputs in stored.items() if key[1] in steps}
        return found

    def stored(self, name: str, version: str, batches: Sequence[Batch]) -> Records:
        """One measure's values, for the runs that count in these batches."""
        return {
            key: outputs
            for batch in batches
            for key, outputs in read_records(batch, name, version).items()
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
            leaves = checkpoints.load(batch, step)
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
