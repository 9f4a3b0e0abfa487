"""Are neurons sinusoids at any learning rate, penalty and depth? What do deeper layers hold?

    mechinterp run approximate_crt/robustness [--scale=quick|cpu|paper]

Expect clean sinusoids where the penalty is strong enough, and dead networks beyond that.

quick   48 runs at n = 31: about 45 s
cpu     400 runs at n = 31: about 4 minutes
paper   8,000 runs at n = 59: for an accelerator
"""

import numpy as np
from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.robustness import CLAIMS
from ..figures import robustness
from ..measures.census import CENSUS, substitution
from ..selection import outcomes
from ..task import (
    DEPTH,
    LEARNING_RATE,
    PENALTY,
    addition_task,
    use_published_sizes,
    working_settings,
)

STUDY = mi.Study(
    task=addition_task,
    measures=[CENSUS, mi.Measure(substitution, version=1)],
    figures=[robustness.deeper_layers, robustness.heat_maps],
    claims=CLAIMS,
    summary=outcomes,
)


def get_config(scale: str) -> ConfigDict:
    config = working_settings()
    config.seeds = {"quick": 4, "cpu": 5, "paper": 10}[scale]
    if scale == "paper":
        use_published_sizes(config)
        rates, penalties = _spaced(1e-5, 2.5e-3, 10), _spaced(1e-8, 1e-3, 20)
    else:
        config.task.modulus, config.model.width = 31, 128
        config.optimizer.schedule, config.train.steps = "drop", 4_000
        rates, penalties = _spaced(1e-3, 8e-3, 4), _spaced(1e-5, 1e-3, 5)
    if scale == "quick":
        config.sweep = [{DEPTH: [1, 2], LEARNING_RATE: rates[1::2], PENALTY: penalties[1:4]}]
    else:
        config.sweep = [{DEPTH: [1, 2, 3, 4], LEARNING_RATE: rates, PENALTY: penalties}]
    return config


def _spaced(low: float, high: float, count: int) -> list[float]:
    return [float(f"{value:.2g}") for value in np.geomspace(low, high, count)]
