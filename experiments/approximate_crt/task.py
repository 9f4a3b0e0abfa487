"""Modular addition on the paper's MLP, and the settings that each study starts from."""

from __future__ import annotations

from ml_collections import ConfigDict

import mechinterp as mi

MODULUS = "task.modulus"


def working_settings() -> ConfigDict:
    """Smaller than the paper's, and at 100% within a second at n = 59."""
    config = ConfigDict()
    config.task = {"modulus": 59, "train_fraction": 0.9}
    config.model = {
        "width": 256,
        "depth": 1,
        "embedding_width": 32,
        "one_hot": False,
        "activation": "relu",
        "biases": True,
        "init_scale": 1.0,
    }
    # Under "adam", weight decay is λ in a term λΣθ² of the loss.
    config.optimizer = {
        "name": "adam",
        "learning_rate": 8e-3,
        "weight_decay": 1e-4,
        "schedule": "constant",
    }
    config.train = {"steps": 3_000, "eval_every": 500, "checkpoint_every": 10_000}
    config.train.batch_size = config.task.get_ref("modulus") * 1  # follows it, until it is set
    config.train.evaluation_size = 500  # pairs of each split; `accuracy` is measured on all
    return config


def use_published_sizes(config: ConfigDict) -> None:
    """The paper gives no number of steps, so that is ours."""
    config.model.update(width=1024, embedding_width=128)
    config.optimizer.update(learning_rate=7.5e-4, weight_decay=1e-5)
    config.train.update(steps=30_000, eval_every=2_000)


def addition_task(config: ConfigDict) -> mi.Task:
    model = mi.MLP(
        config.task.modulus,
        combine="concatenate",
        output_bias=config.model.biases,
        initializer="he",
        **config.model,
    )
    return mi.supervised(
        model,
        mi.modular_arithmetic(config.task.modulus),
        mi.Optimizer(**config.optimizer),
        train_fraction=config.task.train_fraction,
        batch_size=config.train.batch_size,
        evaluation_size=config.train.evaluation_size,
    )
