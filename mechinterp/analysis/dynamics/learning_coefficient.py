"""The local learning coefficient: the effective dimension of the loss's basin, halved."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Integer, PRNGKeyArray, PyTree

from ...errors import Bounds, UsageError, require_integer
from ..chunks import is_traced, require_room
from ..sources import key_of
from ..statistics import student_margin
from .landscape import Landscape
from .langevin import Posterior, pilot, sample

FLAGS = {
    "diverged": "At every step size a chain's loss is not finite, or the loss is no mean.",
    "below_baseline": "The loss falls well below that of the weights, so they are at no minimum.",
    "chains_disagree": "The chains end at different levels. Take more steps, or more localization.",
    "not_level": "The estimate moves with the step size. Take more steps, or more localization.",
}

_GRID = (1, 1 / 2, 1 / 4)  # times the pilot's step size
_ATTEMPTS, _SLOWER = 3, 4
_BLOCKS = 50
_LEVEL, _NOT_LEVEL, _DISAGREEING = 0.05, 0.15, 0.25  # as shares of the estimate
_LEAST_BATCH, _GREATEST_BATCH = 256, 4096


class LearningCoefficient(NamedTuple):
    """An estimate of the local learning coefficient, with the checks on its chains.

    At most one of the four flags is up. If one is, the estimate and its interval are NaN.

    Attributes:
        value: the estimate.
        low, high: the ends of its 95% interval over chains.
        diverged: a flag. At every step size a chain's loss is not finite, or the loss is no mean.
        below_baseline: a flag. The loss falls well below that of the weights, so they are at no
            minimum.
        chains_disagree: a flag. The chains end at different levels.
        not_level: a flag. The estimate moves with the step size.
        descent: how far nβL falls from the weights without noise. It is part of the value.
        step_sizes: those that were tried, largest first.
        chosen: the index of the step size that gave the value.
        traces: nβ(L − L(w*)) along each chain, as means over 50 equal blocks of its steps:
            [step size, chain, block].
    """

    value: Float[Array, "*run"]
    low: Float[Array, "*run"]
    high: Float[Array, "*run"]
    diverged: Bool[Array, "*run"]
    below_baseline: Bool[Array, "*run"]
    chains_disagree: Bool[Array, "*run"]
    not_level: Bool[Array, "*run"]
    descent: Float[Array, "*run"]
    step_sizes: Float[Array, "*run size"]
    chosen: Integer[Array, "*run"]
    traces: Float[Array, "*run size chain block"]

    @property
    def flag(self) -> str | None:
        """The name of the flag that is up, if any."""
        return next((name for name in FLAGS if getattr(self, name)), None)

    def __repr__(self) -> str:
        if is_traced(self) or getattr(self.value, "shape", None) != ():
            return f"LearningCoefficient(value={self.value!r}, …)"
        found = f"{self.value:.4g} [{self.low:.4g}, {self.high:.4g}]"
        return f"<LearningCoefficient {f'{self.flag}: {FLAGS[self.flag]}' if self.flag else found}>"


def learning_coefficient(
    loss: Any,
    params: PyTree = None,
    data: PyTree = None,
    key: Any = None,
    *,
    localization: float = 0.1,
    steps: int = 4000,
    chains: int = 4,
    step_sizes: Sequence[float] | None = None,
    batch_size: int | None = None,
    chunk_size: int = 1024,
) -> LearningCoefficient:
    """The local learning coefficient: half the effective dimension of the loss's basin.

    λ̂ = nβ (E[L(w)] − L(w*)), with β = 1/ln n for n examples (Lau et al. 2023).

    w is drawn from exp(−nβ L(w) − γ/2 ‖w − w*‖²), by the second halves of Langevin chains. L(w*) is
    taken on all the data, at the bottom of the weights' own basin. The step size is the largest at
    which halving it changes the estimate by under 5%, or else that at which it changes least.
    A regular model of d weights has d/2. L must be a negative log likelihood, up to a constant.

    Args:
        loss: `loss(params, batch)`, a mean over examples. Or a `Run`, which brings its own weights,
            training examples and key.
        params: the weights, at or near a minimum.
        data: arrays with examples on the first axis.
        key: a random key or a seed, which draws the minibatches and the noise.
        localization: γ. A weight strays by about 1/√γ, so a network needs 100 or more.
        steps: the length of each chain, a multiple of 50.
        chains: how many run at each step size. At least 2.
        step_sizes: two or more values of ε. By default a pilot chain finds three.
        batch_size: the examples in each step of a chain. By default nβ/2, within 256 and 4,096; or
            all the data, if it is at most twice that.
        chunk_size: how many examples are taken at a time for the baseline.
    """
    landscape = Landscape.of(loss, params, data, chunk_size)
    key = key_of(loss, key)
    if landscape.data is None:
        raise UsageError(
            "The learning coefficient needs the examples that the loss is a mean over. A run has "
            "them if its task comes from supervised, or from minimize with a batch_size."
        )
    require_integer("The number of examples", landscape.count, 3)
    require_integer("chains", chains, 2)
    require_integer("steps", steps, _BLOCKS)
    if steps % _BLOCKS:
        raise UsageError(f"steps must be a multiple of {_BLOCKS}; got {steps}.")
    if not isinstance(localization, jax.Array):
        Bounds(1e-12).check("localization", localization)
    if batch_size is None:
        half = landscape.count / math.log(landscape.count) / 2
        batch_size = int(np.clip(half, _LEAST_BATCH, _GREATEST_BATCH))
        batch_size = landscape.count if landscape.count <= 2 * batch_size else batch_size
    require_integer("batch_size", batch_size, 1)
    sizes = None if step_sizes is None else _checked(step_sizes)
    shape = (3, chains, len(_GRID if sizes is None else sizes), len(landscape.centre))
    require_room("The chains' positions, momenta and gradients", shape, "Take fewer chains.")
    with jax.default_matmul_precision("highest"):
        found: LearningCoefficient = _estimate(
            landscape, key, localization, sizes, steps, chains, batch_size, chunk_size
        )
    return found


def _checked(step_sizes: Sequence[float]) -> Float[np.ndarray, "size"]:
    sizes = np.unique(np.asarray(step_sizes, np.float32))[::-1]
    if len(sizes) < 2 or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise UsageError(
            "step_sizes needs two or more positive numbers, so as to see where the estimate is "
            f"level; got {step_sizes}."
        )
    return sizes


@functools.partial(jax.jit, static_argnums=(4, 5, 6, 7))
def _estimate(
    landscape: Landscape,
    key: PRNGKeyArray,
    localization: Array,
    step_sizes: Float[Array, "size"] | None,
    steps: int,
    chains: int,
    batch_size: int,
    chunk_size: int,
) -> LearningCoefficient:
    n_beta = jnp.asarray(landscape.count / math.log(landscape.count))
    posterior = Posterior.around(landscape, n_beta, jnp.asarray(localization), chunk_size)
    pilot_key, chain_key = jax.random.split(key)
    step_size, bottoms = pilot(posterior, pilot_key, max(steps // 8, 80), batch_size)
    at_bottoms = jax.vmap(landscape.on_batch, (0, None))
    lowest = jnp.nanmin(landscape.mean(functools.partial(at_bottoms, bottoms), chunk_size))
    descent = jnp.fmax(n_beta * (posterior.baseline - lowest), 0)

    def traces_at(sizes: Float[Array, "size"]) -> Float[Array, "size chain block"]:
        chain = functools.partial(sample, posterior, step_sizes=sizes, steps=steps)
        keys = jax.random.split(chain_key, chains)
        energies = jax.vmap(lambda key: chain(key, batch_size=batch_size), out_axes=1)(keys)
        return energies.reshape(len(sizes), chains, _BLOCKS, -1).mean(axis=3)

    if step_sizes is None:
        sizes, traces = _until_stable(traces_at, step_size * jnp.asarray(_GRID), chains)
    else:
        sizes, traces = step_sizes, traces_at(step_sizes)
    return judged(jnp.where(landscape.is_mean, traces, jnp.nan), sizes, descent)


def _until_stable(
    traces_at: Callable[[Array], Array], sizes: Float[Array, "size"], chains: int
) -> tuple[Float[Array, "size"], Float[Array, "size chain block"]]:
    """A long chain can meet steeper walls than the pilot did. Then all go again, more slowly."""

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        return state[0] + 1, traces_at(sizes / _SLOWER ** state[0])

    def has_failed(state: tuple[Array, Array]) -> Bool[Array, ""]:
        return (state[0] < _ATTEMPTS) & ~jnp.isfinite(state[1][1:]).all()

    nothing = jnp.full((len(sizes), chains, _BLOCKS), jnp.nan, sizes.dtype)
    attempts, traces = jax.lax.while_loop(has_failed, attempt, (jnp.zeros((), int), nothing))
    return sizes / _SLOWER ** (attempts - 1), traces


def judged(
    traces: Float[Array, "size chain block"], step_sizes: Float[Array, "size"], descent: Array
) -> LearningCoefficient:
    """Choose among the step sizes, which fall, and raise the first flag that applies."""
    count = traces.shape[1]
    levels = traces[:, :, traces.shape[2] // 2 :].mean(axis=2) + descent
    means = levels.mean(axis=1)
    # Below a half, which is one weight's worth, a share of the estimate would be mere noise.
    scales = jnp.maximum(jnp.abs(means), 0.5)
    gaps = jnp.abs(jnp.diff(means)) / jnp.minimum(scales[:-1], scales[1:])
    chosen = jnp.argmin(jnp.where(jnp.isfinite(gaps), jnp.maximum(gaps, _LEVEL), jnp.inf))
    value, spread = means[chosen], levels[chosen].std(ddof=1)
    faults = jnp.stack(
        [
            ~jnp.isfinite(means).any(),
            (levels[chosen].min() < descent - 0.05) | (descent > 1 + value / 3),
            spread > _DISAGREEING * scales[chosen],
            ~(gaps[chosen] <= _NOT_LEVEL),
        ]
    )
    flags = faults & (jnp.cumsum(faults) == 1)
    value, margin = jnp.where(faults.any(), jnp.nan, value), student_margin(spread, count)
    interval = value, value - margin, value + margin
    return LearningCoefficient(*interval, *flags, descent, step_sizes, chosen, traces)  # type: ignore[call-arg]
