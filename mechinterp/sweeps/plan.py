"""Decide what a command will do to a folder, writing nothing until all of it is found sound."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..machine import format_bytes
from ..training.packing import Budget
from .batch import Batch
from .branching import require_same_shapes
from .extend import default_folder, extended
from .folder import Folder
from .loading import StudyFile
from .programs import Program, Programs, timetable
from .provenance import provenance
from .request import Request
from .resolve import resolve
from .sweep import RunSpec, Sweep

_UNTRAINED_RUNS_PER_BATCH = 256


@dataclass(frozen=True)
class Job:
    """A batch with what it takes to train it."""

    batch: Batch
    runs: list[RunSpec]
    program: Program | None
    steps: int


class Plan:
    """A checked request: `wanted` was asked for, and `sweep` is the folder with it added."""

    sweep: Sweep
    jobs: list[Job]
    _stored: Sweep | None
    _new_batches: list[Batch]

    def __init__(
        self,
        file: StudyFile,
        request: Request,
        out: str | Path | None,
        budget: Budget,
        allow_changed_source: bool = False,
    ) -> None:
        self.file, self.request = file, request
        self.programs = Programs(file.study)
        self._budget, self._allow_changed_source = budget, allow_changed_source
        self.wanted, self._notes = resolve(file, request, self.programs)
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
            if self.sweep != self._stored:
                origin = provenance(self.request.command(self.file.name))
                if self._stored is None:
                    self.sweep = dataclasses.replace(self.sweep, provenance=origin)
                else:
                    extensions = [*self.sweep.extensions, origin]
                    self.sweep = dataclasses.replace(self.sweep, extensions=extensions)
                self.folder.write_sweep(self.sweep)
            self.folder.set_study_measures([each.name for each in self.file.study.named_measures])
            if self._new_batches:
                self.folder.add_batches(self._new_batches)

    def describe(self) -> str:
        sweep, jobs = self.wanted, self.jobs
        seeds = len({run.seed for run in sweep.runs})
        lines = {
            "study": f"{sweep.study} at {sweep.scale} scale",
            "folder": str(self.folder.shown),
            "runs": f"{len(sweep.runs):,} (points: {len(sweep.points):,}, seeds: {seeds:,})",
            "to do": f"{sum(len(job.runs) for job in jobs):,} runs; batches: {len(jobs):,}",
        }
        trained = [(job, job.program) for job in jobs if job.program]
        programs = {(program, job.batch.width) for job, program in trained}
        lines["compiled programs"] = f"{len(programs):,}"
        if trained:
            memory = max(program.cost.batch_bytes(width) for program, width in programs)
            lines["memory"] = (
                f"about {format_bytes(memory)} for the largest batch, "
                f"of a budget of {format_bytes(self._budget.bytes)}"
            )
            lines["runs per batch"] = f"up to {max(width for _, width in programs):,}"
            flops = sum((p.cost.step_flops or 0) * job.steps * len(job.runs) for job, p in trained)
            lines |= {"arithmetic": f"{flops:.1e} FLOP, from step 0"} if flops else {}
        facts = [f"{name + ':':<19}{text}" for name, text in lines.items()]
        return "\n".join([*self._notes, *[""] * bool(self._notes), *facts])

    def _compare_with_folder(self) -> None:
        # Batches first: a manifest is written after the sweep.json that names its runs.
        batches = self.folder.batches()
        self._stored = self.folder.read_sweep() if self.folder.exists() else None
        self.sweep = self.wanted
        if self._stored:
            if self._stored.exported:
                raise UsageError(f"{self.folder.shown} is an export, which has no checkpoints.")
            added_keys, place = dict(self.file.study.added_keys), self.folder.shown
            reached = [batch.read_progress() for batch in batches]
            fewest = [each.step + (each.finished_at != each.step) for each in reached]
            self.sweep = extended(
                self._stored,
                self.wanted,
                added_keys,
                place,
                fewest_steps=max(fewest, default=0),
                allow_changed_source=self._allow_changed_source,
            )
        specs = {run.id: run for run in self.sweep.runs}
        wanted = {run.id for run in self.wanted.runs}
        unpacked = wanted.difference(*(batch.run_ids for batch in batches))
        self._new_batches = self._pack([run for run in self.sweep.runs if run.id in unpacked])

        self.jobs = []
        for batch in batches + self._new_batches:
            runs, progress = [specs[name] for name in batch.run_ids], batch.read_progress()
            steps = self.sweep.steps_of(runs[0])
            # A batch that has begun is finished even if unasked for, so a folder ends at one step.
            is_due = progress.checkpoints or not wanted.isdisjoint(batch.run_ids)
            if is_due and (progress.finished_at != steps or progress.error):
                program = self.programs.find(self.sweep.config_of(runs[0]))
                self.jobs.append(Job(batch, runs, program, steps))

    def _pack(self, runs: list[RunSpec]) -> list[Batch]:
        groups: dict[tuple[Program | None, object], list[RunSpec]] = defaultdict(list)
        kinds: dict[int, tuple[Program | None, object]] = {}
        # Seed by seed, so that a sweep stopped half way has whole seeds across its points.
        for run in sorted(runs, key=lambda run: run.seed):
            if run.point not in kinds:
                config = self.sweep.config_of(run)
                program = self.programs.find(config)
                kinds[run.point] = (program, timetable(config) if program else None)
                if self.request.init_from is not None:
                    if program is None:
                        raise UsageError(f"{self.file.name} trains nothing, so it cannot branch.")
                    require_same_shapes(self.request.init_from, config, program.shapes)
            groups[kinds[run.point]].append(run)

        batches = []
        for (program, _), members in groups.items():
            width = self._budget.runs_per_batch or _UNTRAINED_RUNS_PER_BATCH
            if program:
                width = self._budget.width(program.cost, len(members))
            for first in range(0, len(members), width):
                names = [run.id for run in members[first : first + width]]
                batches.append(self.folder.batch(names, width))
        return batches
