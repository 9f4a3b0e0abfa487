"""Inside Model A and Model B: what does each circle of the embedding compute?

    mechinterp run clock_pizza/circles [--scale=quick|cpu|paper]

Expect the Pizza's formula to explain over 90% of the largest circle's logits at rate 0.

quick   8 runs at p = 31, under 2 minutes on 2 CPU cores
cpu     24 runs at p = 59, about 12 minutes
paper   64 runs at the published settings; each takes about 7 minutes on a CPU core
"""

from ml_collections import ConfigDict

import mechinterp as mi

from .. import answers
from ..claims.circles import CLAIMS
from ..figures import examples, isolation, mechanism
from ..measures.algorithm import algorithm, circle_pictures, pictures
from ..measures.mechanism import gradients, probes, pruning, through_training
from ..settings import ATTENTION_RATE, published, shrink
from ..task import transformer_task

MEASURES = (algorithm, pictures, circle_pictures, gradients, probes, pruning, through_training)

STUDY = mi.Study(
    task=transformer_task,
    measures=[mi.Measure(each, version=1) for each in MEASURES],
    figures=[
        isolation.pizza_circles,
        mechanism.gradients,
        examples.correct_logits,
        isolation.clock_circles,
        isolation.angle_doubling,
        mechanism.variance_explained,
        isolation.pizza_through_training,
        isolation.clock_through_training,
        mechanism.through_training,
        mechanism.symmetricity_by_components,
        mechanism.probes,
        mechanism.pruning,
    ],
    claims=CLAIMS,
    summary=answers.circles,
)


def get_config(scale: str) -> ConfigDict:
    config = published()
    config.sweep = [{ATTENTION_RATE: [0.0, 1.0]}]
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
