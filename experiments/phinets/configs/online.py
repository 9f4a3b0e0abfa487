"""Does a slow encoder help when each image is seen only a few times? Images stream from disk.

    mechinterp run phinets/online [--scale=quick|cpu|paper] [--config.data.path=IMAGES]

The paper has X-PhiNet about 2 points above Barlow Twins, after 8 epochs of CIFAR-5m.

quick   8 runs of a tiny convnet, for 8 epochs of the digits: about a minute
cpu     60 runs of a small convnet, for 8 epochs of 10,000 images: about half an hour
paper   48 runs of ResNet-18 for 8 epochs of CIFAR-5m: for an accelerator
"""

from ml_collections import ConfigDict

from ..claims.streams import ONLINE
from ..figures import images
from ..settings import BEST_RATE, DECAY, METHOD, SIMILARITY, G, online_settings, tuned
from ..studies import image_study

STUDY = image_study(ONLINE, [images.accuracy, images.training])


def get_config(scale: str) -> ConfigDict:
    config = online_settings(scale)
    methods = [("x_phinet", "cosine", "learned"), ("barlow_twins", "mse", "learned")]
    if scale != "quick":
        methods += [("x_phinet", "mse", "learned"), ("x_phinet", "cosine", "identity")]
        methods += [("simsiam", "mse", "learned"), ("phinet", "mse", "learned")]
    keys = (METHOD, SIMILARITY, G)
    config.sweep = [{keys: methods} | ({DECAY: [1e-5, 2e-5]} if scale == "paper" else {})]
    if scale == "cpu":
        config.seeds, config.train.eval_every = 10, config.train.steps // 8
        config.sweep = [tuned(keys, methods, BEST_RATE)]
    return config
