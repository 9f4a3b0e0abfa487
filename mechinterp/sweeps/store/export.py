"""Copy a folder's small results, without its checkpoints."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import UsageError
from ..origins.digests import digest
from ..spec.sweep import Sweep
from .checksums import DamageError, write_arrays
from .contents import Contents
from .curves import read_curves
from .damage import damaged_outputs, require_whole_results
from .files import read_json, replacing, write_json
from .folder import Folder
from .group import RunGroup
from .measure_files import current_records, write_records
from .outputs_record import OutputsRecord

_DERIVED = (
    *("about.json", "summary.json", "claims.json", "figures.json"),
    *("figures/*.png", "figures/*.pdf"),
)
_OF_GROUPS = ("manifests/*.json*", "batches/*/*.*", "batches/*/measures/*.npz", "measures.json*")
_LARGEST_GROUP = 4096


def export(source: Folder, destination: Folder) -> None:
    """An earlier export of the same study at `destination` is replaced. Other files there stay."""
    contents = Contents(source)
    sweep = contents.sweep
    if destination.path.is_relative_to(source.path):
        raise UsageError(f"Cannot export {source.shown} into itself. Choose a folder outside it.")
    destination.require_free_or_ours()
    if destination.exists():
        earlier = destination.read_sweep()
        if not earlier.exported or earlier.study != sweep.study:
            raise UsageError(f"{destination.shown} holds another sweep. Choose a new folder.")
    destination.require_writable()
    require_whole_results(source, contents.counted)
    if lines := damaged_outputs(source):
        raise DamageError(f"In {source.shown}, {lines[0]}")

    destination.path.mkdir(parents=True, exist_ok=True)
    with destination.lock():
        for file in _matching(destination, (*_OF_GROUPS, *_DERIVED, "outputs.json")):
            if file.parent.name != "figures":  # the user may have added some
                file.unlink()
        for directory in sorted(destination.path.glob("batches/**/"), reverse=True):
            if not any(directory.iterdir()):
                directory.rmdir()
        public = sweep.without_folders(sweep.to_json())
        destination.write_sweep(dataclasses.replace(Sweep.from_json(public), exported=True))
        measures = source.measures()
        destination.set_study_measures(measures.study)
        destination.set_versions(measures.versions, measures.origins)
        if joint := [_join(contents, alike, destination) for alike in _alike(contents)]:
            destination.add_groups(joint)
        _copy_derived(source, destination, sweep)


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


def _alike(contents: Contents) -> list[list[RunGroup]]:
    """Groups that have come equally far. With no weights to keep apart, they can share files."""
    by_state: dict[str, list[list[RunGroup]]] = defaultdict(lambda: [[]])
    for group, saved in contents.counted.items():
        curves = read_curves(group, saved)
        state = (saved.rank, saved.finished_at, saved.snapshots, saved.error, saved.devices)
        shape = (contents.steps_of(group), list(curves), curves["step"].tolist())
        lists = by_state[digest([state, shape])]
        if sum(len(each.run_ids) for each in lists[-1]) >= _LARGEST_GROUP:
            lists.append([])
        lists[-1].append(group)
    return [alike for lists in by_state.values() for alike in lists]


def _join(contents: Contents, groups: list[RunGroup], destination: Folder) -> RunGroup:
    counts = np.concatenate([contents.counts_in(group) for group in groups])
    run_ids = np.concatenate([group.run_ids for group in groups])[counts].tolist()
    joint = destination.group(run_ids, len(run_ids))
    saved = [contents.progress[group] for group in groups]
    curves = list(map(read_curves, groups, saved))
    if len(steps := curves[0].pop("step")):
        metrics = {
            name: np.hstack([each[name] for each in curves])[:, counts] for name in curves[0]
        }
        write_arrays(joint.curves_file, {"step": steps} | metrics)
    measures = []
    for name, version in contents.folder.measures().versions.items():
        if records := current_records(contents, name, version, groups):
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
        error=contents.sweep.without_folders(saved[0].error),
        diverged={run: step for each in saved for run, step in each.diverged.items()},
        stopped={run: step for each in saved for run, step in each.stopped.items()},
        seconds=sum(each.seconds for each in saved),
        step_seconds=sum(each.step_seconds for each in saved),
        measure_seconds=sum(each.measure_seconds for each in saved),
        flops=sum(each.flops or 0 for each in saved),
        memory_bytes=max(each.memory_bytes or 0 for each in saved),
    )
    joint.write_progress(progress)
    return joint
