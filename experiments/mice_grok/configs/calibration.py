"""Does the trend test find learning, and stay quiet when days are correlated and the yield drifts?

    mechinterp run mice_grok/calibration [--scale=quick|cpu|paper]

Each seed simulates a cohort. Expect about 5% of false alarms, and far more if days are taken as
independent or counts are not made equal.

quick   40 cohorts of 6 days: about 85 s
cpu     3,300 cohorts of 18 days, 3,000 of them without learning: about an hour
paper   6,600 cohorts, with 50 draws at equal counts
"""

from ml_collections import ConfigDict

import mechinterp as mi

from .. import cohort
from ..claims.calibration import CLAIMS
from ..cohort import LEARNING, PERSISTENCE
from ..figures.calibration import rejection_rates
from ..measures.days import calibration


def _check(config: ConfigDict) -> None:
    mi.Bounds(1).check("draws", config.draws)
    cohort.simulate(config.simulation, 0)


STUDY = mi.Study(
    measures=[mi.Measure(calibration, version=3)],
    figures=[rejection_rates],
    claims=CLAIMS,
    added_keys={PERSISTENCE: 0.0},
    check=_check,
)


def get_config(scale: str) -> ConfigDict:
    config = ConfigDict()
    config.simulation = cohort.settings(days=6 if scale == "quick" else 18)
    config.draws = {"quick": 2, "cpu": 3, "paper": 50}[scale]  # at equal counts, for each session
    config.seeds, learners = {"quick": (30, 10), "cpu": (1_000, 100), "paper": (2_000, 200)}[scale]
    # By a pilot on other seeds, these correlate the measures' days at about 0, 0.3 and 0.5.
    correlated = {} if scale == "quick" else {PERSISTENCE: [0.0, 0.4, 0.7]}
    config.sweep = [
        {LEARNING: [0.0]} | correlated,
        {LEARNING: [config.simulation.learning], "seed": range(learners)} | correlated,
    ]
    return config
