"""Without any attention: which of the paper's five MLPs are Pizzas?

    mechinterp run clock_pizza/linear [--scale=quick|cpu|paper]

Expect beta and gamma to be the most like a Pizza, and delta, which concatenates, the least.

quick   20 runs at p = 31, under 2 minutes on 2 CPU cores
cpu     80 runs at p = 59, about 15 minutes
paper   500 runs at the published settings, 7.3e15 FLOP: for an accelerator
"""

from __future__ import annotations

from ml_collections import ConfigDict

import mechinterp as mi

from .. import answers
from ..claims.linear import CLAIMS
from ..figures import isolation, linear, phase
from ..measures.algorithm import algorithm, circle_pictures, circle_table
from ..measures.units import unit_weights, without_second_relu
from ..settings import DEPTH, published, shrink
from ..task import mlp_task


def circles(run: mi.Run) -> dict[str, object]:
    """Pictures are large, so only the two models that the figures show have them."""
    return circle_pictures(run) if run.config.variant in ("beta", "delta") else circle_table(run)


MEASURES = (algorithm, circles, unit_weights, without_second_relu)

STUDY = mi.Study(
    task=mlp_task,
    measures=[mi.Measure(each, version=1) for each in MEASURES],
    figures=[
        linear.by_model,
        isolation.beta_circles,
        isolation.delta_circles,
        linear.matching_circles,
        linear.unit_weights,
        linear.response,
        phase.learning_curves,
    ],
    claims=CLAIMS,
    summary=answers.variants,
)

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
