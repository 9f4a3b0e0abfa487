"""Does an MLP keep learning after it tells a target odor from its nontargets without error?

    mechinterp run mice_grok/overtraining [--scale=quick|cpu|paper]

Expect probes, the margin and the Fisher discriminant to improve under cross-entropy, not hinge.

quick   30 runs: about 40 s
cpu     120 runs, with smaller initial weights too: about 65 s
paper   600 runs of 100,000 steps. The paper gives no sizes, so these are ours
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.overtraining import OVERTRAINING
from ..conditions import summary
from ..figures import overtraining
from ..measures.hidden import SEPARATION, saturation
from ..settings import FROZEN, LOSS, SCALE, SCALES, overtraining_settings
from ..task import LOSSES, overtraining_task

STUDY = mi.Study(
    task=overtraining_task,
    measures=[SEPARATION, mi.Measure(saturation, version=1)],
    figures=overtraining.ALL,
    claims=OVERTRAINING,
    summary=summary,
)


def get_config(scale: str) -> ConfigDict:
    config = overtraining_settings()
    config.seeds = {"quick": 10, "cpu": 20, "paper": 100}[scale]
    scales = {} if scale == "quick" else {SCALE: SCALES}
    config.sweep = [{LOSS: list(LOSSES)} | scales, {FROZEN: [True]} | scales]
    if scale == "paper":
        config.train.steps = 100_000
    return config
