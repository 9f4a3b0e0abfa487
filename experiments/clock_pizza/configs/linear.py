"""Without attention at all: which of the paper's five MLPs are Pizzas?"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..settings import DEPTH, published, shrink
from ..task import mlp_task

STUDY = mi.Study(task=mlp_task)

KEYS = ("variant", DEPTH, "model.combine", "task.separate_embeddings")
VARIANTS = [
    ("alpha", 1, "sum", False),
    ("alpha_prime", 1, "sum", True),
    ("beta", 2, "sum", False),
    ("gamma", 2, "sum_after", False),
    ("delta", 1, "concatenate", False),
]


def get_config(scale: str) -> ConfigDict:
    config = published()
    config.variant = "alpha"
    config.model = {"width": 256, "depth": 1, "combine": "sum", "init_scale": 1.0}
    config.optimizer.update(beta2=0.999, warmup_steps=0)  # as in the authors' code
    config.sweep = [{KEYS: VARIANTS}]
    config.seeds = {"quick": 4, "cpu": 16, "paper": 100}[scale]
    if scale == "cpu":
        shrink(config, steps=4_000, modulus=59, width=128)
    elif scale == "quick":
        shrink(config, steps=2_000, width=128)
    return config
