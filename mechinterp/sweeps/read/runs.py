"""A population of runs, opened with the run axis kept."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from ...errors import UsageError, unknown_name
from ..bucket.opening import open_folder
from ..spec.loading import load_study
from ..spec.measure import Measure, Steps, as_measure
from ..spec.sweep import RunSpec
from . import tables
from .from_memory import MemoryResults
from .from_table import TableResults
from .measuring import analyze
from .results import Results
from .run import Run

if TYPE_CHECKING:
    import pandas as pd
    from jaxtyping import PyTree

    from ...models.network import Network
    from ...training.task import Task


def load(folder: str | Path, study: str | Path | None = None, *, task: Task | None = None) -> Runs:
    """Open a sweep folder, or an export of one, as `Runs`.

    A folder never chooses code to run. Tables and weights need neither `study` nor `task`.

    Args:
        folder: its path, or its gs:// or s3:// address.
        study: for a study of your own, the path of its config file, which gives the model and the
            data.
        task: for runs that were saved from memory, the task that they were trained on.

    Example:
        >>> task = mi.minimize(lambda context: 1.0, lambda weight, context: weight**2)
        >>> _ = mi.train(task, seeds=3, steps=10, progress=False).save("runs/square")
        >>> runs = mi.load("runs/square")
        >>> len(runs), runs.params().shape, runs.where({"seed": 2}).table["status"].tolist()
        (3, (3,), ['done'])
    """
    if task is None:
        results = Results(open_folder(folder), None if study is None else load_study(study))
    else:
        results = Results.of_task(open_folder(folder), task)
    results.warn_of_damage()
    if study is not None:
        results.warn_of_outdated_measures()
    return Runs(results)


class Runs:
    """A population of runs, as `run` and `load` return it.

    It has a length, and a loop over it gives each `Run`. Every run axis is in the order of `table`.
    """

    def __init__(
        self, results: Results, specs: Sequence[RunSpec] | None = None, step: int | None = None
    ) -> None:
        self._results, self._step = results, step
        self._ids = set(results.specs) if specs is None else {spec.id for spec in specs}
        self._specs = [spec for spec in results.sweep.runs if spec.id in self._ids]  # as in tables
        self._tables: dict[Callable[[Runs], pd.DataFrame], tuple[int, pd.DataFrame]] = {}

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        *,
        swept: Sequence[str] = (),
        config: Mapping[str, Any] | None = None,
        curves: pd.DataFrame | None = None,
        measured: Mapping[str, pd.DataFrame] | None = None,
    ) -> Runs:
        """Runs with these results and no weights, to test a claim or a figure without training.

        Args:
            table: a row a run, with a `seed`. By default `run_id` is the row's number, `status` is
                "done", and `step` is `train.steps` or 0. A column of arrays is read by `measured`.
            swept: the columns that are axes of the sweep.
            config: the settings that all runs share, by dotted key.
            curves: a row for each `run_id` and `step`.
            measured: the tables that measures return, by name, each with a `run_id` column.

        Example:
            >>> import pandas as pd
            >>> table = pd.DataFrame(
            ...     {"seed": [0, 1, 0, 1], "model.width": [8, 8, 32, 32], "loss": [4, 3, 2, 1]}
            ... )
            >>> runs = mi.Runs.from_table(table, swept=["model.width"])
            >>> runs.where({"model.width": 32}).table["loss"].tolist()
            [2, 1]
        """
        return cls(TableResults(table, swept, config or {}, curves, measured or {}))

    def __len__(self) -> int:
        return len(self._specs)

    def __iter__(self) -> Iterator[Run]:
        return self.each()

    def __repr__(self) -> str:
        at = "" if self._step is None else f" at step {self._step}"
        return f"<Runs: {len(self)} of {self._results}{at}>"

    @property
    def folder(self) -> Path:
        """The sweep folder's absolute path. For an address, that of its local copy."""
        return self._results.folder.path

    @property
    def swept(self) -> list[str]:
        """The keys that are axes of the sweep."""
        return list(self._results.sweep.swept)

    @property
    def outputs(self) -> list[str]:
        """The names that `measured` takes."""
        return self._results.outputs

    @property
    def config(self) -> dict[str, Any]:
        """The settings that all of these runs share, by dotted key."""
        return {key: values[0] for key, values in settings_of(self).items() if len(values) == 1}

    @property
    def table(self) -> pd.DataFrame:
        """A row a run, as in runs.csv. After `at`, the values are those of that step."""
        return remembered(self, Runs._table)

    def _table(self) -> pd.DataFrame:
        table = self._only_ours(self._results.table)
        if self._step is None:
            return table
        steps = [self._results.reached(spec, self._step) for spec in self._specs]
        labels = table[["run_id", "seed", "status", *self.swept]].assign(step=steps)
        values = self._only_ours(self._results.curves).drop(columns=["seed", *self.swept])
        return labels.merge(values, how="left")[table.columns]

    @property
    def curves(self) -> pd.DataFrame:
        """A row for each run and step: metrics logged in training, and measured scalars."""
        return self._only_ours(self._results.curves)

    def where(self, conditions: Mapping[str, Any]) -> Self:
        """The runs that meet all of some conditions.

        Args:
            conditions: by config key or by column of `table`. Each is a value, a list of values, or
                a function such as `lambda rate: rate > 0.5`.
        """
        table, sweep = self.table, self._results.sweep
        keep = np.ones(len(self), bool)
        for key, condition in conditions.items():
            if key in table:
                values = table[key].tolist()
            elif key in sweep.config:
                values = [sweep.setting(spec, key) for spec in self._specs]
            else:
                raise unknown_name("key or column", key, [*table.columns, *sweep.config])
            keep &= np.array([_matches(value, condition) for value in values], bool)
        return type(self)(self._results, [self._specs[i] for i in np.flatnonzero(keep)], self._step)

    def at(self, step: int) -> Self:
        """The same runs at another snapshot.

        Args:
            step: one of their `steps`.
        """
        if step not in self.steps:
            raise UsageError(
                f"These runs have no snapshot at step {step}; they share {self.steps or 'none'}. "
                "Snapshots are chosen by train.snapshot_steps."
            )
        return type(self)(self._results, self._specs, step)

    def groups(self) -> list[Self]:
        """These runs split so that each group has one model shape and one data set."""
        examples = {spec.point: spec for spec in self._specs}
        compiled = {point: self._results.compile_group(spec) for point, spec in examples.items()}
        kinds = {point: each and each.model_and_data for point, each in compiled.items()}
        groups = defaultdict(list)
        for spec in self._specs:
            groups[kinds[spec.point]].append(spec)
        return [type(self)(self._results, specs, self._step) for specs in groups.values()]

    @property
    def steps(self) -> list[int]:
        """The steps at which all of these runs have snapshots. One that stopped stays as it was."""
        each = [set(self._results.progress_of(spec.id).snapshots) for spec in self._specs]
        return sorted(set.intersection(*each)) if each else []

    @property
    def model(self) -> Any:
        """The module or `Model`. A field in which the runs differ is None: see `networks`."""
        model = self._representative().model
        differing = [key for key, values in settings_of(self).items() if len(values) != 1]
        fields = [key.partition(".")[2] for key in differing if key.startswith("model.")]
        return model.clone(**dict.fromkeys(fields)) if fields else model

    @property
    def data(self) -> PyTree:
        """The data that the runs share. For a supervised task, `.inputs` and `.labels`."""
        return self._representative().data

    def params(self, step: int | Literal["all"] | None = None) -> PyTree:
        """The weights of all runs, as one pytree with a leading run axis.

        Args:
            step: one of `steps`; or "all", for a second axis over them. By default the end, or the
                step chosen with `at`.
        """
        return self._stack(lambda run: run.params, step)

    def splits(self) -> PyTree:
        """What each run drew for itself. For a supervised task, the rows `.train` and `.test`."""
        return self._stack(lambda run: run.split, None)

    def networks(self, step: int | Literal["all"] | None = None) -> Network:
        """The runs' networks as one stack, ready for `jax.vmap`.

        The runs must have one model shape and one data set: see `groups`.

        Args:
            step: one of `steps`; or "all", for a second axis over them. By default the end, or the
                step chosen with `at`.
        """
        compiled = self._results.compile_group(self._results.specs[self._representative().id])
        module = compiled.task.model if compiled else None  # without one, `run.network` explains
        indices = {spec.id: index for index, spec in enumerate(self._specs)}
        networks: Network = self._stack(
            lambda run: run.network.replace(module=module, index=indices[run.id]), step
        )
        return networks

    def measure(
        self,
        function: Measure | Callable[[Run], object],
        steps: Steps | None = None,
        *,
        name: str | None = None,
        version: int | str | None = None,
    ) -> pd.DataFrame:
        """Compute a new measure once, store it, and return a row for each run and step.

        Its scalars join `table`, `curves` and runs.csv.

        Args:
            function: a `Measure`; or a function from a `Run` to a number, an array, a DataFrame, or
                a dict of those by name.
            steps: "final", "all" snapshots, or a list of them. By default the step chosen with
                `at`; or else the `Measure`'s own, or "final".
            name: what it is stored under. By default the function's own, so a lambda needs one.
            version: if given, stored values are computed again when it changes, and not when the
                code does.
        """
        if steps is None and self._step is not None:
            steps = [self._step]
        measure = as_measure(function, steps=steps, name=name, version=version)
        if not isinstance(measure.steps, str):
            for step in np.atleast_1d(measure.steps).tolist():
                self.where({"status": "done"}).at(step)
        if isinstance(self._results, MemoryResults):
            self._results.add_measure(measure, self._ids)
        else:
            self._results.require_not_built_in(measure)
            with self._results.folder.uploading():
                if analyze(self._results, [measure], self._ids, show_progress=True):
                    tables.write_runs_csv(self._results.folder)
        return self._labelled(tables.tidy(self._results.records_of(measure)))

    def measured(self, name: str) -> pd.DataFrame:
        """One stored output, at every step that it was measured at. An array fills one cell.

        Args:
            name: one of `outputs`.
        """
        return self._labelled(self._results.measured(name))

    def each(self) -> Iterator[Run]:
        """The runs one by one, as a loop gives them. This serves for `Trained` too."""
        return (Run(self._results, spec, self._step) for spec in self._specs)

    def _labelled(self, values: pd.DataFrame) -> pd.DataFrame:
        labels = tables.labels(self._results.sweep, self._specs)
        return labels.merge(values, on="run_id", suffixes=("", "_measured"))

    def _only_ours(self, frame: pd.DataFrame) -> pd.DataFrame:
        if len(self) == len(self._results.specs):
            return frame.reset_index(drop=True)
        ids = frame["run_id"].astype(object)  # `isin` is far slower on pandas' own strings
        return frame[ids.isin(self._ids)].reset_index(drop=True)

    def _representative(self) -> Run:
        if len(self.groups()) != 1:
            raise self._not_one_shape()
        return next(self.each())

    def _not_one_shape(self) -> UsageError:
        if not self._specs:
            return UsageError("No run matches this selection.")
        return UsageError("These runs differ in model or data. Split them with runs.groups().")

    def _stack(self, part: Callable[[Run], PyTree], step: int | Literal["all"] | None) -> PyTree:
        import jax

        if step == "all":
            each = [self._stack(part, one) for one in self.steps or [0]]  # `at` explains
            return jax.tree.map(lambda *snapshots: np.stack(snapshots, axis=1), *each)
        runs = list((self if step is None or not self._specs else self.at(step)).each())
        trees: list[PyTree] = [None] * len(runs)
        groups = {name: group.name for name, (group, _) in self._results.rows.items()}
        # Group by group, so that each checkpoint is read once.
        for i in sorted(range(len(runs)), key=lambda i: groups.get(runs[i].id, "")):
            trees[i] = part(runs[i])
        shapes = [(jax.tree.structure(t), list(map(np.shape, jax.tree.leaves(t)))) for t in trees]
        if not shapes or shapes.count(shapes[0]) < len(shapes):
            raise self._not_one_shape()
        return jax.tree.map(lambda *each: np.stack(each), *trees)


