"""What do g and the slow encoder cost, in memory and in time? Run it on an idle machine.

    mechinterp run phinets/cost [--scale=quick|cpu|paper]

A seed is one timing of `timed_steps` steps. Nothing is learned.

quick   the small convnet, at a batch of 128: about 2 minutes of one core
cpu     ResNet-18, at a batch of 32: about 3 minutes
paper   ResNet-18, at a batch of 128: for an accelerator
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.cost import CLAIMS
from ..costs import step_cost
from ..figures.images import step_costs
from ..settings import ADDED_KEYS, METHOD, G, image_settings
from ..task import learner_for


def _check(config: ConfigDict) -> None:
    learner_for(config)
    mi.Bounds(1).check("timed_steps", config.timed_steps)


STUDY = mi.Study(
    measures=[mi.Measure(step_cost, version=1)],
    figures=[step_costs],
    claims=CLAIMS,
    added_keys=ADDED_KEYS,
    check=_check,
)


def get_config(scale: str) -> ConfigDict:
    config = image_settings("cpu" if scale == "quick" else "paper")
    config.data.update(side=32, augmentation="photos")
    config.train.batch_size = 32 if scale == "cpu" else 128
    config.optimizer.warmup_steps = 0
    del config.train.steps  # nothing is trained, so the measure is at step 0
    config.timed_steps = {"quick": 5, "cpu": 1, "paper": 50}[scale]
    methods = [
        ("phinet", "learned"),
        ("phinet", "identity"),
        ("x_phinet", "learned"),
        ("barlow_twins", "learned"),
    ]
    config.sweep = [{(METHOD, G): methods}]
    return config
