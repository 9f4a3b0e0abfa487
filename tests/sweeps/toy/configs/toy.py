"""A user's own study that compiles in a moment."""

from ml_collections import ConfigDict

import mechinterp as mi

from ..descent import descent


def weight(run):
    return run.params["w"][0]


STUDY = mi.Study(task=descent, measures=[weight])


def get_config(scale):
    config = ConfigDict()
    config.seeds = 2
    config.sweep = [{"optimizer.learning_rate": [0.1, 0.2]}]
    config.task = {"noise": 0.01, "label": "plain"}
    config.data = {"path": ""}
    config.model = {"width": 2}
    config.model.size = config.model.get_ref("width") * 2
    config.optimizer = {"learning_rate": 0.1, "decays": False}
    config.train = {"steps": 20, "eval_every": 5, "checkpoint_every": 10, "snapshot_steps": (5,)}
    return config
