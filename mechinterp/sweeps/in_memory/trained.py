"""What `mechinterp.train` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np

from ...errors import UsageError
from ...models.network import Network
from ...training import stacks
from ...training.task import State, Task
from ..read.from_memory import MemoryResults
from ..read.runs import Runs, load, plain
from ..store.folder import Folder
from .saving import save

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class TrainedValues:
    """What `dataclasses.replace` makes of a `Trained`: values that need no longer agree."""

    state: State
    curves: pd.DataFrame
    table: pd.DataFrame
    snapshots: Mapping[int, State]
    task: Task

    def __iter__(self) -> Iterator[Any]:
        return iter((self.state, self.curves))

    def networks(self, step: int | None = None) -> Network:
        if step is not None and step not in self.snapshots:
            raise UsageError(f"No snapshot at step {step}. There are: {list(self.snapshots)}.")
        count = len(self.table)
        settings = {k: np.full(count, self.table.get(k, x)) for k, x in self.task.settings.items()}
        state = self.state if step is None else self.snapshots[step]
        return self.task.network(state, settings).replace(index=np.arange(count))


class Trained(Runs):
    """`Runs` in memory, as `train` returns them. They unpack as `state, curves`.

    They have all the methods of `Runs`; loop over them with `each`. In their tables, the column
    `run` is a run's index on the run axis.
    """

    _results: MemoryResults
    __dataclass_fields__ = TrainedValues.__dataclass_fields__

    def __new__(cls, *_: Any, **values: Any) -> Self:
        """Only `dataclasses.replace` gives keywords."""
        return cast(Self, TrainedValues(**values)) if values else super().__new__(cls)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.state, self.curves))

    def __repr__(self) -> str:
        return f"<Trained: {len(self)} runs, snapshots at {self.steps}>"

    @property
    def task(self) -> Task:
        """The task that was trained."""
        return self._results.task

    @property
    def state(self) -> State:
        """The `State` with a leading run axis, at the end or at the step chosen with `at`."""
        return self.snapshots[self.steps[-1] if self._step is None else self._step]

    @cached_property
    def snapshots(self) -> dict[int, State]:
        """The state at each of `steps`. Only the last has the optimiser's."""
        snapshots = dict(self._results.outcome.snapshots)
        if len(self) == len(self._results.specs):
            return snapshots
        return dict(stacks.take(snapshots, self._indices))

    @property
    def steps(self) -> list[int]:
        """The steps that have snapshots."""
        return list(self._results.outcome.snapshots)

    @property
    def curves(self) -> pd.DataFrame:
        """A row for each run and evaluated step."""
        return self._kept(Trained._curves)

    @property
    def table(self) -> pd.DataFrame:
        """A row a run, in the order of the run axis: its seed, settings, status and last values."""
        return self._kept(Trained._last_values)

    def at(self, step: int) -> Self:
        """The same runs at another snapshot.

        Args:
            step: one of their `steps`.
        """
        if step not in self.steps:
            raise UsageError(f"No snapshot at step {step}. There are: {self.steps}.")
        return super().at(step)

    def networks(self, step: int | Literal["all"] | None = None) -> Network:
        """The runs' networks as one stack, ready for `jax.vmap`.

        Args:
            step: one of `steps`; or "all", for a second axis over them. By default the end, or the
                step chosen with `at`.
        """
        if step == "all":
            return super().networks(step)
        sweep, state = self._results.sweep, self.state if step is None else self.at(step).state
        settings = {
            key: np.array([sweep.setting(spec, key) for spec in self._specs])
            for key in self.task.settings
        }
        return self.task.network(state, settings).replace(index=np.arange(len(self)))

    def save(self, folder: str | Path) -> Runs:
        """Write these runs and their measures to a new sweep folder, and open it.

        Args:
            folder: where to write them. `load(folder, task=task)` opens it again.
        """
        save(self._results, [spec.id for spec in self._specs], Folder(folder))
        return load(folder, task=self.task)

    @property
    def _indices(self) -> np.ndarray:
        return np.array([self._results.rows[spec.id][1] for spec in self._specs], int)

    def _curves(self) -> pd.DataFrame:
        if self._results.records:
            return self._indexed(plain(self).curves).drop(columns="run_id")
        logged = self._results.outcome.curves
        return logged[logged["run"].isin(self._indices)].reset_index(drop=True)

    def _last_values(self) -> pd.DataFrame:
        """Unlike a folder's table, it has the values at which a run diverged."""
        labels = self._indexed(plain(self).table)
        values = self._curves().drop(columns=["seed", *self.swept])
        table = labels[["run", "seed", "status", *self.swept, "step"]].merge(values, how="left")
        return table.assign(run_id=labels["run_id"])

    def _labelled(self, values: pd.DataFrame) -> pd.DataFrame:
        return self._indexed(super()._labelled(values))

    def _indexed(self, frame: pd.DataFrame) -> pd.DataFrame:
        indices = dict(zip((spec.id for spec in self._specs), self._indices, strict=True))
        frame.insert(0, "run", frame["run_id"].map(indices).astype(int))
        return frame

    def _kept(self, make: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
        """The same frame each time, so that a column which the user adds to it stays."""
        import pandas as pd

        edition, frame, ours = self._frames.get(make, (None, pd.DataFrame(), []))
        if edition != self._results.edition:
            made = make(self)
            frame = made.join(frame.drop(columns=[*ours, *made.columns], errors="ignore"))
            self._frames[make] = self._results.edition, frame, list(made.columns)
        return frame

    @cached_property
    def _frames(self) -> dict[object, tuple[int, pd.DataFrame, list[str]]]:
        return {}
