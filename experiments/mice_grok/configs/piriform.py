"""Does a network with cell types, Dale's law, dropout and feedback overtrain as the MLP does?

    mechinterp run mice_grok/piriform [--scale=quick|cpu|paper]

Expect that it does, and that the hinge loss freezes it only without dropout.

quick   16 runs: about 60 s
cpu     96 runs, at two initial scales: about 3 minutes
paper   800 runs of 100,000 steps. The paper gives no sizes, so these are ours
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.overtraining import PIRIFORM
from ..conditions import summary
from ..figures import overtraining
from ..measures.hidden import SEPARATION, saturation
from ..settings import DROPOUT, LOSS, SCALE, SCALES, overtraining_settings
from ..task import LOSSES, overtraining_task

STUDY = mi.Study(
    task=overtraining_task,
    measures=[SEPARATION, mi.Measure(saturation, version=1)],
    figures=overtraining.ALL,
    claims=PIRIFORM,
    summary=summary,
)


def get_config(scale: str) -> ConfigDict:
    config = overtraining_settings()
    config.model.update(interneurons=32, dropout=0.2)
    config.seeds = {"quick": 4, "cpu": 12, "paper": 100}[scale]
    config.train.steps = 100_000 if scale == "paper" else 10_000
    scales = {} if scale == "quick" else {SCALE: SCALES}
    config.sweep = [{LOSS: list(LOSSES), DROPOUT: [0.0, 0.2]} | scales]
    return config
