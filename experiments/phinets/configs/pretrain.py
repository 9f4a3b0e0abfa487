"""What does each non-contrastive method learn from images without labels?

    mechinterp run phinets/pretrain [--scale=quick|cpu|paper] [--config.data.path=IMAGES]

Expect SimSiam and PhiNet to end level, above the untrained encoder, and collapse with no
stop-gradient. With no path, the images are scikit-learn's digits.

quick   12 runs of a tiny convnet: under 2 minutes
cpu     28 runs of a small convnet: about 2 minutes of one core each, on CIFAR's images
paper   28 runs of ResNet-18 for 800 epochs of CIFAR-10: for an accelerator
"""

from ml_collections import ConfigDict

from ..claims.pretrain import CLAIMS
from ..figures import diagram, images
from ..settings import METHOD, NAMES, STOP, image_settings
from ..studies import image_study

STUDY = image_study(CLAIMS, [diagram.architectures, images.accuracy, images.training])


def get_config(scale: str) -> ConfigDict:
    config = image_settings(scale)
    methods = ["simsiam", "phinet"] if scale == "quick" else list(NAMES)
    config.sweep = [{(METHOD, STOP): [*((name, True) for name in methods), ("simsiam", False)]}]
    return config
