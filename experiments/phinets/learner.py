"""One run's weights, batch statistics and slow encoder, and the step that updates them."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree, UInt8

import mechinterp as mi

from .losses import Map, Method, Parts
from .networks import ENCODER, Siamese

Pixels = UInt8[Array, "batch height width channel"]

STATISTICS, RECENT = "batch_stats", "recent"
_KEPT = 0.9  # of a running statistic, at each pass


@dataclass(frozen=True)
class Learner:
    """`extras` has the batch statistics, a running mean of the loss, and any "slow" encoder."""

    model: Siamese
    method: Method
    optimizer: mi.Optimizer
    augmentation: mi.Augmentation
    side: int

    def init(self, key: PRNGKeyArray, pixels: Pixels) -> mi.State:
        """The running statistics start as those of these images, not at 0 and 1.

        Training soon forgets either, but this makes the untrained encoder a fair baseline.
        """
        views = self.augmentation.clean_views(pixels, self.side)

        def everything(model: Siamese, train: bool) -> list[Array]:
            z = model.part("f", views, train)
            return [model.part(name, z, train) for name in self.method.predictors]

        blank = self.model.init(key, False, method=everything)
        _, seen = self.model.apply(blank, True, method=everything, mutable=[STATISTICS])
        statistics = jax.tree.map(
            lambda old, new: (new - _KEPT * old) / (1 - _KEPT), blank[STATISTICS], seen[STATISTICS]
        )
        params, extras = blank["params"], {STATISTICS: statistics, RECENT: {"loss": jnp.nan}}
        if self.method.has_slow_encoder:
            extras["slow"] = {"params": _encoder(params), STATISTICS: _encoder(statistics)}
        return mi.State(
            params, [self.optimizer.init(part) for part in _by_schedule(params)], extras
        )

    def views(self, key: PRNGKeyArray, pixels: Pixels) -> tuple[Array, Array, Array]:
        count = 2 if self.method.third_view == "clean" else 3
        copies = self.augmentation.random_views(key, jnp.tile(pixels, (count, 1, 1, 1)), self.side)
        x1, x2, *third = jnp.split(copies, count)
        return third[0] if third else self.augmentation.clean_views(pixels, self.side), x1, x2

    def loss(
        self, params: PyTree, extras: Any, views: tuple[Array, Array, Array]
    ) -> tuple[Array, PyTree]:
        """And the extras, with the statistics that its passes leave."""
        fast, slow = (
            {"params": params, STATISTICS: extras[STATISTICS]},
            dict(extras.get("slow", {})),
        )

        def passing(variables: dict[str, PyTree], name: str) -> Map:
            def apply(x: Array) -> Array:
                y, changed = self.model.apply(
                    variables, name, x, True, method="part", mutable=[STATISTICS]
                )
                variables.update(changed)
                return jnp.asarray(y)

            return apply

        parts = Parts(
            passing(fast, "f"), passing(fast, "h"), passing(fast, "g"), passing(slow, "f")
        )
        value = self.method.loss(parts, *views)
        earlier = jnp.where(jnp.isnan(extras[RECENT]["loss"]), value, extras[RECENT]["loss"])
        recent = {"loss": _KEPT * earlier + (1 - _KEPT) * value}
        return value, {STATISTICS: fast[STATISTICS], RECENT: recent} | (
            {"slow": slow} if slow else {}
        )

    def step(
        self,
        state: mi.State,
        context: mi.Context,
        views: tuple[Array, Array, Array],
        is_later_task: Array,
    ) -> mi.State:
        """The slow encoder moves towards the weights from before the update."""
        ema, params, extras = self.method.ema, state.params, dict(state.extras or {})
        is_reversed = self.method.name == "rm_simsiam"
        if is_reversed:  # it blends both ways, and before its slow pass
            share = jnp.where(is_later_task, ema, 1)
            params = params | _blend(_encoder(params), extras["slow"]["params"], share)
            extras = _follow(extras, params, ema)
        gradients, extras = jax.grad(self.loss, has_aux=True)(state.params, extras, views)
        if self.method.has_slow_encoder and not is_reversed:
            extras = _follow(extras, params, ema)

        at_peak = dataclasses.replace(self.optimizer, schedule="constant", warmup_steps=0)
        groups = zip(
            (self.optimizer, at_peak),
            _by_schedule(gradients),
            state.optimizer,
            _by_schedule(params),
            strict=True,
        )
        (scheduled, first), (predictor, second) = (
            rule.update(own_gradients, moments, weights, context)
            for rule, own_gradients, moments, weights in groups
        )
        return state._replace(
            params=scheduled | predictor, optimizer=[first, second], extras=extras
        )


def _encoder(tree: PyTree) -> PyTree:
    return {name: tree[name] for name in ENCODER}


def _by_schedule(tree: PyTree) -> tuple[PyTree, PyTree]:
    """What follows the schedule, and h, which stays at the peak rate."""
    return {k: v for k, v in tree.items() if k != "h"}, {k: v for k, v in tree.items() if k == "h"}


def _blend(kept: PyTree, other: PyTree, share: float | Array) -> PyTree:
    return jax.tree.map(lambda a, b: share * a + (1 - share) * b, kept, other)


def _follow(extras: dict[str, PyTree], params: PyTree, ema: float) -> dict[str, PyTree]:
    slow = extras["slow"]
    return extras | {"slow": slow | {"params": _blend(slow["params"], _encoder(params), ema)}}
