"""Every stage in order: config, plan, train, measure, tables, figures and claims."""

import contextlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import interrupts
from .errors import RunError, UsageError
from .reporting.outputs import write_outputs
from .sweeps.in_memory.trained import Trained
from .sweeps.plan.plan import Plan
from .sweeps.plan.request import Request
from .sweeps.plan.shards import Shard
from .sweeps.plan.summary import summarize
from .sweeps.read.measuring import analyze
from .sweeps.read.results import Results
from .sweeps.read.runs import Runs, results_of
from .sweeps.read.tables import write_first_runs_csv, write_runs_csv
from .sweeps.spec.loading import describe, load_study
from .sweeps.work.compile_cache import persistent_compile_cache
from .sweeps.work.execute import execute
from .training.devices.memory import MemoryLimit
from .training.grids import GridSpec
from .training.seeds import Seeds, resolve_seeds
from .training.trainer import Callback


def run(
    study: str | Path,
    *,
    scale: str | None = None,
    out: str | Path | None = None,
    seeds: Seeds | None = None,
    config: Mapping[str, Any] | None = None,
    sweep: GridSpec | None = None,
    points: str | Path | None = None,
    where: Mapping[str, Any] | None = None,
    init_from: Runs | None = None,
    shard: str | None = None,
    callback: Callback | None = None,
    memory_gb: float | None = None,
    runs_per_batch: int | None = None,
    allow_changed_source: bool = False,
    progress: bool = True,
) -> Runs:
    """Run a study, or resume or extend it, and return the runs that were asked for.

    Args:
        study: `paper/study`, or the path of your own config file.
        scale: "quick", "cpu" or "paper". By default "quick", or the scale of `init_from`.
        out: the sweep folder, or its gs:// or s3:// address. By default, one under runs/ that is
            named by the fixed settings.
        seeds: a count N, for 0 to N − 1, or the seeds themselves. By default the study's own.
        config: values by dotted key, such as {"model.width": 32}. On a swept key this pins the
            value and drops the axis.
        sweep: axes to add or replace: values by key, or rows by a tuple of tied keys.
        points: a CSV file of points, in place of the study's own sweep.
        where: run only the points that match, by dotted key: a value, a list of values, or a range
            such as "3..310". The others can be added to the folder later.
        init_from: runs to branch from, such as `runs.at(step=1000)`. Each new run takes its
            parent's seed, settings and weights, and begins at step 0 with a fresh optimiser.
        shard: "I/N", to do and return only part I of N, counting from 0. It draws no figures.
        callback: called as training goes with the new rows of `curves`, one step at a time.
        memory_gb: the memory limit of each device, in GB. By default it follows from the device.
        runs_per_batch: the most runs in one vmapped group. By default it follows from the memory
            limit and the device.
        allow_changed_source: resume although an edit has changed the training or a metric.
        progress: show the plan and the progress on standard error.

    Example:
        >>> runs = mi.run("double_descent/polynomial", seeds=2, out="runs/poly", progress=False)
        >>> runs.table[["seed", "status", "threshold"]]
           seed status  threshold
        0     0   done         15
        1     1   done         15
        >>> (runs.folder / "report.html").exists()
        True
    """
    if init_from is not None and not (isinstance(init_from, Runs) and len(init_from)):
        raise UsageError("init_from must be one or more runs, such as runs.at(step=1000).")
    if isinstance(init_from, Trained):
        raise UsageError("A study branches from a study's runs. For these, use train(init=...).")
    for name, given in (("config", config), ("where", where)):
        if not isinstance(given or {}, Mapping):
            raise UsageError(f'{name} must be a dict by dotted key, such as {{"model.width": 32}}.')
    request = Request(
        scale or (results_of(init_from).sweep.scale if init_from else "quick"),
        None if seeds is None else resolve_seeds(seeds),
        config or {},
        sweep or {},
        None if points is None else Path(points).expanduser(),
        init_from,
        where or {},
    )
    limit = MemoryLimit(memory_gb, runs_per_batch)
    part = None if shard is None else Shard.parse(shard)
    plan = Plan(load_study(study), request, out, limit, allow_changed_source, part)
    if progress:
        print(summarize(plan), file=sys.stderr, flush=True)
    return run_plan(plan, callback, progress=progress)


def run_plan(plan: Plan, callback: Callback | None, *, progress: bool) -> Runs:
    study = plan.file.study
    # A shard's table lacks the other shards' runs.
    uploading = plan.folder.uploading(outputs=not plan.shard, show_progress=progress)
    with interrupts.deferred(), persistent_compile_cache(), contextlib.ExitStack() as stack:
        interrupts.check()
        plan.commit()
        stack.enter_context(uploading)
        try:
            write_first_runs_csv(plan.folder)
            if failures := execute(plan, callback, show_progress=progress):
                raise failures[0]
            results = Results(plan.folder, plan.file, plan.compile_groups)
            ours = [run.id for run in plan.own_runs] if plan.shard else results.specs
            analyze(results, study.named_measures, ours, show_progress=progress)
        except BaseException as error:
            with contextlib.suppress(OSError):  # on a full disk, the first error is the one to show
                write_runs_csv(plan.folder)
            if not isinstance(error, Exception):
                raise
            raise RunError(
                f"{describe(error)}\nWhat was saved is in {plan.folder.shown}. "
                "Once the cause is fixed, the same command resumes."
            ) from error
        if plan.shard:
            write_runs_csv(plan.folder)
        else:
            write_outputs(Runs(results), plan.file, show_progress=progress)
    return Runs(results, plan.own_runs)
