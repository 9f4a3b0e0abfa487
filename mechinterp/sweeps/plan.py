"""Decide what a command will do to a folder, writing nothing until all of it is found sound."""

import dataclasses
import itertools
import operator
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..training.packing import Budget
from ..training.timetable import Timetable
from .batch import Batch, BatchProgress, places
from .branching import require_same_shapes
from .damage import needs_repair, repair_folder
from .extend import default_folder, extended
from .folder import Folder
from .loading import StudyFile
from .origins.of_measures import record_unchanged
from .origins.of_training import TrainingCheck
from .programs import Program, Programs, timetable
from .provenance import provenance
from .request import Request
from .resolve import resolve
from .shards import Shard, deal
from .sweep import KEEP_CHECKPOINTS, STEPS, Config, RunSpec, Sweep
from .unused_keys import unused_key_notes

_UNTRAINED_RUNS_PER_BATCH = 256
_STEPS_WORTH_A_PROGRAM = 20_000
_POINT = operator.attrgetter("point")

_Kind = tuple[Program | None, Timetable | None]


@dataclass(frozen=True)
class Job:
    """A batch with what it takes to train it."""

    batch: Batch
    runs: list[RunSpec]
    program: Program | None
    steps: int


class Plan:
    """A checked request: `wanted` was asked for, and `sweep` is the folder with it added.

    `share` is this process's part of `wanted`. With no budget it has none: the plan only records
    the sweep, for other machines to pack and train.
    """

    sweep: Sweep
    jobs: list[Job]
    _stored: Sweep | None
    _new_batches: list[Batch]

    def __init__(
        self,
        file: StudyFile,
        request: Request,
        out: str | Path | None,
        budget: Budget | None,
        allow_changed_source: bool = False,
        shard: Shard | None = None,
    ) -> None:
        self.file, self.request, self.shard = file, request, shard
        self.programs = Programs(file.study)
        self.budget, self._allow_changed_source = budget or Budget(), allow_changed_source
        self.wanted, self.notes = resolve(file, request, self.programs)
        self.notes += unused_key_notes(file, self.wanted, self.programs)
        self.training_check = TrainingCheck(file, self.programs)
        self.share = self.wanted.runs if budget else []
        if shard:
            self.share = self.shares(shard.count)[shard.number]
        if out == "":
            raise UsageError("--out is empty. Name a folder, or leave it out.")
        self.folder = Folder(out or default_folder(self.wanted, dict(file.study.added_keys)))
        self.folder.require_free_or_ours()
        self.folder.require_writable()
        self._compare_with_folder()

    def commit(self) -> None:
        """Record the sweep and its packing."""
        self.folder.path.mkdir(parents=True, exist_ok=True)
        with self.folder.lock():
            self._compare_with_folder()  # another process may have come first
            if self._stored:
                repair_folder(self.folder)
                record_unchanged(self.folder, self._stored, self.file)
            if self.sweep != self._stored:
                origin = provenance(self.request.command(self.file.name)) | {"notes": self.notes}
                if self._stored is None:
                    self.sweep = dataclasses.replace(self.sweep, provenance=origin)
                else:
                    extensions = [*self.sweep.extensions, origin]
                    self.sweep = dataclasses.replace(self.sweep, extensions=extensions)
                self.folder.write_sweep(self.sweep)
            self.folder.set_study_measures([each.name for each in self.file.study.named_measures])
            if self._new_batches:
                self.folder.add_batches(self._new_batches)

    def shares(self, count: int) -> list[list[RunSpec]]:
        """The wanted runs, dealt to `count` shards."""
        groups = []
        for (program, _), runs in self._groups(self.wanted, self.wanted.runs).items():
            if program:
                groups.append((program.weight * self.wanted.steps_of(runs[0]), runs))
            else:  # what a point costs is unknown, so each is shared out
                by_point = itertools.groupby(sorted(runs, key=_POINT), _POINT)
                groups += [(1, list(same)) for _, same in by_point]
        return deal(groups, count)

    def _compare_with_folder(self) -> None:
        # Batches first: a manifest is written after the sweep.json that names its runs.
        batches = self.folder.batches()
        self._stored = self.folder.read_sweep() if self.folder.exists() else None
        self.sweep = self.wanted
        progress = {batch.name: batch.read_progress() for batch in batches}
        if self._stored:
            if self._stored.exported:
                raise UsageError(f"{self.folder.shown} is an export, which has no checkpoints.")
            added_keys, place = dict(self.file.study.added_keys), self.folder.shown
            fewest = [each.step + (each.finished_at != each.step) for each in progress.values()]
            self.sweep = extended(
                self._stored, self.wanted, added_keys, place, fewest_steps=max(fewest, default=0)
            )
            origins = self.training_check.updated(
                self._stored,
                self.sweep,
                {batch: progress[batch.name] for batch in batches},
                place,
                allow_changed_source=self._allow_changed_source,
            )
        else:
            origins = self.training_check.origins(self.sweep)
        self.sweep = dataclasses.replace(self.sweep, origins=origins)
        specs = {run.id: run for run in self.sweep.runs}
        placed = places(batches, progress)
        share, wanted = ({run.id for run in runs} for runs in (self.share, self.wanted.runs))
        unpacked = share - placed.keys()
        self._new_batches = self._pack([run for run in self.sweep.runs if run.id in unpacked])

        self.jobs = []
        for batch in batches + self._new_batches:
            saved = progress.get(batch.name) or batch.read_progress()
            own = {name for name in batch.run_ids if placed.get(name, [batch])[0] is batch}
            # A batch that has begun is finished even if unasked for, so a folder ends at one step.
            is_left_over = saved.step > 0 and bool(own) and own.isdisjoint(wanted)
            is_ours = not self.shard or self.shard.draws(batch.name)
            if not own.isdisjoint(share) or (is_left_over and is_ours):
                runs = [specs[name] for name in batch.run_ids]
                config, steps = self.sweep.config_of(runs[0]), self.sweep.steps_of(runs[0])
                if needs_work(batch, saved, config):
                    self.jobs.append(Job(batch, runs, self.programs.find(config), steps))

    def _groups(self, sweep: Sweep, runs: list[RunSpec]) -> dict[_Kind, list[RunSpec]]:
        """The runs that could share a batch."""
        groups: dict[_Kind, list[RunSpec]] = defaultdict(list)
        kinds: dict[int, _Kind] = {}
        # Seed by seed, so that a sweep stopped half way has whole seeds across its points.
        for run in sorted(runs, key=lambda run: run.seed):
            if run.point not in kinds:
                config = sweep.config_of(run)
                program = self.programs.find(config)
                kinds[run.point] = (program, timetable(config) if program else None)
                if self.request.init_from is not None:
                    if program is None:
                        raise UsageError(f"{self.file.name} trains nothing, so it cannot branch.")
                    require_same_shapes(self.request.init_from, config, program.shapes)
            groups[kinds[run.point]].append(run)
        return groups

    def _pack(self, runs: list[RunSpec]) -> list[Batch]:
        batches = []
        for (program, _), group in self._groups(self.sweep, runs).items():
            width = self.budget.runs_per_batch or _UNTRAINED_RUNS_PER_BATCH
            for members in self._by_shortcut(program, group) if program else [group]:
                width = self.budget.width(program.cost, len(members)) if program else width
                for first in range(0, len(members), width):
                    names = [run.id for run in members[first : first + width]]
                    batches.append(self.folder.batch(names, width))
        return batches

    def _by_shortcut(self, program: Program, runs: list[RunSpec]) -> list[list[RunSpec]]:
        """Runs that can take a shortcut go apart, if they are enough to repay its compilation."""
        parts = defaultdict(list)
        for run in runs:
            parts[program.task.shortcuts_at(self.sweep.config_of(run))].append(run)
        steps = min(map(len, parts.values())) * self.sweep.steps_of(runs[0])
        return list(parts.values()) if steps >= _STEPS_WORTH_A_PROGRAM else [runs]


def needs_work(batch: Batch, progress: BatchProgress, config: Config) -> bool:
    """Whether it is unfinished, has lost a file, or keeps more checkpoints than it should."""
    if progress.finished_at != config.get(STEPS, 0) or progress.error:
        return True
    if needs_repair(batch, progress):
        return True
    if not batch.has_checkpoints:
        return False
    kept = config.get(KEEP_CHECKPOINTS, 0)
    has_surplus = len(progress.checkpoints) > kept or (kept == 0 and bool(progress.sizes))
    return has_surplus or bool(batch.damaged_steps(progress))
