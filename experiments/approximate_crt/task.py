"""Modular addition on the paper's networks, and the settings that each study starts from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

import mechinterp as mi

if TYPE_CHECKING:
    import flax.linen as nn

MODULUS, WIDTH, DEPTH = "task.modulus", "model.width", "model.depth"
LEARNING_RATE, PENALTY = "optimizer.learning_rate", "optimizer.weight_decay"
BATCH = "train.batch_size"
ONE_HOT, BIASES, ACTIVATION = "model.one_hot", "model.biases", "model.activation"
ARCHITECTURE, RESIDUAL_WIDTH = "model.architecture", "model.residual_width"

_ATTENTION_RATES = {"pizza": 0.0, "clock": 1.0}
ARCHITECTURES = ("mlp", *_ATTENTION_RATES)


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
    config.train.batch_size = config.task.get_ref("modulus") * 1  # until it is set; 0 is all pairs
    config.train.evaluation_size = 500  # pairs of each split; `accuracy` is measured on all
    return config


def use_published_sizes(config: ConfigDict) -> None:
    """The paper gives no number of steps, so that is ours."""
    config.model.update(width=1024, embedding_width=128)
    config.optimizer.update(learning_rate=7.5e-4, weight_decay=1e-5)
    config.train.update(steps=30_000, eval_every=2_000)


def addition_task(config: ConfigDict) -> mi.Task:
    """The size of the training set is `task.train_size` or `task.train_fraction`."""
    return mi.supervised(
        _model(config.task.modulus, **config.model),
        mi.modular_arithmetic(config.task.modulus),
        mi.Optimizer(**config.optimizer),
        **{key: config.task[key] for key in ("train_size", "train_fraction") if key in config.task},
        batch_size=config.train.batch_size or None,
        evaluation_size=config.train.evaluation_size,
    )


def _model(
    modulus: int, architecture: str = "mlp", residual_width: int = 0, **fields: Any
) -> nn.Module:
    """`width` counts a layer's neurons. A residual stream is by default a quarter of that."""
    if architecture not in ARCHITECTURES:
        raise mi.UsageError(
            f"{ARCHITECTURE} must be one of {', '.join(ARCHITECTURES)}; got {architecture!r}."
        )
    if architecture == "mlp":
        ends = {"combine": "concatenate", "output_bias": fields["biases"], "initializer": "he"}
        return mi.MLP(modulus, **ends, **fields)
    return mi.Transformer(
        modulus,
        width=residual_width or fields["width"] // 4,
        mlp_width=fields["width"],
        attention_rate=_ATTENTION_RATES[architecture],
        **{name: fields[name] for name in ("depth", "activation", "init_scale")},
    )
