"""Why would g prevent collapse? The linear theory's flows, and linear networks from random starts.

    mechinterp run phinets/theory [--scale=quick|cpu|paper]

Expect new sinks as the weight decay falls, but not always a smaller basin of collapse.

quick   20 seeds, settled down to a decay of 0.003: about 75 s
cpu     100 seeds, down to 0.001: about 2 minutes of one core
paper   1,000 seeds, down to 0.0001
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.theory import CLAIMS, summary
from ..figures import theory
from ..matrices import MODEL, MODELS, basins, flow_task
from ..settings import DECAY

STUDY = mi.Study(
    task=flow_task,
    measures=[mi.Measure(basins, version=1)],
    figures=[theory.phase_portraits, theory.basins, theory.bifurcations, theory.surviving_modes],
    claims=CLAIMS,
    summary=summary,
)


def get_config(scale: str) -> ConfigDict:
    config = ConfigDict()
    config.linear = {"model": "phinet", "width": 3, "inputs": 4, "noise": 1.5, "init_scale": 0.3}
    config.optimizer = {"learning_rate": 0.05, "weight_decay": 0.03}  # the rate is the time step
    steps = {"quick": 67_000, "cpu": 200_000, "paper": 2_000_000}[scale]
    config.train = {"steps": steps, "eval_every": steps // 10, "checkpoint_every": steps // 2}
    config.seeds = {"quick": 20, "cpu": 100, "paper": 1_000}[scale]
    decays = [0.12, 0.03, 0.003, 0.001, 0.0001]
    if scale == "quick":
        decays.remove(0.001)
    config.sweep = [{MODEL: list(MODELS), DECAY: decays}]
    return config
