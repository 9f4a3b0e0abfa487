"""Which learning rate suits each method, so that no baseline loses through its settings?

    mechinterp run phinets/tuning [--scale=quick|cpu|paper] [--config.data.path=IMAGES]

It trains as phinets/online does, on seeds of its own. Expect Barlow Twins, whose loss is a sum over
coordinates, to need a far lower rate than the others.

quick   6 runs of a tiny convnet, for 8 epochs of the digits: about a minute
cpu     62 runs of a small convnet, for 8 epochs of 10,000 images: about 25 minutes
paper   62 runs of ResNet-18 for 8 epochs of CIFAR-5m: for an accelerator
"""

from ml_collections import ConfigDict

from ..figures.tuning import by_learning_rate
from ..settings import LEARNING_RATE, METHOD, OFF_DIAGONAL, SIMILARITY, online_settings
from ..studies import image_study
from ..tuning import best_settings

STUDY = image_study([], [by_learning_rate], summary=best_settings)


def get_config(scale: str) -> ConfigDict:
    config = online_settings(scale)
    del config.seeds  # a count, and these must not be the seeds that are then judged
    config.seeds, config.probe.epochs = range(100, 101 if scale == "quick" else 102), 0
    config.train.eval_every = config.train.get_ref("steps") * 1
    if scale == "quick":
        config.sweep = [{METHOD: ["simsiam", "barlow_twins"], LEARNING_RATE: [0.005, 0.03, 0.15]}]
        return config
    others = [("simsiam", "mse"), ("phinet", "mse"), ("x_phinet", "mse"), ("x_phinet", "cosine")]
    config.sweep = [
        {(METHOD, SIMILARITY): others, LEARNING_RATE: [0.05, 0.15, 0.5, 1.5]},
        {
            METHOD: ["barlow_twins"],
            LEARNING_RATE: [0.0005, 0.0015, 0.005, 0.015, 0.05],
            OFF_DIAGONAL: [0.005, 0.02, 0.08],
        },
    ]
    return config
