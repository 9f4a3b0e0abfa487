"""Did a neural representation keep improving after behaviour stopped changing?

    mechinterp run mice_grok/recordings [--config.data.path=PATH] [--scale=quick|cpu|paper]

PATH is a folder of NWB files or of MAT rasters, or a table of trials. Given nothing more, the study
lists the columns and values to choose from. With no path, the cohort is simulated.

A seed is one draw of the folds, of the neurons and trials at equal counts, and of each baseline.

quick   20 seeds; 6 simulated days: about 90 s
cpu     60 seeds; 18 simulated days: about 9 minutes
paper   1,000 seeds; 18 simulated days
"""

import dataclasses

from ml_collections import ConfigDict, config_dict

import mechinterp as mi

from .. import cohort, days
from ..by_day import summary
from ..claims.recordings import RECORDINGS
from ..figures import recordings
from ..measures.days import repeat

STUDY = mi.Study(
    measures=[mi.Measure(repeat, version=1)],
    figures=recordings.ALL,
    claims=RECORDINGS,
    summary=summary,
    added_keys={"data.trials": "", cohort.PERSISTENCE: 0.0},
    check=days.check,
)


def get_config(scale: str) -> ConfigDict:
    config = ConfigDict()
    config.data = dataclasses.asdict(days.Options())
    config.analysis = {"from_day": config_dict.placeholder(float)}
    config.simulation = cohort.settings(days=6 if scale == "quick" else 18) | {"seed": 0}
    config.seeds = {"quick": 20, "cpu": 60, "paper": 1_000}[scale]
    return config
