"""Optax rules whose numbers vmap: a preset with its schedules, and any other."""

import abc
import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PyTree

from ..errors import Bounds, UsageError, require_choice, require_function, require_integer
from .task import Context, OwnSetting

_NEVER_NEGATIVE = ("learning_rate", "weight_decay")
_NAMES_OF_NUMBERS = (*_NEVER_NEGATIVE, "lr", "rate", "eta", "alpha", "step_size", "peak", "wd")


class UpdateRule(abc.ABC):
    """An optax rule that is made anew inside each step, from that run's settings."""

    section: str

    @property
    @abc.abstractmethod
    def numbers(self) -> Mapping[str, float]:
        """Those that can be swept, by name."""

    @abc.abstractmethod
    def rule(self, context: Context | None = None) -> optax.GradientTransformation:
        """The optax rule of this run at this step."""

    @property
    def settings(self) -> dict[str, float]:
        """The numbers that can be swept, by key: what a task lists in `Task.settings`."""
        return {f"{self.section}.{name}": x for name, x in self.numbers.items()}

    @property
    def bounds(self) -> dict[str, Bounds]:
        """For `Task.bounds`."""
        names = [name for name in self.numbers if name in _NEVER_NEGATIVE]
        return {f"{self.section}.{name}": Bounds(0) for name in names}

    @property
    def reads_total_steps(self) -> bool:
        """Whether the schedule depends on the length of the run, for `Task.reads_total_steps`."""
        return False

    def init(self, params: PyTree, context: Context | None = None) -> PyTree:
        """The optimiser's first state, for `State.optimizer`.

        Args:
            params: the weights that it will update.
            context: the one that the task's `init` is given. It is needed only if the state depends
                on a swept number.
        """
        return self.rule(context).init(params)

    def update(
        self, gradients: PyTree, state: PyTree, params: PyTree, context: Context
    ) -> tuple[PyTree, PyTree]:
        """Make one update, and return the new weights and the optimiser's new state.

        Args:
            gradients: the loss's, in the shape of the weights.
            state: the optimiser's own, from `init` or the last update.
            params: the weights before the update.
            context: the one that the task's `step` is given, for the step and the run's settings.
        """
        updates, state = self.rule(context).update(gradients, state, params)
        return optax.apply_updates(params, updates), state

    def _numbers_of_run(self, context: Context | None) -> dict[str, Any]:
        """The run's own, where the task lists them as this optimiser's."""
        numbers: dict[str, Any] = {name: float(own) for name, own in self.numbers.items()}
        for name, own in self.numbers.items():
            key = f"{self.section}.{name}"
            if context and (context.owners is None or context.owners.follows(key, own)):
                numbers[name] = context.settings.get(key, numbers[name])
        return numbers


