"""Turn a request into a sweep: expand its grids, check every point, and name every run."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...errors import NoDataError, UsageError, require_integer, require_local
from ...training.grids import Grid
from ...training.seeds import MAX_SEED, require_plannable, resolve_seeds
from ..origins.digests import content_digest, digest
from ..spec.compile_groups import CompileGroups
from ..spec.config import StudyConfig, coerce_scalar, nested
from ..spec.loading import StudyFile, users_code
from ..spec.points_file import read_points
from ..spec.sweep import (
    BOOKKEEPING_KEYS,
    PARENT_RUN,
    PARENT_STEP,
    STEPS,
    Config,
    RunSpec,
    Sweep,
    by_content,
    difference,
    is_path_key,
)
from .branching import inherited_grid
from .request import Request
from .selection import selected

_MAX_POINTS = 100_000
_READS_STEPS = (
    f"The task's builder reads {STEPS}, so that is part of each run's name, and the runs cannot be "
    "extended. If that is meant, say so with Task(reads_total_steps=True)."
)
_NOT_IN_THE_CONFIG = ("seed", PARENT_RUN, PARENT_STEP)


def resolve(
    file: StudyFile, request: Request, compile_groups: CompileGroups
) -> tuple[Sweep, list[str]]:
    """The sweep, and what the study's `check` had to say."""
    base = StudyConfig(file, request.scale)
    pinned = {key: base.coerce(key, value) for key, value in request.config.items()}
    grids, inherited = _grids(base, pinned, request)
    pinned = inherited | pinned
    seeds = resolve_seeds(base.seeds if request.seeds is None else request.seeds)
    require_plannable(sum(grid.size * (1 if "seed" in grid.keys else len(seeds)) for grid in grids))
    require_integer("The number of points", sum(grid.size for grid in grids), 1, _MAX_POINTS)

    base.update(pinned)
    config = base.values()
    swept = list(dict.fromkeys(key for grid in grids for key in grid.keys if key != "seed"))
    points: list[Config] = []
    runs: dict[str, RunSpec] = {}
    inputs: dict[str, str] = {}
    point_index: dict[str, int] = {}
    notes: list[str] = []
    reads_total_steps = False
    expanded = _expand(file, request.scale, pinned, grids)
    for values, own_seed in selected(expanded, request.where, base):
        if not _passes_check(file, values, notes):
            continue
        _digest_inputs(values, inputs)
        compiled = compile_groups.checked(values)
        reads_steps = bool(compiled and compiled.task.reads_total_steps)
        reads_total_steps |= reads_steps
        if compiled and compiled.reads_steps_undeclared and _READS_STEPS not in notes:
            notes.append(_READS_STEPS)
        identity = _identity(by_content(values, inputs), reads_steps or STEPS in swept, file)
        if identity not in point_index:
            point_index[identity] = len(points)
            points.append(difference(values, config))
        for seed in seeds if own_seed is None else [own_seed]:
            name = f"r{digest([identity, seed])}"
            runs.setdefault(name, RunSpec(name, seed, point_index[identity]))
    if not runs:
        raise UsageError("\n".join(["There is nothing to run.", *notes]))
    sweep = Sweep(
        study=file.name,
        scale=request.scale,
        config=config,
        overridden=list(pinned),
        swept=swept,
        points=points,
        runs=list(runs.values()),
        reads_total_steps=reads_total_steps,
        inputs=inputs,
        source=file.source,
    )
    return sweep, notes


def _passes_check(file: StudyFile, config: Config, notes: list[str]) -> bool:
    if file.study.check is None:
        return True
    with users_code("Checking the config"):
        try:
            note, passes = file.study.check(nested(config)), True
        except NoDataError as missing:
            note, passes = str(missing), False
    if note and note not in notes:
        notes.append(note)
    return passes


def _grids(base: StudyConfig, pinned: Config, request: Request) -> tuple[list[Grid], Config]:
    """The grids to run, and the fixed settings inherited from parent runs."""

    def coerce(key: str, value: Any) -> Any:
        if key != "seed":
            return base.coerce(key, value)
        require_integer("Each seed", seed := coerce_scalar(key, value, int), 0, MAX_SEED)
        return seed

    added = Grid.parse(request.sweep, coerce)
    for key in added.keys:
        if key in pinned:
            raise UsageError(f"{key} is both pinned (--config) and swept (--sweep). Choose one.")
    inherited: Config = {}
    if request.init_from is not None:
        if request.points or request.seeds is not None or "seed" in added.keys:
            raise UsageError("A branch keeps its parent's seed: select runs with runs.where(...).")
        parents, inherited = inherited_grid(request.init_from, base)
        grids = [parents]
    elif request.points:
        grids = [Grid([read_points(request.points, ["seed", *base.values()], coerce)])]
    elif isinstance(base.sweep, list | tuple):
        grids = [Grid.parse(spec, coerce) for spec in base.sweep or [{}]]
    else:
        raise UsageError('config.sweep must be a list of grids: [{"model.width": [32, 64]}].')

    grids = [grid.overridden(pinned, added) for grid in grids]
    if request.seeds is not None:
        grids = _with_seeds(grids, request.seeds)
    swept = {key for grid in grids for key in grid.keys}
    if idle := sorted(swept.intersection(BOOKKEEPING_KEYS)):
        raise UsageError(
            f"Runs that differ only in {idle[0]} are the same run: set it with --config."
        )
    return grids, inherited


def _with_seeds(grids: list[Grid], seeds: Sequence[int]) -> list[Grid]:
    """Where points have seeds of their own, asking for seeds selects among them."""
    kept, found, tied = [], set(), None
    for grid in grids:
        axes = [axis for axis in grid.axes if "seed" not in axis.keys]
        if own := [axis for axis in grid.axes if "seed" in axis.keys and len(axis.keys) > 1]:
            tied = tied or own[0]
            present = {row[own[0].keys.index("seed")] for row in own[0].rows}.intersection(seeds)
            if not present:
                continue
            found |= present
            axes = [a.selecting("seed", present) if a is own[0] else a for a in grid.axes]
        kept.append(Grid(axes))
    if tied and (missing := set(seeds) - found):
        tied.selecting("seed", missing)  # raises, and lists the seeds that there are
    return kept


def _expand(
    file: StudyFile, scale: str, pinned: Config, grids: list[Grid]
) -> Iterator[tuple[Config, int | None]]:
    """Each point's whole config, and its seed if it has its own."""
    for grid in grids:
        config = StudyConfig(file, scale)  # afresh, since grids set different keys
        config.update(pinned)
        for point in grid.points():
            outside = {key: point.pop(key) for key in _NOT_IN_THE_CONFIG if key in point}
            seed = outside.pop("seed", None)
            config.update(point)
            yield config.values() | outside, seed


def _digest_inputs(config: Config, inputs: dict[str, str]) -> None:
    for key, value in config.items():
        if is_path_key(key) and isinstance(value, str) and value and value not in inputs:
            require_local(key, value)
            try:
                inputs[value] = content_digest(Path(value).expanduser())
            except OSError as error:
                raise UsageError(f"Cannot read {key} = {value}: {error.strerror}.") from error


def _identity(config: Config, steps_matter: bool, file: StudyFile) -> str:
    """A digest of the settings that decide a run's trajectory."""
    ignored = {*BOOKKEEPING_KEYS, *(() if steps_matter else (STEPS,))}
    old_values = {"task.data_seed": None, **file.study.added_keys}
    deciding = difference(config, old_values)
    return digest({key: value for key, value in deciding.items() if key not in ignored}, 32)
