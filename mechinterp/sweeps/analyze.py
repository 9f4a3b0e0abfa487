"""Compute the measures that are missing or out of date, from checkpoints."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator, Sequence

from ..errors import UsageError
from ..progress import Progress
from . import interrupts
from .batch import Batch
from .measure import Measure
from .measure_files import Outputs, as_outputs, read_records, write_records
from .results import Results
from .run import Run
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
    records = read_records(batch, measure.name, measure.stored_version)
    taken = _names_in_use(results, batch, measure)

    def save() -> float:
        write_records(batch, measure.name, measure.stored_version, records)
        results.folder.set_measure_version(measure.name, measure.stored_version)
        return time.monotonic()

    saved = time.monotonic()
    for name, step in missing:
        if time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
            saved = save()
        interrupts.check()
        with _numerics(results, name):
            result = measure.function(Run(results, results.specs[name], step))
            records[name, step] = as_outputs(measure.name, result)
        _require_free_names(records[name, step], taken)
        on_each()
    save()
    return len(missing)


def _missing(
    results: Results, batch: Batch, measure: Measure, run_ids: Sequence[str]
) -> list[tuple[str, int]]:
    progress = results.progress[batch.name]
    steps = measure.steps_among(
        progress.snapshots, results.sweep.steps_of(results.specs[run_ids[0]])
    )
    is_current = results.folder.measure_versions().get(measure.name) == measure.stored_version
    stored = read_records(batch, measure.name, measure.stored_version) if is_current else {}
    healthy = [name for name in run_ids if name not in progress.diverged]
    # Step by step, so that each checkpoint is read once.
    return [(name, step) for step in steps for name in healthy if (name, step) not in stored]


@contextlib.contextmanager
def _numerics(results: Results, run_id: str) -> Iterator[None]:
    """Measures run at full precision, whatever training used."""
    import jax

    program = results.program(results.specs[run_id]) if results.has_study else None
    float64 = bool(program and program.task.float64)
    with jax.default_matmul_precision("highest"), jax.enable_x64(float64):
        yield


def _names_in_use(results: Results, batch: Batch, measure: Measure) -> dict[str, str]:
    """Each name, and what it belongs to."""
    own = (*IDENTITY_COLUMNS, *results.sweep.config, *batch.read_curves(up_to=0))
    owners = dict.fromkeys(own, "the sweep")
    for other, version in results.folder.measure_versions().items():
        if other != measure.name:
            for outputs in read_records(batch, other, version).values():
                owners |= dict.fromkeys(outputs, f"the measure {other}")
    return owners


def _require_free_names(outputs: Outputs, owners: dict[str, str]) -> None:
    for name in outputs.keys() & owners.keys():
        raise UsageError(f"The column {name!r} belongs to {owners[name]}. Choose another name.")
