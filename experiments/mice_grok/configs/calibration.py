"""Does the trend test find learning, and stay quiet when only the number of neurons drifts?

    mechinterp run mice_grok/calibration [--scale=quick|cpu|paper]

Each seed simulates a cohort. Expect about 5% of false alarms at equal counts, and far more without.

quick   40 cohorts: about 85 s
cpu     350 cohorts, 300 of them without learning: about 10 minutes
paper   2,200 cohorts of 18 days
"""

from ml_collections import ConfigDict

import mechinterp as mi

from .. import cohort
from ..claims.recordings import CALIBRATION, LEARNING
from ..figures.recordings import rejection_rates
from ..measures.days import calibration


def _check(config: ConfigDict) -> None:
    mi.Bounds(1).check("draws", config.draws)
    cohort.simulate(config.simulation, 0)


STUDY = mi.Study(
    measures=[mi.Measure(calibration, version=1)],
    figures=[rejection_rates],
    claims=CALIBRATION,
    check=_check,
)


def get_config(scale: str) -> ConfigDict:
    config = ConfigDict()
    config.simulation = cohort.settings(days=18 if scale == "paper" else 6)
    config.draws = {"quick": 2, "cpu": 3, "paper": 50}[scale]  # at equal counts, for each session
    config.seeds, learners = {"quick": (30, 10), "cpu": (300, 50), "paper": (2_000, 200)}[scale]
    config.sweep = [
        {LEARNING: [0.0]},
        {LEARNING: [config.simulation.learning], "seed": range(learners)},
    ]
    return config
