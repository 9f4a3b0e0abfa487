"""`init_from`: new runs that begin from other runs' weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np

from ..errors import UsageError
from ..training.task import State
from .axes import Axis, Grid
from .config import StudyConfig
from .sweep import PARENT_RUN, PARENT_STEP, Config

if TYPE_CHECKING:
    from .runs import Runs


def inherited_grid(parents: Runs, config: StudyConfig) -> tuple[Grid, Config]:
    """A row for each parent with its seed and swept settings, and the parents' fixed overrides."""
    sweep, known = parents._results.sweep, config.values()
    swept = [key for key in sweep.swept if key in known]
    rows = []
    for run in parents:
        run._require_snapshot()
        if run.step >= parents._results.progress_of(run._spec).diverged.get(run.id, math.inf):
            raise UsageError(
                f"Run {run.id} had diverged by step {run.step}. Branch from an earlier snapshot, "
                "or from runs.where({'status': 'done'})."
            )
        values = [config.coerce(key, sweep.setting(run._spec, key)) for key in swept]
        rows.append((run.id, run.step, run.seed, *values))
    fixed = [key for key in sweep.overridden if key in known and key not in swept]
    axis = Axis((PARENT_RUN, PARENT_STEP, "seed", *swept), rows)
    return Grid([axis]), {key: config.coerce(key, sweep.config[key]) for key in fixed}


def require_same_shapes(parents: Runs, config: Config, shapes: State) -> None:
    parent = parents._run(config[PARENT_RUN])
    theirs = jax.tree.map(np.shape, (parent.params, parent.extras))
    if theirs != jax.tree.map(lambda leaf: leaf.shape, (shapes.params, shapes.extras or {})):
        raise UsageError(
            f"The weights of run {parent.id} do not fit the new settings. "
            "A branch cannot change the shape of the model."
        )


def with_parent_weights(fresh: State, parents: Runs, configs: Sequence[Config]) -> State:
    """`fresh` with each run's parameters and extras taken from its parent.

    The optimiser starts anew, as the new settings may name a different one.
    """
    runs = [parents._run(config[PARENT_RUN]).at(config[PARENT_STEP]) for config in configs]
    params, extras = jax.tree.map(
        lambda like, *rows: np.stack(rows).astype(like.dtype),
        (fresh.params, fresh.extras or {}),
        *[(run.params, run.extras) for run in runs],
    )
    return fresh._replace(params=params, extras=extras or fresh.extras)
