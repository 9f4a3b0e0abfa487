"""Does the second predictor g make training robust to low weight decay?

    mechinterp run phinets/weight_decay [--scale=quick|cpu|paper] [--config.data.path=IMAGES]

The paper says so, below a decay of 2⁻¹⁵. A decay's effect grows with the length of a run, so those
at `cpu` scale span the paper's total shrinkage, and take long runs.

quick   16 runs of a tiny convnet: about a minute
cpu     140 runs of a small convnet for 5,000 steps: about 7 core-hours on CIFAR's images
paper   616 runs of ResNet-18 for 800 epochs of CIFAR-10: for an accelerator
"""

from ml_collections import ConfigDict

from ..claims.weight_decay import CLAIMS
from ..figures import images
from ..probing import rescaled_probe
from ..settings import BATCH, DECAY, METHOD, G, image_settings
from ..studies import image_study

STUDY = image_study(CLAIMS, [images.by_weight_decay], rescaled_probe)


def get_config(scale: str) -> ConfigDict:
    config = image_settings(scale)
    methods = [("simsiam", "learned"), ("phinet", "learned")]
    ablations = [("phinet", "identity"), ("phinet", "h")]
    if scale == "quick":
        config.sweep = [{(METHOD, G): methods, DECAY: [2.0**-17, 2.0**-5]}]
    elif scale == "cpu":
        config.seeds = 10
        config.train.update(steps=5_000, eval_every=1_000)
        # Shrinkages of 0.06 to 59. The paper's low decays end at 0.7, and its usual one is 11.
        decays = [2.0**power for power in (-16, -13, -11, -10, -8, -6)]
        config.sweep = [
            {(METHOD, G): methods, DECAY: decays},
            {(METHOD, G): ablations, DECAY: decays[:1]},
        ]
    else:
        methods += [*ablations, *((name, "learned") for name in ("x_phinet", "byol", "rm_simsiam"))]
        decays = [2.0**power for power in range(-19, -8)]
        config.sweep = [{(METHOD, G): methods, DECAY: decays, BATCH: [128, 1_024]}]
    return config
