"""From Pizza to Clock: which algorithm adds modulo p, as the attention rate goes from 0 to 1?

    mechinterp run clock_pizza/phase [--scale=quick|cpu|paper]

Expect gradient symmetricity to fall from 0.99 to about 0.5, and distance irrelevance to rise.

quick   20 runs at p = 31, under 2 minutes on 2 CPU cores
cpu     180 runs at p = 31 and three widths, about 20 minutes
paper   3,583 runs at the published settings, 2.4e17 FLOP: for an accelerator
"""

from ml_collections import ConfigDict

import mechinterp as mi

from .. import answers
from ..claims.transition import PHASE
from ..figures import examples, phase, transition
from ..measures.algorithm import algorithm, circle_table, pictures
from ..settings import ATTENTION_RATE, WIDTH, published, shrink, spread_rates
from ..task import transformer_task

STUDY = mi.Study(
    task=transformer_task,
    measures=[mi.Measure(each, version=1) for each in (algorithm, pictures, circle_table)],
    figures=[
        transition.transition,
        transition.phase_diagram,
        phase.two_metrics,
        phase.circularity,
        phase.learning_curves,
        examples.embedding_circles,
        examples.correct_logits,
        examples.non_circular_embeddings,
        examples.pizzas_with_attention,
    ],
    claims=PHASE,
    summary=answers.phase,
)


def get_config(scale: str) -> ConfigDict:
    config = published()
    if scale == "paper":
        # As in the paper, every run has a rate and a seed of its own.
        rates = list(enumerate(mi.sample(0, 1, count=3575, seed=0)))
        # Each width is a compile group of its own, so they are rounded to multiples of 16.
        widths = [16 * round(w / 16) for w in mi.sample(32, 512, count=1194, seed=1, log=True)]
        varied = [(*row, width) for row, width in zip(rates[2381:], widths, strict=True)]
        varied += [(seed, 1.0, 1024) for seed in range(3575, 3583)]  # the paper's figure 17
        config.sweep = [
            {("seed", ATTENTION_RATE): rates[:2381]},
            {("seed", ATTENTION_RATE, WIDTH): varied},
        ]
    elif scale == "cpu":
        shrink(config, steps=3_000)
        config.sweep = [{WIDTH: [32, 64, 128], **spread_rates(60)}]
    else:
        shrink(config, steps=1_000)
        config.train.checkpoint_every = 500
        config.seeds = 4
        config.sweep = [{ATTENTION_RATE: [0.0, 0.25, 0.5, 0.75, 1.0]}]
    return config
