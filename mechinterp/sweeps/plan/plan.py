"""Decide what a command will do to a folder, writing nothing until all of it is found sound."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import UsageError
from ...training.devices.memory import MemoryLimit
from ...training.outcomes import require_own_columns
from ..bucket.opening import open_folder
from ..origins.origin import METRIC
from ..spec.compile_groups import CompileGroup, CompileGroups
from ..spec.extend import conflicts, folder_names, joined
from ..spec.loading import StudyFile
from ..spec.sweep import KEEP_CHECKPOINTS, STEPS, Config, RunSpec, Sweep
from ..spec.training_check import TrainingCheck
from ..store.contents import Contents, rows_of
from ..store.curves import read_curves
from ..store.damage import needs_repair, repair_folder
from ..store.folder import Folder
from ..store.group import GroupProgress, RunGroup
from ..store.measure_versions import record_unchanged, require_renewable
from .branching import require_same_shapes
from .packing import pack, runs_by_shard
from .request import Request, provenance
from .resolve import resolve
from .shards import Shard, in_whole_groups
from .unused_keys import unused_key_notes

_STEP_OVERHEAD = 10**7  # in FLOP, or about 0.1 ms: a tiny network's steps are not free


@dataclass(frozen=True)
class Job:
    """A group of runs with what it takes to train it."""

    group: RunGroup
    runs: list[RunSpec]
    compile_group: CompileGroup | None
    steps: int

    def work(self, steps: int) -> int:
        """Roughly in proportion to the time that so many steps take, for the time left."""
        if not self.compile_group:
            return len(self.runs) * steps
        return (_STEP_OVERHEAD + len(self.runs) * self.compile_group.weight) * steps


class Plan:
    """A checked request: `wanted` was asked for, and `sweep` is the folder with it added.

    `own_runs` are this process's part of `wanted`. With no memory limit it has none: the plan only
    records the sweep, for other machines to pack and train.
    """

    sweep: Sweep
    jobs: list[Job]
    _new_groups: list[RunGroup]

    def __init__(
        self,
        file: StudyFile,
        request: Request,
        out: str | Path | None,
        limit: MemoryLimit | None,
        allow_changed_source: bool = False,
        shard: Shard | None = None,
    ) -> None:
        self.file, self.request, self.shard = file, request, shard
        self.limit, self._allow_changed_source = limit or MemoryLimit(), allow_changed_source
        self.compile_groups = CompileGroups(file.study)
        self._training_check = TrainingCheck(file, self.compile_groups)
        self.wanted, self.notes = resolve(file, request, self.compile_groups)
        self.notes += unused_key_notes(file, self.wanted, self.compile_groups)
        if request.init_from is not None:
            require_same_shapes(request.init_from, self.wanted, self.compile_groups)
        self.own_runs = self.wanted.runs if limit else []
        if shard:
            by_shard = self.runs_by_shard(shard.count)
            self.own_runs = by_shard[shard.number]
        if out == "":
            raise UsageError("--out is empty. Name a folder, or leave it out.")
        self.folder = open_folder(out) if out else self._default_folder()
        self.folder.require_free_or_ours()
        self.folder.require_writable()
        self.folder.require_locks()
        if shard and not self.folder.shares_locks and self.folder.exists():
            contents = Contents(self.folder)
            outdated = self._outdated(contents.progress)  # each shard packs its own part of those
            groups = {k: group.name for k, (group, _) in contents.rows.items() if k not in outdated}
            self.own_runs = in_whole_groups(by_shard, groups)[shard.number]
        self._compare_with_folder()
        parts = [part for each in self.sweep.origins.values() for part in each["origin"]]
        metrics = {part.removeprefix(METRIC) for part in parts if part.startswith(METRIC)}
        require_own_columns(self.sweep.swept, metrics)

    def commit(self) -> None:
        """Record the sweep and its packing."""
        self.folder.path.mkdir(parents=True, exist_ok=True)
        with self.folder.lock():
            contents = self._compare_with_folder()  # another process may have come first
            if contents:
                repair_folder(self.folder)
                record_unchanged(contents, self.file, self._allow_changed_source)
            if not contents or self.sweep != contents.sweep:
                entry = provenance(self.request.command(self.file.name)) | {"notes": self.notes}
                if contents:
                    self.sweep = replace(self.sweep, extensions=[*self.sweep.extensions, entry])
                else:
                    self.sweep = replace(self.sweep, provenance=entry)
                self.folder.write_sweep(self.sweep)
            self.folder.set_study_measures([each.name for each in self.file.study.named_measures])
            if self._new_groups:
                self.folder.add_groups(self._new_groups)

    def runs_by_shard(self, count: int) -> list[list[RunSpec]]:
        return runs_by_shard(self.wanted, self.compile_groups, count)

    def _default_folder(self) -> Folder:
        """One under runs/ that the same command finds again."""
        added_keys = dict(self.file.study.added_keys)
        extendable, exact = (Folder(f"runs/{n}") for n in folder_names(self.wanted, added_keys))
        if exact.path.exists():
            return exact
        if extendable.exists() and conflicts(
            extendable.read_sweep().with_keys(added_keys), self.wanted
        ):
            return exact
        return extendable

    def _compare_with_folder(self) -> Contents | None:
        """Work out the sweep, its new groups and the jobs. Return what the folder holds."""
        contents = Contents(self.folder) if self.folder.exists() else None
        self.sweep = self._extension_of(contents) if contents else self._as_new(self.wanted)
        progress = contents.progress if contents else {}
        self._new_groups = self._pack(progress)
        new = {each: each.read_progress() for each in self._new_groups}
        self.jobs = self._jobs({each: x for each, x in progress.items() if each not in new} | new)
        return contents

    def _pack(self, progress: Mapping[RunGroup, GroupProgress]) -> list[RunGroup]:
        """The runs in no group, or in one that was made for other devices and has not begun."""
        if not self.own_runs:
            return []
        rows, outdated = rows_of(progress), self._outdated(progress)
        unpacked = {run.id for run in self.own_runs} - (rows.keys() - outdated)
        runs = [run for run in self.sweep.runs if run.id in unpacked]
        packing = max((rows[name][0].packing + 1 for name in unpacked & outdated), default=0)
        return [
            self.folder.group([run.id for run in members], size, self._devices, packing)
            for members, size in pack(self.sweep, runs, self.compile_groups, self.limit)
        ]

    def _outdated(self, progress: Mapping[RunGroup, GroupProgress]) -> set[str]:
        return {
            name
            for name, (group, _) in rows_of(progress).items()
            if group.packed_for not in (None, self._devices) and not progress[group].has_begun
        }

    @property
    def _devices(self) -> str | None:
        return self.limit.backend.name if self.file.study.task else None

    def _as_new(self, sweep: Sweep) -> Sweep:
        return replace(sweep, origins=self._training_check.origins(sweep))

    def _extension_of(self, contents: Contents) -> Sweep:
        stored, path = contents.sweep, self.folder.shown
        if stored.exported:
            raise UsageError(f"{path} is an export, which has no checkpoints.")
        fewest = max((each.fewest_steps for each in contents.progress.values()), default=0)
        updated = stored.with_keys(self.file.study.added_keys)
        if lines := conflicts(updated, self.wanted, fewest):
            raise UsageError(
                f"{path} holds a different sweep:\n"
                + "".join(f"  {line}\n" for line in lines)
                + "More seeds, axis values or steps extend a folder. Otherwise use another --out."
            )
        sweep = joined(updated, self.wanted)
        if not any(each.has_begun for each in contents.progress.values()):
            return self._as_new(sweep)  # nothing to differ from, as when the first step failed

        def logged() -> set[str]:
            return {name for each in contents.progress.items() for name in read_curves(*each)}

        first_steps = {
            group.run_ids[0]: saved.first_steps
            for group, saved in contents.progress.items()
            if saved.first_steps
        }
        allow = self._allow_changed_source
        origins = self._training_check.updated(
            stored, sweep, first_steps, logged, path, allow_changed_source=allow
        )
        if not allow:
            require_renewable(contents, self.file)
        return replace(sweep, origins=origins)

    def _jobs(self, progress: Mapping[RunGroup, GroupProgress]) -> list[Job]:
        specs, rows = {run.id: run for run in self.sweep.runs}, rows_of(progress)
        own, wanted = {run.id for run in self.own_runs}, {run.id for run in self.wanted.runs}
        jobs = []
        for group, saved in progress.items():
            counted = {name for name in group.run_ids if rows[name][0] == group}
            # A group that has begun is finished even if unasked for, so a folder ends at one step.
            is_left_over = saved.step > 0 and bool(counted) and counted.isdisjoint(wanted)
            is_ours = not self.shard or self.shard.owns(group.name)
            if not counted.isdisjoint(own) or (is_left_over and is_ours):
                runs = [specs[name] for name in group.run_ids]
                config, steps = self.sweep.config_of(runs[0]), self.sweep.steps_of(runs[0])
                if needs_work(group, saved, config):
                    jobs.append(Job(group, runs, self.compile_groups.find(config), steps))
        return jobs


def needs_work(group: RunGroup, progress: GroupProgress, config: Config) -> bool:
    """Whether it is unfinished, has lost a file, or keeps more checkpoints than it should."""
    is_unfinished = progress.finished_at != config.get(STEPS, 0) or progress.error
    if is_unfinished or needs_repair(group, progress):
        return True
    if not group.has_checkpoints:
        return False
    kept = config.get(KEEP_CHECKPOINTS, 0)
    has_surplus = len(progress.checkpoints) > kept or (kept == 0 and bool(progress.sizes))
    return has_surplus or bool(group.damaged_steps(progress))
