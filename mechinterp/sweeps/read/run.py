"""One run at one step: what a measure is given."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...errors import UsageError
from ...training.numerics import fixed_numerics
from ..spec.sweep import RunSpec
from ..store.measure_versions import LENGTH, TASK

if TYPE_CHECKING:
    import pandas as pd
    from jaxtyping import Array, Float, PRNGKeyArray, PyTree
    from ml_collections import ConfigDict

    from ...models.network import Network
    from ...training.task import State, Task
    from ..spec.compile_groups import CompileGroup
    from .results import Results

_MEASURE_STREAM = 1000  # clear of the trainer's streams of keys


class Run:
    """One run at one step: what a measure is given, and what a loop over `Runs` gives.

    Arrays have no run axis, and are read on use.

    Attributes:
        id: the run's name, which is `run_id` in tables.
        seed: the seed that it was trained with.
        step: the step whose weights it has.
    """

    def __init__(
        self,
        results: Results,
        spec: RunSpec,
        step: int | None = None,
        reads: set[str] | None = None,
    ) -> None:
        """`reads` collects what a measure looks at, and so depends on: config keys, and more."""
        self._results, self._spec = results, spec
        self._is_being_measured, self._reads = reads is not None, set() if reads is None else reads
        self.id: str = spec.id
        self.seed: int = spec.seed
        self.step: int = results.reached(spec, step)

    def __repr__(self) -> str:
        return f"<Run {self.id}: seed {self.seed}, step {self.step}>"

    def at(self, step: int) -> Run:
        """The same run at another snapshot.

        Args:
            step: one of its `steps`.
        """
        run = Run(self._results, self._spec, step, self._reads if self._is_being_measured else None)
        run._snapshot()
        return run

    @property
    def steps(self) -> list[int]:
        """The steps that have snapshots. If the run met `stop`, the last is the step of that."""
        self._reads.add(LENGTH)
        progress = self._results.progress_of(self.id)
        return sorted({progress.reached(self.id, step) for step in progress.snapshots})

    @property
    def status(self) -> str:
        """The run's status: "pending", "running", "done", "diverged" or "failed"."""
        return self._results.statuses([self.id])[0]

    @cached_property
    def config(self) -> ConfigDict:
        """This run's settings, as in `run.config.model.width`."""
        from ..spec.config import nested

        return nested(self._config, self._reads if self._is_being_measured else None)

    @property
    def curves(self) -> pd.DataFrame:
        """The metrics logged during training, a row for each evaluated step."""
        self._reads.add(LENGTH)
        return self._results.logged(self.id)

    @property
    def key(self) -> PRNGKeyArray:
        """A random key that depends on the seed alone, and that training has not used."""
        import jax

        with fixed_numerics():
            key = jax.random.key(self.seed, impl="threefry2x32")
            return jax.random.fold_in(key, _MEASURE_STREAM)

    @property
    def params(self) -> PyTree:
        """The weights at this step."""
        return self._state.params

    @property
    def extras(self) -> PyTree:
        """Variables other than the parameters, such as batch statistics."""
        return self._state.extras or {}

    @property
    def split(self) -> PyTree:
        """What the run drew for itself. For a supervised task, the rows `.train` and `.test`."""
        return self._state.split

    @property
    def data(self) -> PyTree:
        """The task's data. For a supervised task, `.inputs` and `.labels`."""
        return self._task.data

    @property
    def network(self) -> Network:
        """The model with these weights: `run.network(inputs)`."""
        return self._task.network(self._state, self._settings)

    @property
    def model(self) -> Any:
        """The Linen module, with this run's settings; or the `Model`."""
        from ...training.task import State

        unweighted = self._task.network(State(None), self._settings)
        fields = unweighted.attributes
        return unweighted.module.clone(**fields) if fields else unweighted.module

    def loss(self, params: PyTree = None) -> Float[Array, ""]:
        """The run's own training loss, which is differentiable in the weights.

        For a supervised task it is `train_loss`: the mean over the run's whole training set, in
        evaluation mode and without augmentation or weight decay.

        Args:
            params: the weights at which to take it. By default the run's own.
        """
        loss, own, _ = self.objective
        return loss(own if params is None else params, None)

    @property
    def objective(self) -> tuple[Callable[[PyTree, PyTree], Float[Array, ""]], PyTree, PyTree]:
        """The training loss as a function of (params, batch), the weights, and the examples.

        The examples are None if the task does not name them. A batch of None stands for all.
        """
        one_run, total = self._compiled.trainer.one_run, self._results.sweep.steps_of(self._spec)
        if one_run.task.reads_total_steps:
            self._reads.add(LENGTH)
        loss, examples = one_run.objective(self._state, self.seed, self._config, self.step, total)
        return loss, self.params, examples

    @property
    def has_network(self) -> bool:
        return self._task.model is not None

    @property
    def peers(self) -> list[Run]:
        """The runs with these settings and a lower seed, that have a snapshot at this step.

        A measure that compares a run with each of them covers every pair once. Those that are in
        another shard, or are trained later, are left out.
        """
        results, reads = self._results, self._reads if self._is_being_measured else None
        specs = [x for x in results.specs.values() if x.point == self._spec.point]
        specs = [x for x in specs if x.seed < self.seed and x.id in results.rows]
        runs = [Run(results, x, self.step, reads) for x in sorted(specs, key=lambda x: x.seed)]
        return [run for run in runs if run.step in run.steps and run.status != "diverged"]

    def _snapshot(self) -> int:
        snapshot = self._results.progress_of(self.id).snapshot_of(self.id, self.step)
        if snapshot is None:
            raise UsageError(
                f"Run {self.id} ({self.status}) has no snapshot at step {self.step}; it has "
                f"{self.steps or 'none'}. Snapshots are chosen by train.snapshot_steps."
            )
        return snapshot

    @cached_property
    def _config(self) -> dict[str, Any]:
        return self._results.sweep.config_of(self._spec)

    @property
    def _compiled(self) -> CompileGroup:
        if (compile_group := self._results.compile_group(self._spec)) is None:
            raise UsageError(
                "This study trains nothing, so its runs have no model, data or weights."
            )
        self._reads.add(TASK)
        self._results.check_task(self._spec, is_stored=self._is_being_measured)
        return compile_group

    @property
    def _task(self) -> Task:
        return self._compiled.task

    @property
    def _settings(self) -> dict[str, Any]:
        return {key: self._config.get(key, x) for key, x in self._task.settings.items()}

    @cached_property
    def _state(self) -> State:
        import jax

        snapshot = self._snapshot()
        if self._results.trains_nothing:
            _ = self._task  # explains
        group, row = self._results.rows[self.id]
        state: State = jax.tree.map(lambda leaf: leaf[row], self._results.state(group, snapshot))
        return state
