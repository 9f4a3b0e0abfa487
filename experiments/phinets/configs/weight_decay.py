"""Does the second predictor g make training robust to low weight decay?

    mechinterp run phinets/weight_decay [--scale=quick|cpu|paper] [--config.data.path=IMAGES]

The paper says so, below a decay of 2⁻¹⁵. Small networks may not show it.

quick   16 runs of a tiny convnet: about a minute
cpu     32 runs of a small convnet: about half an hour on CIFAR's images
paper   616 runs of ResNet-18 for 800 epochs of CIFAR-10: for an accelerator
"""

from ml_collections import ConfigDict

from ..claims.images import WEIGHT_DECAY
from ..figures import images
from ..settings import BATCH, DECAY, METHOD, G, image_settings
from ..studies import image_study

STUDY = image_study(WEIGHT_DECAY, [images.by_weight_decay])


def get_config(scale: str) -> ConfigDict:
    config = image_settings(scale)
    methods, decays = [("simsiam", "learned"), ("phinet", "learned")], [2.0**-17, 2.0**-11]
    if scale != "quick":
        methods += [("phinet", "identity"), ("phinet", "h")]
    config.sweep = [{(METHOD, G): methods, DECAY: decays}]
    if scale == "paper":
        methods += [("x_phinet", "learned"), ("byol", "learned"), ("rm_simsiam", "learned")]
        decays = [2.0**power for power in range(-19, -8)]
        config.sweep = [{(METHOD, G): methods, DECAY: decays, BATCH: [128, 1_024]}]
    elif scale == "cpu":
        config.train.update(steps=800, eval_every=800)
    return config
