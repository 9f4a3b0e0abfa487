"""Compute the measures that are missing or out of date, from checkpoints."""

import time
from collections.abc import Callable, Collection, Sequence

from ..errors import UsageError
from ..progress import Progress
from ..training.numerics import fixed_numerics
from . import interrupts
from .batch import Batch
from .curves import read_curves
from .damage import needs_repair, repair_batch, require_whole_results
from .measure import Measure
from .measure_files import Outputs, Records, as_outputs, read_records, write_records
from .origins.of_measures import (
    LENGTH,
    TASK,
    batch_origin,
    current_version,
    has_task,
    record_version,
    task_origin,
)
from .origins.origin import Origin, changes, joined
from .results import Results
from .run import Run
from .sweep import STEPS
from .tables import IDENTITY_COLUMNS

_SECONDS_BETWEEN_SAVES = 15.0


def analyze(
    results: Results, measures: Sequence[Measure], run_ids: Collection[str], *, show_progress: bool
) -> int:
    """Return the number of values computed. A batch that is being trained is left to its writer."""
    wanted, computed = set(run_ids), 0
    batches = [batch for batch in results.batches if not wanted.isdisjoint(batch.run_ids)]
    with Progress("Measuring", len(batches), show=show_progress) as bar:
        for batch in batches:
            results.refresh(batch)
            if needs_repair(batch, results.progress[batch.name]):
                _repair(results, batch)
            ids = [name for name in batch.run_ids if name in wanted]
            due = [measure for measure in measures if _missing(results, batch, measure, ids)]
            if due and results.batch_status(batch) != "running":
                results.require_checkpoints()
                results.folder.require_writable()
                with batch.lock():
                    computed += sum(measure_batch(results, batch, measure, ids) for measure in due)
                results.forget_states()
            bar.advance(1)
    results.forget_tables()
    return computed


def finish_trained_batches(results: Results) -> int:
    """Once the study's measures are all there, a batch that lacked only those is done."""
    finished = 0
    for batch in results.batches:
        steps = results.sweep.steps_of(results.specs[batch.run_ids[0]])
        is_trained = steps in results.progress[batch.name].snapshots
        if is_trained and results.batch_status(batch) in ("pending", "failed"):
            with batch.lock():
                progress = batch.read_progress()
                progress.finished_at, progress.error, progress.running = steps, None, False
                batch.write_progress(progress)
            finished += 1
    return finished


def measure_batch(
    results: Results,
    batch: Batch,
    measure: Measure,
    run_ids: Sequence[str],
    on_each: Callable[[], None] = lambda: None,
) -> int:
    """The caller holds the batch's lock. Diverged runs are not measured.

    Values are saved as they come, so a slow measure that is stopped goes on where it was.
    """
    missing = _missing(results, batch, measure, run_ids)
    if not missing:
        return 0
    version = current_version(results.folder, measure)
    records, origin = _stored(results, batch, measure)
    taken = _names_in_use(results, batch, measure)
    reads: set[str] = set()

    def save() -> float:
        present = _origin_of_reads(results, batch, measure, reads)
        write_records(batch, measure.name, version, records, joined(origin, present))
        record_version(results.folder, measure, version)
        if measure.name not in (progress := batch.read_progress()).measures:
            progress.measures.append(measure.name)
            batch.write_progress(progress)
        return time.monotonic()

    saved = time.monotonic()
    for name, step in missing:
        if time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
            saved = save()
        interrupts.check()
        program = results.program(results.specs[name]) if results.has_study else None
        # At full precision, whatever training used.
        with fixed_numerics(float64=bool(program and program.task.float64)):
            result = measure.function(Run(results, results.specs[name], step, reads))
            records[name, step] = as_outputs(measure.name, result)
        _require_free_names(records[name, step], taken)
        on_each()
    save()
    return len(missing)


def _repair(results: Results, batch: Batch) -> None:
    """A measure that read lost curves would be wrong, and only training can make those again."""
    if results.batch_status(batch) != "running":
        if not results.sweep.exported:
            with batch.lock():
                repair_batch(batch)
            results.refresh(batch)
        require_whole_results(results.folder, {batch: results.progress[batch.name]})


def _missing(
    results: Results, batch: Batch, measure: Measure, run_ids: Sequence[str]
) -> list[tuple[str, int]]:
    progress = results.progress[batch.name]
    steps = measure.steps_among(
        progress.snapshots, results.sweep.steps_of(results.specs[run_ids[0]])
    )
    stored, _ = _stored(results, batch, measure)
    healthy = [name for name in run_ids if name not in progress.diverged]
    # Step by step, so that each checkpoint is read once.
    return [(name, step) for step in steps for name in healthy if (name, step) not in stored]


def _stored(results: Results, batch: Batch, measure: Measure) -> tuple[Records, Origin]:
    """The values that are current."""
    version = current_version(results.folder, measure)
    if results.folder.measure_versions().get(measure.name) != version:
        return {}, {}
    records, origin = read_records(batch, measure.name, version, results.origin_of(batch))
    # Without weights nothing can be measured again, so there an edit to the task changes nothing.
    can_renew = has_task(origin) and results.has_study and results.progress[batch.name].sizes
    if can_renew and changes(origin, _origin_of_reads(results, batch, measure, {TASK})):
        return {}, {}
    return records, origin


def _origin_of_reads(results: Results, batch: Batch, measure: Measure, reads: set[str]) -> Origin:
    run = results.specs[batch.run_ids[0]]
    steps = results.sweep.steps_of(run) if reads & {LENGTH, STEPS} else None
    origin = batch_origin(results.progress[batch.name], steps)
    if TASK in reads and (program := results.program(run)):
        return joined(origin, task_origin(results.file, program.fingerprint, measure))
    return origin


def _names_in_use(results: Results, batch: Batch, measure: Measure) -> dict[str, str]:
    """Each name, and what it belongs to."""
    own = (
        *IDENTITY_COLUMNS,
        *results.sweep.config,
        *read_curves(batch, results.progress[batch.name]),
    )
    owners = dict.fromkeys(own, "the sweep")
    for other, version in results.folder.measure_versions().items():
        if other != measure.name:
            for outputs in results.stored(other, version, [batch]).values():
                owners |= dict.fromkeys(outputs, f"the measure {other}")
    return owners


def _require_free_names(outputs: Outputs, owners: dict[str, str]) -> None:
    for name in outputs.keys() & owners.keys():
        raise UsageError(f"The column {name!r} belongs to {owners[name]}. Choose another name.")
