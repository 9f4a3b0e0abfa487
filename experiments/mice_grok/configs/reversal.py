"""Does overtraining help when the labels are swapped? A linear theory, and the odor MLP.

    mechinterp run mice_grok/reversal [--scale=quick|cpu|paper]

Expect help if the readout is reset or the features are frozen, and harm if everything is kept.

quick   32 runs under two protocols: about 25 s
cpu     900 runs under six, and at two initial scales: about 2 minutes
paper   6,600 runs. The paper gives no sizes, so these are ours
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.reversal import CLAIMS, summary
from ..figures import reversal
from ..measures.reversal import reversal_time
from ..protocols import AFTER, ARCHITECTURE, PROTOCOL, PROTOCOLS, RICHNESS
from ..reversal import reversal_task
from ..settings import LOSS, SCALE, SCALES, odor_settings

STUDY = mi.Study(
    task=reversal_task,
    measures=[mi.Measure(reversal_time, version=1)],
    figures=[reversal.linear_reversal, reversal.linear_learning, reversal.mlp_reversal],
    claims=CLAIMS,
    summary=summary,
)


def get_config(scale: str) -> ConfigDict:
    config = odor_settings()
    config.task.probes = 2  # none is scored
    config.model.update(architecture="mlp", init_scale=0.5)
    config.linear = {"width": 4_096, "inputs": 8, "richness": 4.0, "time_step": 0.002}
    config.reversal = {"protocol": "keep_all", "after": 100, "steps": 1_000}
    config.train.steps = config.reversal.get_ref("after") + config.reversal.get_ref("steps")
    config.seeds = {"quick": 4, "cpu": 10, "paper": 100}[scale]

    protocols = ["keep_all", "fresh_readout"] if scale == "quick" else list(PROTOCOLS)
    lengths = [100, 10_000] if scale == "quick" else [100, 1_000, 10_000]
    linear = {ARCHITECTURE: ["linear"], PROTOCOL: protocols, AFTER: [100, 1_000]}
    mlp = {AFTER: lengths} | ({} if scale == "quick" else {SCALE: SCALES})
    config.sweep = [linear, {PROTOCOL: protocols} | mlp]
    if scale != "quick":
        # A lazier network's output is noisier, by 1/(γ√width), so it gets more seeds.
        config.sweep += [
            linear | {RICHNESS: [0.5], "seed": range(max(30, config.seeds))},
            {LOSS: ["hinge"], PROTOCOL: ["frozen_zero_readout"]} | mlp,
        ]
    return config
