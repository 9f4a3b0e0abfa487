"""Which frequencies does an MLP learn, and does it avoid a frequency's double?

    mechinterp run approximate_crt/frequencies [--scale=quick|cpu|paper]

Expect even rates at a prime modulus. Avoidance is a small effect, which takes hundreds of seeds.

quick   48 runs at n = 59 and 66: about 60 s
cpu     5,000 runs at n = 59, 66 and 91: about 35 minutes
paper   205,000 runs at n = 66, 89 and 91: for an accelerator
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.frequencies import CLAIMS, significance
from ..figures import frequencies
from ..measures.census import CENSUS
from ..selection import outcomes
from ..task import (
    LEARNING_RATE,
    MODULUS,
    PENALTY,
    addition_task,
    use_published_sizes,
    working_settings,
)

STUDY = mi.Study(
    task=addition_task,
    measures=[CENSUS],
    figures=[frequencies.marginals, frequencies.conditionals, frequencies.multiples],
    claims=CLAIMS,
    summary=lambda runs: outcomes(runs) | {"tests": significance(runs)},
)


def get_config(scale: str) -> ConfigDict:
    config = working_settings()
    if scale == "paper":
        use_published_sizes(config)
        cosets = {MODULUS: [66], PENALTY: [1e-4], "seed": range(5_000)}
        config.seeds, config.sweep = 100_000, [{MODULUS: [89, 91]}, cosets]
    elif scale == "cpu":
        # The paper's examples are at n = 91. It needs a lower λ, and has fewer doubles a run.
        own = {LEARNING_RATE: [5e-3], PENALTY: [5e-5], "optimizer.schedule": ["drop"]}
        config.seeds = 1_000
        config.sweep = [{MODULUS: [59, 66]}, {MODULUS: [91], **own, "seed": range(3_000)}]
    else:
        config.seeds, config.sweep = 32, [{MODULUS: [59]}, {MODULUS: [66], "seed": range(16)}]
    return config
