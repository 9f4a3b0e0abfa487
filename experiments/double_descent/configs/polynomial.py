"""Does the spike appear without noise, in a model that is nonlinear in its input?

    mechinterp run double_descent/polynomial [--scale=quick|cpu|paper]

Expect a test error near a million at degree 15, for 15 training points.

quick   30 repeats, as in the paper: about 5 s
cpu     200 repeats: about 10 s
paper   1,000 repeats
"""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.nonlinear import POLYNOMIAL, SIZE
from ..figures import polynomial
from ..measures.polynomial import MAX_POINTS, repeat
from ..repeats import Repeats


def _summary(runs: mi.Runs) -> dict[str, Any]:
    repeats = Repeats(runs)
    medians = np.median(repeats["test_mse"], axis=0)
    return {"median_test_mse": dict(zip(repeats.sizes.tolist(), medians, strict=True))}


STUDY = mi.Study(
    measures=[mi.Measure(repeat, version=1)],
    figures=[polynomial.double_descent, polynomial.example_fits],
    claims=POLYNOMIAL,
    summary=_summary,
    check=lambda config: mi.Bounds(2, MAX_POINTS).check(SIZE, config.task.train_size),
)


def get_config(scale: str) -> ConfigDict:
    config = ConfigDict()
    config.task = {"train_size": 15}
    config.seeds = {"quick": 30, "cpu": 200, "paper": 1_000}[scale]
    return config
