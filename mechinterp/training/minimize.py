"""The task of minimising any loss. The gradient is taken here, for `supervised` too."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree

from ..errors import Bounds, UsageError, require_function, require_integer, unknown_name
from ..models.model import AnyModel
from ..models.weights import mask_of
from . import stacks
from .minibatches import reshuffled_minibatch
from .optimizers import AnyOptimizer, Optimizer, UpdateRule, as_update_rule, extra_arguments
from .task import Context, Metrics, State, Stop, Task

Loss = Callable[[PyTree, Context], Any]


def minimize(
    init: Callable[[Context], PyTree],
    loss: Loss,
    optimizer: AnyOptimizer | None = None,
    *,
    data: PyTree = None,
    batch_size: int | None = None,
    settings: Mapping[str, float] | None = None,
    bounds: Mapping[str, Bounds] | None = None,
    evaluate: Callable[[State, Context], Metrics] | None = None,
    frozen: Sequence[str] = (),
    constrain: Callable[[PyTree], PyTree] | None = None,
    model: AnyModel | None = None,
    stop: Stop | None = None,
) -> Task:
    """A `Task` that descends the gradient of any loss, which is logged as `train_loss`.

    Args:
        init: `init(context)` returns the weights, or a `State` if a run has `extras` or a `split`
            of its own. The optimiser's state is added for you.
        loss: `loss(params, context)` returns a number; or that and a dict of metrics to log; or
            those and the new `extras`. It finds the present ones in `context.extras`.
            `context.training` tells a step from an evaluation.
        optimizer: an `Optimizer`, any optax rule, or a function from the context to one. AdamW at a
            rate of 1e-3 by default.
        data: arrays that all runs share, as `context.data`.
        batch_size: if given, a step's `context.data` is that many rows of each array, reshuffled
            every epoch. An evaluation's is all of it.
        settings: numbers of your own that can be swept, by name, with their default values. They
            arrive in `context.settings`.
        bounds: the `Bounds` of each of those settings, by name. By default any finite number will
            do.
        evaluate: `evaluate(state, context)` returns more metrics.
        frozen: weights that keep their initial values, by path: "embed/W_E", "*/attn/*".
        constrain: `constrain(params)` returns the weights to keep after each update, to hold a norm
            or a sign.
        model: what the weights belong to, so that runs have a `network`.
        stop: `stop(metrics)` ends a run at the first evaluation where it is true. It is traced, so
            join conditions with & and |.

    Example:
        >>> def loss(weight, context):
        ...     return (weight - context.settings["target"]) ** 2
        >>> sgd = mi.Optimizer("sgd", learning_rate=0.25)
        >>> task = mi.minimize(lambda context: 0.0, loss, sgd, settings={"target": 1.0})
        >>> trained = mi.train(task, seeds=1, steps=20, sweep={"target": [2, 3]}, progress=False)
        >>> trained.params().round(3).tolist()
        [2.0, 3.0]
    """
    require_function("init", init, "context")
    require_function("loss", loss, "params", "context")
    if evaluate is not None:
        require_function("evaluate", evaluate, "state", "context")
    if constrain is not None:
        require_function("constrain", constrain, "params")
    if batch_size is not None:
        require_integer(
            "batch_size", batch_size, 1, stacks.length(data, "With batch_size, the data")
        )
    rule = as_update_rule(optimizer)
    descent = _Descent(init, loss, rule, batch_size, evaluate, frozen, constrain)
    return Task(
        descent.init,
        descent.step,
        descent.evaluate,
        settings={**rule.settings, **(settings or {})},
        bounds={**rule.bounds, **(bounds or {})},
        data=data,
        model=model,
        reads_total_steps=rule.reads_total_steps,
        loss=descent.on_examples,
        examples=None if batch_size is None else operator.attrgetter("data"),
        stop=stop,
        restart=None if isinstance(rule, Optimizer) else descent.restart,  # a preset starts at zero
    )


class _Settings(dict[str, Any]):
    def __missing__(self, key: str) -> NoReturn:
        raise unknown_name("setting", key, self)


jax.tree_util.register_pytree_node(
    _Settings, lambda settings: ([dict(settings)], None), lambda _, parts: _Settings(*parts)
)


def _for_the_user(context: Context, *, training: bool) -> Context:
    return context._replace(settings=_Settings(context.settings), training=training)


def _overrides(optimizer: UpdateRule, method: str) -> bool:
    """A user's subclass of `Optimizer` may have its own `init` or `update`."""
    return getattr(type(optimizer), method) is not getattr(UpdateRule, method)


