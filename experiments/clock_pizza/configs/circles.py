"""Inside Model A and Model B: what does each circle of the embedding compute?"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..settings import RATE, published, shrink
from ..task import transformer_task

STUDY = mi.Study(task=transformer_task)


def get_config(scale: str) -> ConfigDict:
    config = published()
    config.sweep = [{RATE: [0.0, 1.0]}]
    if scale == "paper":
        config.seeds = 32
        config.train.snapshot_steps = (200, 400, 600, 1_000, 2_000, 5_000, 10_000)
    elif scale == "cpu":
        config.seeds = 12
        shrink(config, steps=4_000, modulus=59)
        config.train.snapshot_steps = (100, 200, 300, 500, 1_000, 2_000)
    else:
        config.seeds = 4
        shrink(config, steps=2_000)
        config.train.snapshot_steps = (100, 200, 500)
    return config
