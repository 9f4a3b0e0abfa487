"""Which runs train together: in one vmapped group, or in one shard."""

from collections import defaultdict
from collections.abc import Iterator

from ...training.devices.memory import MemoryLimit
from ..spec.compile_groups import CompileGroup, CompileGroups, schedule_of
from ..spec.sweep import RunSpec, Sweep
from .shards import assign

_UNTRAINED_RUNS_PER_GROUP = 256
_STEPS_WORTH_A_PROGRAM = 20_000


def pack(
    sweep: Sweep, runs: list[RunSpec], compile_groups: CompileGroups, limit: MemoryLimit
) -> Iterator[tuple[list[RunSpec], int]]:
    """The runs of each group, and its size with padding."""
    for compiled, alike in _alike(sweep, runs, compile_groups):
        for members in _by_shortcut(sweep, compiled, alike) if compiled else [alike]:
            if compiled:
                size = limit.group_size(compiled.cost, len(members))
            else:
                size = limit.runs_per_group or _UNTRAINED_RUNS_PER_GROUP
            for first in range(0, len(members), size):
                yield members[first : first + size], size


def runs_by_shard(sweep: Sweep, compile_groups: CompileGroups, count: int) -> list[list[RunSpec]]:
    costed = []
    for compiled, alike in _alike(sweep, sweep.runs, compile_groups):
        if compiled:
            costed.append((compiled.weight * sweep.steps_of(alike[0]), alike))
        else:  # what a point costs is unknown, so each is spread over all shards
            by_point = defaultdict(list)
            for run in alike:
                by_point[run.point].append(run)
            costed += [(1, by_point[point]) for point in sorted(by_point)]
    return assign(costed, count)


def _alike(
    sweep: Sweep, runs: list[RunSpec], compile_groups: CompileGroups
) -> list[tuple[CompileGroup | None, list[RunSpec]]]:
    """The runs that could share a group: they have one compile group and one schedule."""
    kinds = {}
    for point, run in {run.point: run for run in runs}.items():
        compiled = compile_groups.find(config := sweep.config_of(run))
        kinds[point] = compiled, schedule_of(config) if compiled else None
    by_kind = defaultdict(list)
    # Seed by seed, so that a sweep stopped half way has whole seeds across its points.
    for run in sorted(runs, key=lambda run: run.seed):
        by_kind[kinds[run.point]].append(run)
    return [(compiled, alike) for (compiled, _), alike in by_kind.items()]


def _by_shortcut(sweep: Sweep, compiled: CompileGroup, runs: list[RunSpec]) -> list[list[RunSpec]]:
    """Runs that can take a shortcut go apart, if they are enough to repay its compilation."""
    parts = defaultdict(list)
    for run in runs:
        parts[compiled.task.shortcuts_at(sweep.config_of(run))].append(run)
    steps = min(map(len, parts.values())) * sweep.steps_of(runs[0])
    return list(parts.values()) if steps >= _STEPS_WORTH_A_PROGRAM else [runs]
