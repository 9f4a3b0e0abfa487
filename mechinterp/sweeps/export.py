"""Copy a folder's small results, without its checkpoints."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import UsageError
from .batch import Batch
from .checksums import DamageError, write_arrays
from .curves import read_curves
from .damage import damaged_outputs, require_whole_results
from .files import digest, read_json, replacing, write_json
from .folder import Folder
from .measure_files import write_records
from .outputs_record import OutputsRecord
from .results import Results
from .sweep import Sweep
from .tables import write_runs_csv

_DERIVED = ("summary.json", "claims.json", "figures.json", "figures/*.png", "figures/*.pdf")
_OF_BATCHES = ("manifests/*.json*", "batches/*/*.*", "batches/*/measures/*.npz", "measures.json*")
_MOST_RUNS_IN_A_BATCH = 4096


def export(source: Folder, destination: Folder) -> None:
    """An earlier export of the same study at `destination` is replaced. Other files there stay."""
    results = Results(source)
    sweep = results.sweep
    if destination.path.is_relative_to(source.path):
        raise UsageError(f"Cannot export {source.shown} into itself. Choose a folder outside it.")
    destination.require_free_or_ours()
    if destination.exists():
        earlier = destination.read_sweep()
        if not earlier.exported or earlier.study != sweep.study:
            raise UsageError(f"{destination.shown} holds another sweep. Choose a new folder.")
    destination.require_writable()
    require_whole_results(source, results.progress_by_batch())
    if lines := damaged_outputs(source):
        raise DamageError(f"In {source.shown}, {lines[0]}")

    destination.path.mkdir(parents=True, exist_ok=True)
    with destination.lock():
        for file in _matching(destination, (*_OF_BATCHES, *_DERIVED, "outputs.json")):
            if file.parent.name != "figures":  # the user may have added some
                file.unlink()
        for directory in sorted(destination.path.glob("batches/**/"), reverse=True):
            if not any(directory.iterdir()):
                directory.rmdir()
        public = sweep.without_folders(sweep.to_json())
        destination.write_sweep(dataclasses.replace(Sweep.from_json(public), exported=True))
        destination.set_study_measures(source.study_measures())
        for name, version in source.measure_versions().items():
            destination.set_measure_version(name, version, source.measure_origins().get(name))
        if groups := _alike(results):
            destination.add_batches([_join(results, group, destination) for group in groups])
        _copy_derived(source, destination, sweep)
        write_runs_csv(destination)
    destination.remove_working_files()


def _copy_derived(source: Folder, destination: Folder, sweep: Sweep) -> None:
    names = [file.relative_to(source.path).as_posix() for file in _matching(source, _DERIVED)]
    origins = OutputsRecord(source).origins()
    with OutputsRecord(destination).writing({n: origins[n] for n in names if n in origins}):
        for name in names:
            file, target = source.path / name, destination.path / name
            if file.suffix == ".json":
                write_json(target, sweep.without_folders(read_json(file)))
            else:
                with replacing(target) as copy:
                    copy.write(file.read_bytes())


def _matching(folder: Folder, patterns: Sequence[str]) -> list[Path]:
    return [file for pattern in patterns for file in sorted(folder.path.glob(pattern))]


def _alike(results: Results) -> list[list[Batch]]:
    """Batches that have come equally far. With no weights to keep apart, they can share files."""
    groups: dict[str, list[list[Batch]]] = defaultdict(lambda: [[]])
    for batch in dict.fromkeys(batch for batch, _ in results.places.values()):
        saved = results.progress[batch.name]
        curves = read_curves(batch, saved)
        total = results.sweep.steps_of(results.specs[batch.run_ids[0]])
        state = (total, saved.rank, saved.finished_at, saved.snapshots, saved.error, saved.devices)
        same = groups[digest([state, list(curves), curves["step"].tolist()])]
        if sum(len(each.run_ids) for each in same[-1]) >= _MOST_RUNS_IN_A_BATCH:
            same.append([])
        same[-1].append(batch)
    return [group for same in groups.values() for group in same]


def _join(results: Results, group: list[Batch], destination: Folder) -> Batch:
    rows = {
        batch: [row for row, name in enumerate(batch.run_ids) if results.places[name][0] is batch]
        for batch in group
    }
    run_ids = [batch.run_ids[row] for batch in group for row in rows[batch]]
    joint, saved = (
        destination.batch(run_ids, len(run_ids)),
        [results.progress[b.name] for b in group],
    )
    curves = [read_curves(batch, own) for batch, own in zip(group, saved, strict=True)]
    if len(steps := curves[0].pop("step")):
        write_arrays(
            joint.curves_file,
            {"step": steps}
            | {
                name: np.hstack(
                    [own[name][:, rows[b]] for b, own in zip(group, curves, strict=True)]
                )
                for name in curves[0]
            },
        )
    measures = []
    for name, version in results.folder.measure_versions().items():
        if records := results.stored(name, version, group):
            write_records(joint, name, version, records, origin={})
            measures.append(name)
    progress = dataclasses.replace(
        saved[0],
        checkpoints=[],
        sizes={},
        checksums={},
        weights={},
        first_steps=None,
        measures=measures,
        running=False,
        error=results.sweep.without_folders(saved[0].error),
        diverged={run: step for each in saved for run, step in each.diverged.items()},
        seconds=sum(each.seconds for each in saved),
        step_seconds=sum(each.step_seconds for each in saved),
        measure_seconds=sum(each.measure_seconds for each in saved),
        flops=sum(each.flops or 0 for each in saved),
        memory_bytes=max(each.memory_bytes or 0 for each in saved),
    )
    joint.write_progress(progress)
    return joint
