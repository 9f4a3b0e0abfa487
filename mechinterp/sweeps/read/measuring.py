"""Compute the measures that are missing or out of date, from checkpoints."""

import time
from collections.abc import Callable, Collection, Sequence

from ... import interrupts
from ...errors import UsageError
from ...progress import Progress
from ...training.numerics import fixed_numerics
from ..origins.origin import Origin, changes, joined
from ..spec.measure import Measure
from ..spec.sweep import STEPS
from ..store.curves import read_curves
from ..store.damage import needs_repair, repair_group, require_whole_results
from ..store.group import RunGroup
from ..store.measure_files import (
    Outputs,
    Records,
    as_outputs,
    current_records,
    read_records,
    write_records,
)
from ..store.measure_versions import (
    LENGTH,
    TASK,
    current_version,
    group_origin,
    has_task,
    record_version,
    task_origin,
)
from .results import Results
from .run import Run
from .tables import IDENTITY_COLUMNS

_SECONDS_BETWEEN_SAVES = 15.0


def analyze(
    results: Results, measures: Sequence[Measure], run_ids: Collection[str], *, show_progress: bool
) -> int:
    """Return the number of values computed. A group that is being trained is left to its writer."""
    wanted, computed = set(run_ids), 0
    groups = [group for group in results.progress if not wanted.isdisjoint(group.run_ids)]
    with Progress("Measuring", len(groups), show=show_progress) as bar:
        for group in groups:
            results.refresh(group)
            if needs_repair(group, results.progress[group]):
                _repair(results, group)
            ids = [name for name in group.run_ids if name in wanted]
            due = [measure for measure in measures if _missing(results, group, measure, ids)]
            if due and results.group_status(group) != "running":
                results.require_checkpoints()
                results.folder.require_writable()
                with group.lock():
                    computed += sum(measure_group(results, group, measure, ids) for measure in due)
                results.forget_states()
            bar.advance(1)
    results.forget_tables()
    return computed


def finish_trained_groups(results: Results) -> int:
    """Once the study's measures are all there, a group that lacked only those is done."""
    finished = 0
    for group in results.progress:
        steps = results.steps_of(group)
        is_trained = steps in results.progress[group].snapshots
        if is_trained and results.group_status(group) in ("pending", "failed"):
            with group.lock():
                progress = group.read_progress()
                progress.finished_at, progress.error, progress.running = steps, None, False
                group.write_progress(progress)
            finished += 1
    return finished


def measure_group(
    results: Results,
    group: RunGroup,
    measure: Measure,
    run_ids: Sequence[str],
    on_each: Callable[[], None] = lambda: None,
) -> int:
    """The caller holds the group's lock. Diverged runs are not measured.

    Values are saved as they come, so a slow measure that is stopped goes on where it was.
    """
    missing = _missing(results, group, measure, run_ids)
    if not missing:
        return 0
    version = current_version(results.folder, measure)
    records, origin = _stored(results, group, measure)
    taken = _names_in_use(results, group, measure)
    reads: set[str] = set()

    def save() -> float:
        present = _origin_of_reads(results, group, measure, reads)
        write_records(group, measure.name, version, records, joined(origin, present))
        record_version(results.folder, measure, version)
        if measure.name not in (progress := group.read_progress()).measures:
            progress.measures.append(measure.name)
            group.write_progress(progress)
        return time.monotonic()

    saved = time.monotonic()
    for name, step in missing:
        if time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
            saved = save()
        interrupts.check()
        compile_group = results.compile_group(results.specs[name]) if results.has_study else None
        # At full precision, whatever training used.
        with fixed_numerics(float64=bool(compile_group and compile_group.task.float64)):
            result = measure.function(Run(results, results.specs[name], step, reads))
            records[name, step] = as_outputs(measure.name, result)
        _require_free_names(records[name, step], taken)
        on_each()
    save()
    return len(missing)


def _repair(results: Results, group: RunGroup) -> None:
    """A measure that read lost curves would be wrong, and only training can make those again."""
    if results.group_status(group) != "running":
        progress = results.progress[group]
        if not results.sweep.exported and (progress.sizes or not progress.step):  # it has weights
            with group.lock():
                repair_group(group)
            results.refresh(group)
        require_whole_results(results.folder, {group: results.progress[group]})


def _missing(
    results: Results, group: RunGroup, measure: Measure, run_ids: Sequence[str]
) -> list[tuple[str, int]]:
    progress = results.progress[group]
    steps = measure.steps_among(progress.snapshots, results.steps_of(group))
    stored, _ = _stored(results, group, measure)
    healthy = [name for name in run_ids if name not in progress.diverged]
    # Step by step, so that each checkpoint is read once.
    return [(name, step) for step in steps for name in healthy if (name, step) not in stored]


def _stored(results: Results, group: RunGroup, measure: Measure) -> tuple[Records, Origin]:
    """The values that are current."""
    version = current_version(results.folder, measure)
    if results.folder.measure_versions().get(measure.name) != version:
        return {}, {}
    present = group_origin(results.progress[group], results.steps_of(group))
    records, origin = read_records(group, measure.name, version, present)
    # Without weights nothing can be measured again, so there an edit to the task changes nothing.
    can_renew = has_task(origin) and results.has_study and results.progress[group].sizes
    if can_renew and changes(origin, _origin_of_reads(results, group, measure, {TASK})):
        return {}, {}
    return records, origin


def _origin_of_reads(
    results: Results, group: RunGroup, measure: Measure, reads: set[str]
) -> Origin:
    run = results.first_run(group)
    steps = results.sweep.steps_of(run) if reads & {LENGTH, STEPS} else None
    origin = group_origin(results.progress[group], steps)
    if TASK in reads and (compile_group := results.compile_group(run)):
        return joined(origin, task_origin(results.file, compile_group.fingerprint, measure))
    return origin


def _names_in_use(results: Results, group: RunGroup, measure: Measure) -> dict[str, str]:
    """Each name, and what it belongs to."""
    own = (
        *IDENTITY_COLUMNS,
        *results.sweep.config,
        *read_curves(group, results.progress[group]),
    )
    owners = dict.fromkeys(own, "the sweep")
    for other, version in results.folder.measure_versions().items():
        if other != measure.name:
            for outputs in current_records(results, other, version, [group]).values():
                owners |= dict.fromkeys(outputs, f"the measure {other}")
    return owners


def _require_free_names(outputs: Outputs, owners: dict[str, str]) -> None:
    if name := min(outputs.keys() & owners.keys(), default=None):
        raise UsageError(f"The column {name!r} belongs to {owners[name]}. Choose another name.")
