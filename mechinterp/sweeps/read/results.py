"""An open sweep folder: the one reader behind every `Runs` and `Run`."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...errors import UsageError, unknown_name
from ..origins.origin import changes
from ..spec.catalog import built_in_studies
from ..spec.loading import StudyFile, load_study
from ..spec.measure import Measure
from ..spec.study import Study
from ..spec.sweep import IN_MEMORY, KEEP_CHECKPOINTS, RunSpec
from ..store.contents import Contents
from ..store.damage import damaged_files
from ..store.folder import Folder
from ..store.group import RunGroup
from ..store.measure_files import Records, current_records
from ..store.measure_versions import current_version, outdated_measures
from . import tables

if TYPE_CHECKING:
    import pandas as pd

    from ...training.task import State, Task
    from ..spec.compile_groups import CompileGroup, CompileGroups
    from ..spec.training_check import TrainingCheck

_BYTES_KEPT = 500_000_000  # of snapshots, so that a measure can walk through all of a run's


class Results(Contents):
    """A folder's contents, with its study's code and caches of what has been read."""

    edition = 0
    """It goes up whenever the tables may have changed."""

    def __init__(
        self, folder: Folder, file: StudyFile | None = None, checked: CompileGroups | None = None
    ) -> None:
        """`checked` are compile groups that a plan has found to be those that trained the runs."""
        super().__init__(folder)
        if file and file.name != self.sweep.study:
            raise UsageError(f"{folder.shown} holds runs of {self.sweep.study}, not {file.name}.")
        self._file, self._checked = file, checked
        self.makes_outputs = False
        """Whether what is computed from any of its runs will be stored."""
        self._logged: tuple[RunGroup, dict[str, pd.DataFrame]] | None = None
        self.measure_programs: dict[Hashable, Any] = {}
        self._states: dict[tuple[RunGroup, int], State] = {}

    @classmethod
    def of_task(cls, folder: Folder, task: Task) -> Results:
        """For runs that were saved from memory, and so have no study."""
        from ..spec.compile_groups import OneCompileGroup
        from ..spec.training_check import is_another_model

        if (sweep := folder.read_sweep()).study != IN_MEMORY:
            raise UsageError(f"{folder.shown} holds runs of {sweep.study}: give study=, not task=.")
        compiled = OneCompileGroup(task, sweep.config)
        stored = sweep.origins[IN_MEMORY]["origin"]
        if is_another_model(changes(stored, compiled.only.fingerprint.origin)):
            raise UsageError(f"The runs in {folder.shown} had another model or other data.")
        return cls(
            folder, StudyFile(IN_MEMORY, Study(lambda _: task), lambda _: {}, None), compiled
        )

    def __str__(self) -> str:
        return f"{self.sweep.study} in {self.folder.shown}"

    @property
    def has_study(self) -> bool:
        return self._file is not None or self.sweep.study in built_in_studies()

    @property
    def trains_nothing(self) -> bool:
        return self.has_study and self.file.study.task is None

    @property
    def file(self) -> StudyFile:
        """A folder never chooses code to run, unless it is one of the built-in studies."""
        if not self.has_study and self.sweep.study == IN_MEMORY:
            return StudyFile(IN_MEMORY, Study(), lambda _: {}, None)  # no figures and no claims
        if not self.has_study:
            raise UsageError(
                f"This needs the study's own code. Give the path of {self.sweep.study}: "
                "--study=PATH, or in Python load(folder, study=PATH)."
            )
        self._file = self._file or load_study(self.sweep.study)
        return self._file

    def compile_group(self, run: RunSpec) -> CompileGroup | None:
        return self._compile_groups.of_run(self.sweep, run)

    def reached(self, run: RunSpec, step: int | None) -> int:
        """This step or the last, unless the run stopped before it."""
        step = self.sweep.steps_of(run) if step is None else step
        return self.progress_of(run.id).reached(run.id, step) if run.id in self.rows else step

    def check_task(self, run: RunSpec, *, is_stored: bool) -> None:
        """Warn if it is not the task that trained the run. Nothing from another model is stored."""
        from ..spec.training_check import is_another_model

        if self._checked or not (changed := self._training_check.changes_in(self.sweep, run)):
            return
        if (is_stored or self.makes_outputs) and is_another_model(changed):
            raise UsageError(
                f"The model or the data of {self.sweep.study} has changed since the runs in "
                f"{self.folder.shown} were trained, so this would be wrong. Undo the edit. "
                "If it cannot affect those runs, `run` them once with --allow-changed-source."
            )
        warnings.warn(
            f"In {self.sweep.study}, {changed[0]} has changed since these runs were trained. "
            "Their model and data come from the source as it is now.",
            stacklevel=1,
        )

    @cached_property
    def _compile_groups(self) -> CompileGroups:
        from ..spec.compile_groups import CompileGroups

        if not self.has_study and self.sweep.study == IN_MEMORY:
            raise UsageError("This needs the task that trained them: load(folder, task=TASK).")
        return self._checked or CompileGroups(self.file.study)

    @cached_property
    def _training_check(self) -> TrainingCheck:
        from ..spec.training_check import TrainingCheck

        return TrainingCheck(self.file, self._compile_groups)

    def require_checkpoints(self) -> None:
        if self.sweep.exported:
            raise UsageError(f"{self.folder.shown} is an export, which has no checkpoints.")

    def require_not_built_in(self, measure: Measure) -> None:
        """A new measure must not replace the values of one of the study's own."""
        for own in self.file.study.named_measures if self.has_study else ():
            if own.name == measure.name and own.stored_version != measure.stored_version:
                raise UsageError(f"The study has a measure called {own.name}. Choose another name.")

    def warn_of_damage(self) -> None:
        for line in damaged_files(self.folder, self.counted):
            warnings.warn(f"In {self.folder.shown}, {line}", stacklevel=3)

    def warn_of_outdated_measures(self) -> None:
        for name in outdated_measures(self, self.file):
            advice = "`mechinterp analyze` computes it again."
            warnings.warn(f"The measure {name} has changed. {advice}", stacklevel=1)

    def records_of(self, measure: Measure) -> Records:
        """The stored values of one measure, at the steps that it asks for."""
        wanted = set()
        for group, progress in self.progress.items():
            steps = measure.steps_among(progress.snapshots, self.steps_of(group))
            wanted |= {(name, progress.reached(name, at)) for at in steps for name in group.run_ids}
        return {key: each for key, each in self.current_records(measure).items() if key in wanted}

    def current_records(self, measure: Measure) -> Records:
        return current_records(self, measure.name, current_version(self.folder.measures(), measure))

    @property
    def outputs(self) -> list[str]:
        return sorted(set[str]().union(*self.records.values()))

    def measured(self, name: str) -> pd.DataFrame:
        """The same frame each time, which the caller must leave as it is."""
        if name not in self._tidied:
            found = {key: {name: each[name]} for key, each in self.records.items() if name in each}
            if self.records and not found:
                raise unknown_name("measured output", name, self.outputs)
            self._tidied[name] = tables.tidy(found, [name])
        return self._tidied[name]

    @cached_property
    def _tidied(self) -> dict[str, pd.DataFrame]:
        return {}

    def logged(self, run_id: str) -> pd.DataFrame:
        """One run's curves. Its group's are kept, since a measure asks for each run in turn."""
        import pandas as pd

        if run_id not in self.rows:
            return pd.DataFrame({"step": []})
        group = self.rows[run_id][0]
        if self._logged is None or self._logged[0] is not group:
            by_run = tables.logged(self, group).groupby("run_id")
            self._logged = group, {str(name): rows for name, rows in by_run}
        rows = self._logged[1].get(run_id, pd.DataFrame({"run_id": [], "step": []}))
        return rows.drop(columns="run_id").reset_index(drop=True)

    def state(self, group: RunGroup, step: int) -> State:
        """A group's snapshot, with a leading run axis."""
        from ..store import checkpoints

        self.require_checkpoints()
        if (group, step) not in self._states:
            if str(step) not in self.progress[group].sizes:
                raise UsageError(
                    f"These runs' weights were removed, as {KEEP_CHECKPOINTS} = 0 asks. To measure "
                    "something new, train them again in another folder."
                )
            compiled = self.compile_group(self.first_run(group)) if self.has_study else None
            shapes = compiled.shapes._replace(optimizer=None) if compiled else None
            while len(self._states) > 1 and self._bytes_of_states() > _BYTES_KEPT:
                del self._states[next(iter(self._states))]
            self._states[group, step] = checkpoints.load(group, step, self.progress[group], shapes)
        return self._states[group, step]

    def _bytes_of_states(self) -> int:
        import jax

        return sum(leaf.nbytes for leaf in jax.tree.leaves(list(self._states.values())))

    def refresh(self, group: RunGroup) -> None:
        self.progress[group] = group.read_progress()
        self.forget_tables()

    def forget_states(self) -> None:
        self._states.clear()

    def forget_tables(self) -> None:
        self._logged, self.edition = None, self.edition + 1
        for name in ("records", "curves", "table", "_tidied"):
            vars(self).pop(name, None)

    @cached_property
    def records(self) -> Records:
        return tables.measured(self)

    @cached_property
    def curves(self) -> pd.DataFrame:
        return tables.curves(self, self.records)

    @cached_property
    def table(self) -> pd.DataFrame:
        return tables.runs_table(self, self.curves)
