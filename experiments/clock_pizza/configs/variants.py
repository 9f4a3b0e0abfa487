"""Does the transition survive GELU, other tokens, a causal mask, or an embedding that cannot learn?

mechinterp run clock_pizza/variants [--scale=quick|cpu|paper] [--config.variant=NAME]
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..settings import RATE, published, shrink, spread_rates
from ..task import transformer_task

STUDY = mi.Study(task=transformer_task)

KEYS = (
    "variant",
    "model.activation",
    "task.separate_embeddings",
    "task.equals_token",
    "model.causal",
    "model.mlp_in_scale",
    "task.fixed_embedding",
)
VARIANTS = [
    ("baseline", "relu", False, False, False, 1.0, "none"),
    ("gelu", "gelu", False, False, False, 1.0, "none"),
    ("separate_embeddings", "relu", True, False, False, 1.0, "none"),
    ("equals_token", "relu", False, True, False, 1.0, "none"),
    ("causal", "relu", False, True, True, 2.0, "none"),  # the model of Nanda et al.
    ("fixed_circles", "relu", False, False, False, 1.0, "circles"),
    ("fixed_sinusoids", "relu", False, False, False, 1.0, "sinusoids"),
]


def get_config(scale: str) -> ConfigDict:
    config = published()
    config.variant = "baseline"
    if scale == "paper":
        config.sweep = [{KEYS: VARIANTS, **spread_rates(500)}]
    elif scale == "cpu":
        shrink(config, steps=3_000)
        config.sweep = [{KEYS: VARIANTS, **spread_rates(20)}]
    else:
        shrink(config, steps=1_000)
        config.sweep = [{KEYS: VARIANTS, RATE: [0.0, 1.0]}]
    return config
