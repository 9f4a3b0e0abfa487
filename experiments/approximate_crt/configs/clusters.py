"""How does an MLP add modulo n? Neurons fit sinusoids, and clusters of them vote for cosets.

    mechinterp run approximate_crt/clusters [--scale=quick|cpu|paper]

Expect about four clusters, a median R² above 0.98, and no loss of accuracy from using the fits.

quick   32 runs at n = 59 and 66: about 75 s
cpu     192 runs at n = 59, 66 and 91: about 4 minutes
paper   1,500 runs at the published width: for an accelerator
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.clusters import CLAIMS
from ..figures import clusters
from ..measures.census import CENSUS, substitution
from ..measures.mechanism import damage, mechanism, pictures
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
    measures=[
        CENSUS,
        *(mi.Measure(each, version=1) for each in (substitution, mechanism, damage, pictures)),
    ],
    figures=[
        clusters.contributions,
        clusters.census,
        clusters.neurons,
        clusters.cayley_graphs,
        clusters.ablation_and_noise,
        clusters.phases,
    ],
    claims=CLAIMS,
    summary=outcomes,
)

# The penalty must fall as the modulus grows.
KEYS = (MODULUS, LEARNING_RATE, PENALTY, "optimizer.schedule")
ROWS = [(59, 8e-3, 1e-4, "constant"), (66, 8e-3, 1e-4, "constant"), (91, 5e-3, 5e-5, "drop")]


def get_config(scale: str) -> ConfigDict:
    config = working_settings()
    config.seeds = {"quick": 16, "cpu": 64, "paper": 500}[scale]
    if scale == "paper":
        use_published_sizes(config)
        config.sweep = [{MODULUS: [59, 66, 91]}]
    elif scale == "cpu":
        config.sweep = [{KEYS: ROWS}]
    else:
        config.sweep = [{MODULUS: [59, 66]}]
    return config
