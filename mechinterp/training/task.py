"""What the trainer trains: pure functions that make a state, take a step and evaluate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from ..errors import Bounds, UsageError, require_function, require_integer
from ..models.model import AnyModel
from ..models.network import Network

DATA_SEED = "task.data_seed"


class OwnSetting(float):
    """One of an optimiser's numbers. Its identity says whose a task's setting is."""


@jax.tree_util.register_static
class SettingOwners:
    """Tells an optimiser whether a setting of the task is its own, or another optimiser's."""

    def __init__(self, settings: Mapping[str, float]) -> None:
        self._listed = {key: x for key, x in settings.items() if isinstance(x, OwnSetting)}
        self._with_owner_at_work: set[str] = set()
        self._lent: set[str] = set()
        self.has_met_another = False

    def follows(self, key: str, own: float) -> bool:
        """An equal optimiser stands in for the listed one, as long as that is never used itself."""
        if key not in self._listed:
            return True
        if self._listed[key] is own:
            self._with_owner_at_work.add(key)
            return True
        self.has_met_another = True
        if self._listed[key] != own or key in self._with_owner_at_work:
            return False
        self._lent.add(key)
        return True

    def has_erred(self) -> bool:
        """Whether an owner has turned up after its stand-in, since this was last asked."""
        erred, self._lent = self._lent & self._with_owner_at_work, set()
        return bool(erred)


class State(NamedTuple):
    """Everything that one run carries from step to step.

    Attributes:
        params: the weights.
        optimizer: whatever only training needs. Snapshots leave it out.
        extras: other variables by collection name: batch statistics, a slow copy of the weights.
        split: the data that this run drew for itself, from `Context.data_key`.
    """

    params: PyTree
    optimizer: PyTree = None
    extras: Mapping[str, PyTree] | None = None
    split: PyTree = None


class Context(NamedTuple):
    """What a task's functions are told about the run and the moment.

    Attributes:
        key: a random key, fresh for each step and each of the task's functions. Of the run, it
            depends on the seed alone.
        data_key: a random key that is the same at every step. It follows `task.data_seed` where
            that is set, else the seed.
        step: the number of updates made so far.
        total_steps: the length of the run. None unless the task sets `reads_total_steps`.
        settings: this run's value of each of `Task.settings`.
        data: `Task.data`, passed as an argument so that it is never compiled in as a constant.
        extras: the state's `extras`, for a loss, which is given only the weights.
        split: the state's `split`, likewise.
        owners: for optimisers, so that two do not share a learning rate by accident.
        training: a plain bool: true in a step, and false in `init`, an evaluation and `Run.loss`.
        batch: for `Task.loss`: rows of `Task.examples` to take it on, in place of all.
    """

    key: PRNGKeyArray
    data_key: PRNGKeyArray
    step: Int[Array, ""]
    total_steps: Int[Array, ""] | None
    settings: Mapping[str, Float[Array, ""]]
    data: PyTree
    extras: Any = None
    split: PyTree = None
    owners: SettingOwners | None = None
    training: bool = False
    batch: PyTree = None

    def of(self, state: State) -> Self:
        """With this state's `extras` and `split`."""
        return self._replace(extras=state.extras, split=state.split)


Update = Callable[[State, Context], State]
Metrics = Mapping[str, Float[Array, ""]]
Stop = Callable[[Metrics], Any]


@dataclass(frozen=True)
class Phase:
    """A later stage of training, for `Task.phases`. It may change no shape.

    Attributes:
        start: it begins once this many updates have been made. At least 1.
        enter: `enter(state, context)` changes the state once, after that step's evaluation and
            snapshot.
        step: `step(state, context)` replaces the task's step from then on. By default the step
            stays as it was.
    """

    start: int
    enter: Update | None = None
    step: Update | None = None


@dataclass(frozen=True)
class Stream:
    """Data too large for memory, which all runs share and which is read in blocks.

    Attributes:
        steps: how many steps each block serves.
        load: `load(b)` gives arrays for the steps from b · steps on. They take the place of those
            with the same names and shapes in `Task.data`, a dict. It must depend on b alone, so
            that a resumed run reads what an unbroken one does. It is called from another thread, a
            block ahead.
    """

    steps: int
    load: Callable[[int], Mapping[str, PyTree]]


