"""What does each non-contrastive method learn from images without labels?

    mechinterp run phinets/pretrain [--scale=quick|cpu|paper] [--config.data.path=IMAGES]

Expect SimSiam and PhiNet to end level, above the untrained encoder, and collapse with no
stop-gradient. With no path, the images are scikit-learn's digits.

quick   12 runs of a tiny convnet: under 2 minutes
cpu     70 runs of a small convnet: about a core-hour on CIFAR's images
paper   28 runs of ResNet-18 for 800 epochs of CIFAR-10: for an accelerator
"""

from ml_collections import ConfigDict

from ..claims.pretrain import CLAIMS
from ..figures import diagram, images
from ..settings import METHOD, NAMES, STOP, image_settings, tuned
from ..studies import image_study

STUDY = image_study(CLAIMS, [diagram.architectures, images.accuracy, images.training])


def get_config(scale: str) -> ConfigDict:
    config = image_settings(scale)
    methods = ["simsiam", "phinet"] if scale == "quick" else list(NAMES)
    rows = [*((name, True) for name in methods), ("simsiam", False)]
    config.sweep = [{(METHOD, STOP): rows}]
    if scale == "cpu":
        config.seeds = 10
        config.sweep = [tuned((METHOD, STOP), rows, config.optimizer.learning_rate)]
    return config