@dataclass(frozen=True)
class Optimizer(UpdateRule):
    """AdamW, Adam or SGD with a schedule. `Optimizer.of` takes any other optax rule.

    With learning rate η, weight decay λ and gradient g:

    - "adamw": θ ← θ − η (Adam(g) + λθ).
    - "adam": θ ← θ − η Adam(g + 2λθ), which is Adam on the loss plus λ Σθ².
    - "sgd": v ← momentum · v + g + λθ, then θ ← θ − ηv.

    Args:
        name: "adamw", "adam" or "sgd".
        learning_rate: η at its peak. It can be swept in one compiled program.
        weight_decay: λ. It covers every parameter, biases included, and can be swept too.
        beta1: the decay of Adam's mean of the gradients.
        beta2: the decay of Adam's mean of their squares.
        epsilon: what Adam adds to the root of that, before it divides.
        momentum: SGD's, from 0 to below 1. Adam ignores it.
        schedule: after the warm-up, η stays "constant", or goes to 0 at the last step along a
            "linear" or a half-"cosine" path. "drop" divides it by ten for the last quarter.
        warmup_steps: η first rises from 0 as step / warmup_steps.
        section: its settings are `section`.learning_rate and `section`.weight_decay. Give a task's
            second optimiser a section of its own, to sweep it too. One that is made from the first
            by `dataclasses.replace` shares its settings.
    """

    name: str = "adamw"
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    momentum: float = 0.0
    schedule: str = "constant"
    warmup_steps: int = 0
    _: KW_ONLY
    section: str = "optimizer"

    bounds: ClassVar[dict[str, Bounds]] = {
        "optimizer.learning_rate": Bounds(0),
        "optimizer.weight_decay": Bounds(0),
    }

    def __post_init__(self) -> None:
        require_choice("optimizer.name", self.name, ("adamw", "adam", "sgd"))
        require_choice(
            "optimizer.schedule", self.schedule, ("constant", "linear", "cosine", "drop")
        )
        require_integer("optimizer.warmup_steps", self.warmup_steps, 0)
        for name in ("beta1", "beta2", "momentum"):
            Bounds(0, 1, include_high=False).check(f"optimizer.{name}", getattr(self, name))
        for name in ("learning_rate", "weight_decay", "epsilon"):
            Bounds(0).check(f"optimizer.{name}", getattr(self, name))
        vars(self).update({name: _owned(value) for name, value in self.numbers.items()})
        vars(self)["bounds"] = super().bounds  # the class's own are those of the usual section

    @staticmethod
    def of(
        rule: Callable[..., optax.GradientTransformation],
        /,
        *,
        section: str = "optimizer",
        **numbers: Any,
    ) -> UpdateRule:
        """An optimiser from any optax rule, whose numbers can be swept in one compiled program.

        Args:
            rule: a function that makes the rule, such as `optax.lion`. It is called as
                `rule(**numbers)`.
            section: the first part of its settings' keys, as in "optimizer.b1".
            **numbers: the rule's arguments. Each float becomes a setting. Whole numbers and other
                arguments are passed on as they are, so write 0.0 for a number to sweep.

        Example:
            >>> import optax
            >>> lion = mi.Optimizer.of(optax.lion, learning_rate=1e-3, b1=0.9)
            >>> lion.settings  # the keys that `train` can sweep
            {'optimizer.learning_rate': 0.001, 'optimizer.b1': 0.9}
        """
        if not callable(rule):
            raise UsageError(
                "Optimizer.of takes a function that makes an optax rule, as in "
                f"Optimizer.of(optax.lion, learning_rate=1e-3); got a {type(rule).__name__}."
            )
        swept = {
            name: _owned(x) for name, x in numbers.items() if isinstance(x, float | np.floating)
        }
        made = _Custom(lambda _, **own: rule(**numbers | own), swept, section)
        for name, value in swept.items():
            made.bounds.get(f"{section}.{name}", Bounds()).check(f"{section}.{name}", value)
        _check_traceable(rule, numbers, swept)
        return made

    @property
    def numbers(self) -> Mapping[str, float]:
        return {"learning_rate": self.learning_rate, "weight_decay": self.weight_decay}

    @property
    def reads_total_steps(self) -> bool:
        """Whether the schedule depends on the length of the run, for `Task.reads_total_steps`."""
        return self.schedule != "constant"

    def rule(self, context: Context | None = None) -> optax.GradientTransformation:
        """The optax rule of this run at this step. Stored checkpoints depend on its shape.

        Args:
            context: gives the step and the run's settings. Without it, the rule has the optimiser's
                own numbers and no schedule.
        """
        numbers = self._numbers_of_run(context)
        rate = numbers["learning_rate"] * (self._share_of_peak(context) if context else 1)
        return self._chain(rate, numbers["weight_decay"])

    def _share_of_peak(self, context: Context) -> Float[Array, ""]:
        """By hand, since optax's schedules cannot take a traced number of steps."""
        step, warmup = jnp.asarray(context.step).astype(float), self.warmup_steps
        rise = jnp.minimum(step / warmup, 1) if warmup else jnp.ones_like(step)
        if self.schedule == "constant":
            return rise
        if context.total_steps is None:
            raise TypeError(f"A {self.schedule} schedule needs Task(reads_total_steps=True).")
        elapsed = jnp.clip((step - warmup) / jnp.maximum(context.total_steps - warmup, 1), 0, 1)
        if self.schedule == "drop":
            return rise * jnp.where(elapsed < 0.75, 1, 0.1)
        fall = 1 - elapsed if self.schedule == "linear" else (1 + jnp.cos(jnp.pi * elapsed)) / 2
        return rise * fall

    def _chain(self, rate: float | Array, decay: float | Array) -> optax.GradientTransformation:
        if self.name == "sgd":
            sgd = optax.sgd(rate, momentum=self.momentum or None)
            return optax.chain(optax.add_decayed_weights(decay), sgd)
        moments = {"b1": self.beta1, "b2": self.beta2, "eps": self.epsilon}
        if self.name == "adam":
            return optax.chain(optax.add_decayed_weights(2 * decay), optax.adam(rate, **moments))
        return optax.adamw(rate, weight_decay=decay, **moments)