@dataclass(frozen=True)
class _Descent:
    first_state: Callable[[Context], PyTree]
    loss: Loss
    optimizer: UpdateRule
    batch_size: int | None
    more_metrics: Callable[[State, Context], Metrics] | None
    frozen: Sequence[str]
    constrain: Callable[[PyTree], PyTree] | None

    def init(self, context: Context) -> State:
        context = _for_the_user(context, training=False)
        try:
            made = self.first_state(context)
        except TypeError as error:
            if Context.__name__ not in str(error):
                raise
            raise UsageError("init is given a context. Its random key is context.key.") from error
        return self.restart(made if isinstance(made, State) else State(made), context)

    def restart(self, state: State, context: Context) -> State:
        params = jax.tree.map(jnp.asarray, state.params)  # some rules refuse a Python number
        rule = (
            self.optimizer if _overrides(self.optimizer, "init") else self.optimizer.rule(context)
        )
        return state._replace(optimizer=rule.init(params))

    def step(self, state: State, context: Context) -> State:
        context = _for_the_user(context.of(state), training=True)
        if self.batch_size:
            count = stacks.length(context.data, "The data")
            rows = reshuffled_minibatch(context.data_key, context.step, count, self.batch_size)
            context = context._replace(data=jax.tree.map(lambda leaf: leaf[rows], context.data))

        def loss_and_extras(params: PyTree) -> tuple[Array, PyTree]:
            value, _, extras = self.outcome(params, context)
            return value, extras

        (value, extras), gradients = jax.value_and_grad(loss_and_extras, has_aux=True)(state.params)
        gradients = self._without_frozen(gradients)

        def value_at(params: PyTree) -> Array:
            return self.value(params, context)

        def gradients_at(params: PyTree) -> PyTree:
            return self._without_frozen(jax.grad(value_at)(params))

        if _overrides(self.optimizer, "update"):
            moved, moments = self.optimizer.update(
                gradients, state.optimizer, state.params, context
            )
            updates = optax.tree.sub(moved, state.params)
        else:
            extra = extra_arguments(state.optimizer, value, gradients, value_at, gradients_at)
            rule = optax.with_extra_args_support(self.optimizer.rule(context))
            updates, moments = rule.update(gradients, state.optimizer, state.params, **extra)
        # Again, since weight decay acts without a gradient.
        params = optax.apply_updates(state.params, self._without_frozen(updates))
        if self.constrain:
            params = self.constrain(params)
        return State(params, moments, extras, state.split)

    def evaluate(self, state: State, context: Context) -> Metrics:
        context = _for_the_user(context.of(state), training=False)
        value, metrics, _ = self.outcome(state.params, context)
        more = self.more_metrics(state, context) if self.more_metrics else {}
        return {"train_loss": value, **metrics, **more}

    def value(self, params: PyTree, context: Context) -> Float[Array, ""]:
        return self.outcome(params, context)[0]

    def on_examples(self, params: PyTree, context: Context) -> Float[Array, ""]:
        rows = context.data if context.batch is None else context.batch
        return self.value(params, context._replace(data=rows))

    def outcome(self, params: PyTree, context: Context) -> tuple[Float[Array, ""], Metrics, PyTree]:
        """The loss, its metrics and the new extras, whichever of them it returns."""
        returned = self.loss(params, context)
        value, *rest = returned if isinstance(returned, tuple) else (returned,)
        if len(rest) > 2 or not all(isinstance(part, Mapping) for part in rest):
            raise UsageError(
                "A loss must return a number, or (number, metrics), or (number, metrics, extras), "
                "where metrics and extras are dicts."
            )
        if not isinstance(value, jax.Array | float) or jnp.ndim(value):
            found = jax.tree.map(jnp.shape, value)
            raise UsageError(f"A loss must be a scalar; got the shape {found}. Take its mean.")
        if not jnp.issubdtype(jnp.result_type(value), jnp.floating):
            raise UsageError(f"A loss must be a real number; got {jnp.result_type(value)}.")
        metrics, extras = rest[0] if rest else {}, rest[1] if len(rest) == 2 else context.extras
        return jnp.asarray(value), metrics, extras

    def _without_frozen(self, changes: PyTree) -> PyTree:
        if not self.frozen:
            return changes
        freeze = optax.freeze(mask_of(changes, self.frozen))  # which has no state to store
        return freeze.update(changes, freeze.init(changes))[0]
