"""Does a bottleneck autoencoder show double descent as its training set grows?

    mechinterp run double_descent/autoencoder [--scale=quick|cpu|paper]

Expect a bump in the test loss near 200 examples, which strong weight decay removes.

quick   28 runs with 200 features: about 35 s
cpu     132 runs with 200 features: about 2 minutes
paper   272 runs with 10,000 features and up to 500,000 examples: for an accelerator
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..autoencoder import autoencoder_task
from ..claims.nonlinear import AUTOENCODER, DECAY, SIZE, WIDTH
from ..figures import autoencoder
from ..measures.superposition import geometry

STUDY = mi.Study(
    task=autoencoder_task,
    measures=[mi.Measure(geometry, version=1)],
    figures=[autoencoder.test_loss, autoencoder.dimensionalities, autoencoder.hidden_vectors],
    claims=AUTOENCODER,
)


def get_config(scale: str) -> ConfigDict:
    config = ConfigDict()
    config.task = {"features": 200, "probability": 0.02, "train_size": 200, "test_size": 2_000}
    config.model = {"width": 4}
    config.optimizer = {
        "learning_rate": 1e-2,
        "weight_decay": 1e-2,
        "schedule": "cosine",
        "warmup_steps": 250,
    }
    config.train = {"steps": 5_000, "eval_every": 500, "checkpoint_every": 5_000}
    config.seeds = 6 if scale == "cpu" else 4
    if scale == "paper":
        config.task.update(features=10_000, probability=0.001, test_size=100_000)
        config.optimizer.update(learning_rate=1e-3, warmup_steps=2_500)
        config.train.update(steps=50_000, eval_every=5_000)
        sizes = [3, *(lead * 10**power for power in range(1, 6) for lead in (1, 2, 5)), 5]
        config.sweep = [
            {WIDTH: [2, 4, 8], SIZE: sorted(sizes)},
            {WIDTH: [8], DECAY: [1.0], SIZE: sorted(sizes)},
        ]
    elif scale == "cpu":
        sizes = [10, 20, 50, 100, 200, 400, 1_000]
        config.sweep = [
            {SIZE: [*sizes, 2_000, 6_000]},
            {DECAY: [1.0], SIZE: sizes},
            {WIDTH: [2], SIZE: [5, 20, 50, 100, 400, 2_000]},
        ]
    else:
        config.sweep = [
            {SIZE: [20, 200, 800]},
            {DECAY: [1.0], SIZE: [20, 200]},
            {WIDTH: [2], SIZE: [5, 100]},
        ]
    return config
