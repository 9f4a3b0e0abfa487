"""Deeper transformers: is there still a transition, and are the embeddings still circles?

    mechinterp run clock_pizza/depth [--scale=quick|cpu|paper]

Expect circularity to fall with depth. Small deep networks often stop short of 100%.

quick   8 runs at p = 31, under 2 minutes on 2 CPU cores
cpu     80 runs at p = 31, about 25 minutes
paper   3,200 runs at the published settings, 9.9e17 FLOP: for an accelerator
"""

from ml_collections import ConfigDict

import mechinterp as mi

from .. import answers
from ..claims.transition import BY_DEPTH
from ..figures import phase, variants
from ..measures.algorithm import algorithm
from ..settings import ATTENTION_RATE, DEPTH, published, shrink, spread_rates
from ..task import transformer_task

STUDY = mi.Study(
    task=transformer_task,
    measures=[mi.Measure(algorithm, version=1)],
    figures=[variants.by_depth, variants.non_circular_by_depth, phase.learning_curves],
    claims=BY_DEPTH,
    summary=answers.depth,
)


def get_config(scale: str) -> ConfigDict:
    config = published()
    depths = {DEPTH: [1, 2, 3, 4]}
    if scale == "paper":
        config.sweep = [depths | spread_rates(800)]
        return config

    # At this size, deep networks generalise badly at the published decay and split.
    config.optimizer.weight_decay, config.task.train_fraction = 1.0, 0.9
    if scale == "cpu":
        shrink(config, steps=2_500, width=32)
        config.sweep = [depths | spread_rates(20)]
    else:
        shrink(config, steps=600, width=32)
        config.sweep = [depths | {ATTENTION_RATE: [0.0, 1.0]}]
    return config
