"""The reference setting of the odor task. Of these numbers, the paper gives only n, k and C = 1."""

from ml_collections import ConfigDict

LOSS, SCALE = "task.loss", "model.init_scale"
OUTPUT_SCALE = "model.output_scale"
FROZEN, DROPOUT = "train.frozen_features", "model.dropout"

SCALES = [0.5, 1.5]  # every study is judged at both of these initial scales


def odor_settings() -> ConfigDict:
    config = ConfigDict()
    config.task = {
        "odorants": 100,
        "mixture_size": 10,
        "input_width": 100,
        "nontargets": 20,
        "probes": 200,  # of each overlap
        "loss": "cross_entropy",
        "balanced": True,  # the one target weighs as much as all the nontargets
    }
    config.model = {"width": 128, "init_scale": 1.5}
    config.optimizer = {"name": "sgd", "learning_rate": 0.01, "weight_decay": 0.0}
    config.train = {"steps": 10_000, "eval_per_decade": 10, "checkpoint_every": 20_000}
    return config


def overtraining_settings() -> ConfigDict:
    config = odor_settings()
    config.train.frozen_features = False
    config.train.snapshot_steps = (0, 10, 32, 100, 316, 1_000, 3_162, 10_000, 31_623)
    return config
