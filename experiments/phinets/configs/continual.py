"""What is kept when the classes come a few at a time, without labels and without replay?

    mechinterp run phinets/continual [--scale=quick|cpu|paper] [--config.data.path=IMAGES]

`task.count` must divide the number of classes: 5 for CIFAR-10, and 20 for CIFAR-100.

quick   8 runs of a tiny convnet: about a minute
cpu     60 runs of a small convnet: about 25 minutes on CIFAR's images
paper   24 runs of ResNet-18, for 200 epochs a task of Split CIFAR-10: for an accelerator
"""

from ml_collections import ConfigDict

from ..claims.streams import CONTINUAL
from ..figures import images
from ..measures import continual
from ..settings import METHOD, NAMES, image_settings, tuned
from ..studies import image_study

STUDY = image_study(CONTINUAL, [images.accuracy_matrices, images.average_and_forgetting], continual)


def get_config(scale: str) -> ConfigDict:
    config = image_settings(scale)
    config.task.update(
        count=5, steps={"quick": 60, "cpu": 120, "paper": 200 * (10_000 // 128)}[scale]
    )
    config.train.steps = config.task.get_ref("steps") * config.task.get_ref("count")
    config.train.eval_every = config.task.get_ref("steps") * 1
    config.optimizer.update(schedule="constant", warmup_steps=0)
    config.probe.epochs = 0
    if scale == "paper":
        config.train.batch_size, config.optimizer.learning_rate = 128, 0.03
    config.sweep = [{METHOD: ["simsiam", "x_phinet"] if scale == "quick" else list(NAMES)}]
    if scale == "cpu":
        config.seeds, rate = 10, config.optimizer.learning_rate
        config.sweep = [tuned((METHOD,), [(name,) for name in NAMES], rate)]
    return config