@dataclass(frozen=True, eq=False)
class _Custom(UpdateRule):
    make: Callable[..., Any]
    """Of the context and the numbers."""
    swept: Mapping[str, float]
    section: str

    @property
    def numbers(self) -> Mapping[str, float]:
        return self.swept

    def rule(self, context: Context | None = None) -> optax.GradientTransformation:
        return _checked_rule(self.make(context, **self._numbers_of_run(context)))


AnyOptimizer: TypeAlias = (
    UpdateRule | optax.GradientTransformation | Callable[[Context], optax.GradientTransformation]
)


def as_update_rule(optimizer: AnyOptimizer | None) -> UpdateRule:
    if optimizer is None or isinstance(optimizer, UpdateRule):
        return optimizer or Optimizer()
    if not callable(optimizer):
        rule = _checked_rule(optimizer)
        return _Custom(lambda _: rule, {}, "optimizer")
    if getattr(optimizer, "__module__", "").startswith(("optax", "mechinterp.training")):
        raise UsageError(
            f"The optimizer must be an optax rule, and {getattr(optimizer, '__name__', 'this')} is "
            "a function. Call it, or pass one that makes a rule to Optimizer.of."
        )
    require_function("An optimizer that is no optax rule", optimizer, "context")
    name = next(iter(inspect.signature(optimizer).parameters))
    if name in _NAMES_OF_NUMBERS:  # it would fail only deep inside optax
        raise UsageError(
            f"A function given as the optimizer is called with the context, not with {name}. "
            f"Write mi.Optimizer.of(function, {name}=0.001)."
        )
    return _Custom(optimizer, {}, "optimizer")


def extra_arguments(
    state: PyTree,
    value: Float[Array, ""],
    gradients: PyTree,
    value_fn: Callable[[PyTree], Array],
    grad_fn: Callable[[PyTree], PyTree],
) -> dict[str, Any]:
    """For a rule that looks at the loss. Some refuse what others need, so its state decides."""

    def holds(kind: type) -> bool:
        nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, kind))
        return any(isinstance(node, kind) for node in nodes)

    if holds(optax.LookaheadState):
        raise UsageError(
            "optax.lookahead is not supported, since it needs two copies of the weights in place "
            "of one. Keep them in the State of a Task of your own."
        )
    if holds(optax.contrib.SAMState):
        return {"grad_fn": lambda params, _: grad_fn(params)}
    if holds(optax.contrib.HutchinsonState):  # as in Sophia
        return {"obj_fn": value_fn}
    return {"value": value, "grad": gradients, "value_fn": value_fn}


def _owned(number: Any) -> OwnSetting:
    """One that comes from another optimiser, or from a study's config, stays shared."""
    return number if isinstance(number, OwnSetting) else OwnSetting(number)


def _checked_rule(rule: Any) -> optax.GradientTransformation:
    if not all(callable(getattr(rule, name, None)) for name in ("init", "update")):
        raise UsageError(
            "The optimizer must be a mechinterp.Optimizer or an optax rule, such as "
            f"optax.adam(1e-3); got {rule!r}."
        )
    return rule


def _check_traceable(
    rule: Callable[..., Any], numbers: Mapping[str, Any], swept: Mapping[str, float]
) -> None:
    def make(own: Mapping[str, Any]) -> None:
        _checked_rule(rule(**{**numbers, **own}))

    try:
        make({})
    except TypeError as error:
        raise UsageError(f"Optimizer.of cannot make its rule: {error}.") from error
    for name, value in swept.items():
        try:
            jax.eval_shape(make, {name: float(value)})
        except jax.errors.JAXTypeError as error:
            raise UsageError(
                f"This rule needs {name} as a plain number, so it cannot be swept in one program. "
                "For a schedule's peak, make the schedule with a peak of 1 and multiply: "
                "lambda step: peak * schedule(step). Otherwise fix it, with functools.partial."
            ) from error