def results_of(runs: Runs) -> Results:
    """For the rest of the core. It is no method, so that it is no part of the public interface."""
    return runs._results


def plain(runs: Runs) -> Runs:
    """The same runs as any others are. What `train` returns iterates otherwise, for unpacking."""
    is_subclass = isinstance(runs, Runs) and type(runs) is not Runs
    return Runs(runs._results, runs._specs, runs._step) if is_subclass else runs


def remembered(runs: Runs, make: Callable[[Runs], pd.DataFrame]) -> pd.DataFrame:
    """A copy of `make(runs)`, which is made again only once the folder's tables have changed."""
    if not isinstance(runs, Runs):  # a user's own object with a table
        return make(runs)
    if make not in runs._tables or runs._tables[make][0] != runs._results.edition:
        runs._tables[make] = runs._results.edition, make(plain(runs))
    return runs._tables[make][1].copy()


def settings_of(runs: Runs) -> dict[str, list[Any]]:
    """The distinct values of each config key."""
    sweep, examples = runs._results.sweep, {spec.point: spec for spec in runs._specs}.values()
    settings = {key: [value] for key, value in sweep.config.items()}
    for key in sweep.varying:
        values = [sweep.setting(spec, key) for spec in examples]
        settings[key] = list({repr(value): value for value in values}.values())
    return dict(sorted(settings.items()))


def _matches(value: Any, condition: Any) -> bool:
    import pandas as pd

    if callable(condition):
        return bool(condition(value))
    if isinstance(condition, list | tuple | set | range | np.ndarray | pd.Series):
        if isinstance(value, list | tuple) and list(value) == list(condition):
            return True
        return any(_matches(value, option) for option in condition)
    if isinstance(value, float) and isinstance(condition, float):
        return math.isclose(value, condition, rel_tol=1e-12)  # 0.1 + 0.2 finds 0.3
    return bool(value == condition)
