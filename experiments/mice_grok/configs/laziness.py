"""Is the late gain lazy or rich learning? Our question, on the account that the paper builds on.

    mechinterp run mice_grok/laziness [--scale=quick|cpu|paper]

Expect the kernel and the hidden margin to stand still at a large output scale. The output is
α(f − f₀), so every network starts at zero, unlike those of mice_grok/overtraining.

quick   24 runs: under a minute
cpu     160 runs, at two initial scales: about 3 minutes
paper   1,000 runs of 100,000 steps. The paper has no such experiment, so the sizes are ours
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.laziness import LAZINESS
from ..figures import laziness
from ..late_gains import summary
from ..measures.hidden import SEPARATION, saturation
from ..measures.laziness import MOVEMENT
from ..settings import OUTPUT_SCALE, SCALE, SCALES, overtraining_settings
from ..task import scaled_task

STUDY = mi.Study(
    task=scaled_task,
    measures=[SEPARATION, MOVEMENT, mi.Measure(saturation, version=1)],
    figures=[laziness.late_gain, laziness.through_training],
    claims=LAZINESS,
    summary=summary,
)


def get_config(scale: str) -> ConfigDict:
    config = overtraining_settings()
    del config.train.frozen_features
    config.model.output_scale = 1.0
    config.seeds = {"quick": 8, "cpu": 16, "paper": 100}[scale]
    scales = [0.3, 1.0, 30.0] if scale == "quick" else [0.3, 1.0, 3.0, 10.0, 30.0]
    config.sweep = [{OUTPUT_SCALE: scales} | ({} if scale == "quick" else {SCALE: SCALES})]
    if scale == "paper":
        config.train.steps = 100_000
    return config
