"""Whether other libraries still train the same way.

Traces made by different libraries differ even where they compute the same. So a group notes how its
first run's weights move in a few steps, before rounding can grow, and those steps are taken again.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from ...training.schedule import Schedule
from ...training.stacks import is_key
from ...training.trainer import FIRST_STEPS, Chunk, Trainer

_PROJECTIONS = 4
_LENGTH_TOLERANCE, _DIRECTION_TOLERANCE = 0.02, 0.1  # Adam magnifies a gradient's rounding


class FirstSteps:
    """Shown each chunk, it gives the lengths of the start and the move, and the direction."""

    def __init__(self) -> None:
        self._start: Float[np.ndarray, "weight"] | None = None
        self.summary: list[float] | None = None

    def see(self, chunk: Chunk) -> None:
        if chunk.step == 0:
            self._start = _first_run(chunk)
        elif chunk.step == FIRST_STEPS and self._start is not None:
            move = _first_run(chunk) - self._start
            lengths = [float(np.sqrt(each @ each)) for each in (self._start, move)]
            chirp = np.arange(1.0, len(move) + 1) ** 2
            direction = [move @ np.cos(k * chirp) for k in range(1, _PROJECTIONS + 1)]
            summary = [*lengths, *(float(each) / (lengths[1] or 1) for each in direction)]
            self._start, self.summary = None, summary if np.isfinite(summary).all() else None


def moves_alike(
    trainer: Trainer, seed: int, config: Mapping[str, Any], steps: int, stored: Sequence[float]
) -> bool:
    population, first_steps = trainer.population([(seed, config)], 1), FirstSteps()
    carry, times = trainer.init(population, steps), Schedule(steps, eval_every=steps)
    for chunk in trainer.chunks(carry, population, times):
        first_steps.see(chunk)
        if chunk.step >= FIRST_STEPS:
            break
    if (found := first_steps.summary) is None:
        return False
    has_same_lengths = np.allclose(found[:2], stored[:2], rtol=_LENGTH_TOLERANCE, atol=0)
    return has_same_lengths and np.allclose(found[2:], stored[2:], atol=_DIRECTION_TOLERANCE)


def _first_run(chunk: Chunk) -> Float[np.ndarray, "weight"]:
    leaves = [leaf for leaf in jax.tree.leaves(chunk.carry.state.params) if not is_key(leaf)]
    return np.concatenate([[], *(np.asarray(leaf)[0].real.ravel() for leaf in leaves)], dtype=float)
