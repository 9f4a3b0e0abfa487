"""From Pizza to Clock: which algorithm adds modulo p, as the attention rate goes from 0 to 1?

    mechinterp run clock_pizza/phase [--scale=quick|cpu|paper]

Expect gradient symmetricity to fall from 0.99 to about 0.5, and distance irrelevance to rise.

quick   20 runs at p = 31, about 2 minutes on 2 CPU cores
cpu     88 runs at p = 31, about 20 minutes on 2 CPU cores
paper   2,381 runs at the published settings, 8e16 FLOP: for an accelerator
"""

from ml_collections import ConfigDict

import mechinterp as mi

from .. import figures
from ..claims import PHASE_CLAIMS
from ..measures import RATE, algorithm, summary
from ..task import modular_addition

STUDY = mi.Study(
    task=modular_addition,
    measures=[mi.Measure(algorithm, version=1)],
    figures=[
        figures.transition,
        figures.learning_curves,
        figures.embedding_circles,
        figures.correct_logits,
    ],
    claims=PHASE_CLAIMS,
    summary=summary,
)


def get_config(scale: str) -> ConfigDict:
    config = ConfigDict()
    config.task = {
        "modulus": 59,
        "train_fraction": 0.8,
        "separate_embeddings": False,
        "equals_token": False,
    }
    config.model = {
        "width": 128,
        "depth": 1,
        "heads": 4,
        "activation": "relu",
        "attention_rate": 1.0,
        "init_scale": 1.0,
    }
    config.optimizer = {
        "name": "adamw",
        "learning_rate": 1e-3,
        "weight_decay": 2.0,
        "beta1": 0.9,
        "beta2": 0.98,
        "epsilon": 1e-8,
        "momentum": 0.0,
        "schedule": "constant",
        "warmup_steps": 10,
    }
    config.train = {
        "steps": 20_000,
        "eval_every": 100,
        "checkpoint_every": 5_000,
        "snapshot_steps": (1_000,),
    }
    if scale == "paper":
        # As in the paper, every run has a rate and a seed of its own.
        config.sweep = [{("seed", RATE): list(enumerate(mi.sample(0, 1, count=2381, seed=0)))}]
        return config

    config.task.modulus = 31
    config.model.width = 64
    config.optimizer.learning_rate = 3e-3
    if scale == "cpu":
        config.seeds = 8
        config.sweep = [{RATE: [tenths / 10 for tenths in range(11)]}]
        config.train.update(steps=3_000, eval_every=25, checkpoint_every=1_000)
    else:
        config.seeds = 4
        config.sweep = [{RATE: [0.0, 0.25, 0.5, 0.75, 1.0]}]
        config.train.update(steps=1_000, eval_every=25, checkpoint_every=500, snapshot_steps=(500,))
    return config
