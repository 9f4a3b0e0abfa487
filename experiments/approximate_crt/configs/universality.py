"""Do MLPs, Pizzas and Clocks share the algorithm? The same cluster analysis on all three.

    mechinterp run approximate_crt/universality [--scale=...] [--config.data.path=FOLDER]

FOLDER holds the Clock/Pizza authors' networks, each as weights beside a JSON file of the same name.

quick   12 runs at n = 59: about 95 s
cpu     48 runs: about 5 minutes
paper   1,500 runs: for an accelerator
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.universality import CLAIMS, released_networks
from ..figures import universality
from ..measures.census import CENSUS, substitution
from ..measures.mechanism import gradient_symmetricity, mechanism, pictures
from ..measures.released import released, released_table
from ..selection import outcomes
from ..task import (
    ARCHITECTURE,
    LEARNING_RATE,
    PENALTY,
    RESIDUAL_WIDTH,
    addition_task,
    use_published_sizes,
    working_settings,
)


def _check(config: ConfigDict) -> str | None:
    if not config.data.path:
        return None
    return f"Released networks: {', '.join(released_table(config.data.path)['network'])}."


def _summary(runs: mi.Runs) -> dict[str, object]:
    rows = released_networks(runs).to_dict("records") if "released" in runs.outputs else []
    return outcomes(runs) | {"released": rows}


_MEASURES = (substitution, mechanism, pictures, gradient_symmetricity, released)

STUDY = mi.Study(
    task=addition_task,
    measures=[CENSUS, *(mi.Measure(each, version=1) for each in _MEASURES)],
    figures=[universality.comparison, universality.neurons, universality.released],
    claims=CLAIMS,
    summary=_summary,
    added_keys={RESIDUAL_WIDTH: 0},
    check=_check,
)


def get_config(scale: str) -> ConfigDict:
    config = working_settings()
    config.model.update(architecture="mlp", residual_width=0)
    config.data = {"path": ""}
    config.seeds = {"quick": 4, "cpu": 16, "paper": 500}[scale]
    if scale == "paper":
        use_published_sizes(config)
        config.model.width = 512
        rows = [("mlp", 7.5e-4, 1e-5), ("pizza", 5e-4, 1e-4), ("clock", 5e-4, 1e-4)]
    else:
        config.optimizer.schedule = "drop"
        config.train.steps = 12_000 if scale == "cpu" else 4_000
        rows = [("mlp", 8e-3, 1e-4), ("pizza", 2e-3, 1e-4), ("clock", 2e-3, 1e-4)]
    config.sweep = [{(ARCHITECTURE, LEARNING_RATE, PENALTY): rows}]
    return config
