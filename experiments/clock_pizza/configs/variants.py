"""Does the transition survive GELU, other tokens, a causal mask, or a fixed embedding?

    mechinterp run clock_pizza/variants [--scale=quick|cpu|paper]

Expect gradient symmetricity to fall with the attention rate, unless the embedding is fixed.

quick   14 runs at p = 31, under 2 minutes on 2 CPU cores
cpu     140 runs at p = 31, about 20 minutes
paper   3,500 runs at the published settings, 1.5e17 FLOP: for an accelerator
"""

from ml_collections import ConfigDict

import mechinterp as mi

from .. import answers
from ..claims.transition import BY_VARIANT
from ..figures import phase, variants
from ..measures.algorithm import algorithm, aligned_circles
from ..settings import ATTENTION_RATE, published, shrink, spread_rates
from ..task import transformer_task

STUDY = mi.Study(
    task=transformer_task,
    measures=[mi.Measure(each, version=1) for each in (algorithm, aligned_circles)],
    figures=[
        variants.by_variant,
        variants.fixed_embeddings,
        variants.aligned_embeddings,
        phase.learning_curves,
    ],
    claims=BY_VARIANT,
    summary=answers.variants,
)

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
        config.sweep = [{KEYS: VARIANTS, ATTENTION_RATE: [0.0, 1.0]}]
    return config