@dataclass(frozen=True, eq=False)
class Task:
    """A training problem, written for one run. The trainer vmaps it over runs.

    Args:
        init: `init(context)` returns the first `State`.
        step: `step(state, context)` returns the state after one update, with the same shapes.
        evaluate: `evaluate(state, context)` returns scalar metrics by name.
        settings: the settings that change no shape, with their default values. They arrive as
            arrays in `Context.settings`, so runs that differ only in these share one program. This
            is the one place that says what vmaps.
        bounds: the `Bounds` of each of those settings, by name. By default any finite number will
            do.
        data: arrays that all runs share.
        model: the model that analyses use. A setting `model.NAME` sets its field NAME.
        phases: later stages of training, in order.
        reads_total_steps: whether a schedule depends on the length of the run. Such a run cannot be
            extended.
        float64: trace and run with 64-bit types enabled, for this task alone.
        stream: the part of the data that is read as training goes. Only `step` may use it.
        shortcuts: settings with a value at which the step is cheaper. A group whose runs all have
            it gets a program of its own, in which that setting is a plain number.
        loss: `loss(params, context)` is the training loss, for `Run.loss`.
        stop: a run ends at the first evaluation whose metrics make this true. It is traced, so join
            conditions with & and |. Its value is logged as `stopped`.
        restart: `restart(state, context)` is called once on a run that is given other weights than
            `init` made, where the optimiser's first state depends on them.
        examples: `examples(context)` gives the arrays over whose rows `loss` is a mean. It must
            then follow `context.batch`.
    """

    init: Callable[[Context], State]
    step: Update
    evaluate: Callable[[State, Context], Metrics]
    settings: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, Bounds] = field(default_factory=dict)
    data: PyTree = None
    model: AnyModel | None = None
    phases: Sequence[Phase] = ()
    reads_total_steps: bool = False
    float64: bool = False
    stream: Stream | None = None
    shortcuts: Mapping[str, float] = field(default_factory=dict)
    loss: Callable[[PyTree, Context], Float[Array, ""]] | None = None
    stop: Stop | None = None
    restart: Update | None = None
    examples: Callable[[Context], PyTree] | None = None

    def __post_init__(self) -> None:
        if self.stop is not None:
            require_function("stop", self.stop, "metrics")
        self.check_settings(self.settings)
        if self.stream:
            require_integer("A stream's steps", self.stream.steps, 1)
            if not isinstance(self.data, dict):
                raise UsageError("A task with a stream needs a dict as its data.")
        earliest = 1
        for phase in self.phases:
            require_integer("Each phase's start", phase.start, earliest)
            earliest = phase.start + 1

    def check_settings(self, values: Mapping[str, Any]) -> None:
        for key in self.settings.keys() & values.keys():
            self.bounds.get(key, Bounds()).check(key, values[key])

    def shortcuts_at(self, *configs: Mapping[str, Any]) -> frozenset[str]:
        """Those that runs with these settings could all take."""
        return frozenset(
            key
            for key, value in self.shortcuts.items()
            if all(config.get(key, self.settings[key]) == value for config in configs)
        )

    def step_at(self, step: int) -> Update:
        """That of the phase in force after this many updates."""
        own = [phase.step for phase in self.phases if phase.step and phase.start <= step]
        return own[-1] if own else self.step

    def network(self, state: State, settings: Mapping[str, ArrayLike]) -> Network:
        if self.model is None:
            raise UsageError("This task has no `model`, so its runs have weights but no network.")
        return Network(self.model, state.params, state.extras or {}, model_fields(settings))


def model_fields(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings named `model.NAME`, by NAME."""
    prefix = "model."
    return {key[len(prefix) :]: value for key, value in settings.items() if key.startswith(prefix)}


def with_weights(fresh: State, params: PyTree, extras: PyTree) -> State:
    """`fresh` with these weights, and these extras if there are any, in its own types."""

    def cast(ours: PyTree, theirs: PyTree) -> PyTree:
        return jax.tree.map(lambda like, leaf: leaf.astype(like.dtype), ours, theirs)

    extras = cast(fresh.extras, extras) if extras else fresh.extras
    return fresh._replace(params=cast(fresh.params, params), extras=extras)
