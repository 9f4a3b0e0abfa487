"""The settings of each scale, and the names of the methods' variants."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

METHOD, G, SIMILARITY, STOP = "method.name", "method.g", "method.similarity", "method.stop_gradient"
DECAY, LEARNING_RATE = "optimizer.weight_decay", "optimizer.learning_rate"
BATCH, OFF_DIAGONAL = "train.batch_size", "method.off_diagonal"

BEST_RATE = 0.5
ADDED_KEYS = {"data.label": "", "data.set": "", OFF_DIAGONAL: 0.005}

NAMES = {
    "simsiam": "SimSiam",
    "phinet": "PhiNet",
    "x_phinet": "X-PhiNet",
    "byol": "BYOL",
    "barlow_twins": "Barlow Twins",
    "rm_simsiam": "RM-SimSiam",
}


def variant(settings: Mapping[Any, Any]) -> str:
    """The method's name, with whatever is unusual about it."""
    remarks = [] if settings[STOP] else ["no stop-gradient"]
    if "phinet" in settings[METHOD]:
        if settings[SIMILARITY] == "cosine":
            remarks.append("cos")
        if settings["method.third_view"] == "augmented":
            remarks.append("aug")
        remarks += {"learned": [], "identity": ["g = I"], "h": ["g = h"]}[settings[G]]
    for key, symbol, usual in (("method.weight", "λ", 1), ("method.ema", "β", 0.99)):
        if settings.get(key, usual) != usual:
            remarks.append(f"{symbol} = {settings[key]:g}")
    name = NAMES[settings[METHOD]]
    return f"{name} ({', '.join(remarks)})" if remarks else name


def image_settings(scale: str) -> ConfigDict:
    """A small convnet, or at `paper` scale the published ResNet-18 for 800 epochs of CIFAR-10."""
    config = ConfigDict()
    config.data = {
        "path": "",
        "public": "",
        "set": "",  # which, if the path has several
        "label": "",  # the column of labels, in a table of images
        "augmentation": "",  # by default "digits" for the digits, and otherwise "photos"
        "side": 0,  # of a view; by default that of the images
        "stored_side": 0,  # at which a folder's pictures are read
        "stream": False,  # from disk even if the images would fit in memory
        "stream_seed": 0,
    }
    config.task = {"count": 1}
    config.method = {
        "name": "phinet",
        "similarity": "mse",
        "third_view": "clean",
        "g": "learned",
        "weight": 1.0,
        "ema": 0.99,
        "stop_gradient": True,
        "off_diagonal": 0.005,
    }
    config.model = {
        "backbone": "convnet",
        "widths": (16, 32, 64, 128),
        "strides": (2, 2, 2, 1),
        "stem": "cifar",
        "embedding_width": 256,
        "predictor_width": 64,
        "projector_layers": 2,
        "mixed_precision": False,
    }
    config.optimizer = {
        "name": "sgd",
        "learning_rate": 0.15,
        "weight_decay": 5e-4,
        "momentum": 0.9,
        "schedule": "cosine",
        "warmup_steps": 50,
    }
    config.train = {"steps": 1_200, "batch_size": 128, "eval_every": 200, "snapshot_steps": (0,)}
    config.evaluation = {"bank": 50_000, "test": 10_000, "neighbours": 200}
    config.probe = {"epochs": 100, "learning_rate": 0.3, "augment": False, "slow": False}
    config.seeds = 4
    if scale == "quick":
        config.model.update(
            widths=(16, 32, 64), strides=(1, 2, 2), embedding_width=64, predictor_width=16
        )
        config.train.update(steps=400, batch_size=64, eval_every=50)
        config.probe.epochs = 0
    elif scale == "paper":
        config.model.update(backbone="resnet18", embedding_width=2_048, predictor_width=512)
        config.train.update(batch_size=512, eval_every=2_000, precision="default")
        use_epochs(config, 800, images=50_000)
        config.optimizer.learning_rate = config.train.get_ref("batch_size").to_float() * (
            0.03 / 256
        )
        config.probe.update(learning_rate=30.0, augment=True)
    return config


def online_settings(scale: str) -> ConfigDict:
    """Eight epochs, streamed from disk, of the digits, the subset of CIFAR-10, or CIFAR-5m."""
    config = image_settings(scale)
    config.data.stream = True
    use_epochs(config, 8, {"quick": 1_442, "cpu": 10_000, "paper": 5_002_240}[scale])
    return config


def tuned(keys: tuple[str, ...], rows: list[Any], rate: float) -> dict[Any, Any]:
    """A grid of these rows, which begin with the method, at the settings that suit each.

    Online at `cpu` scale, phinets/tuning finds `BEST_RATE` best for all but Barlow Twins. They get
    `rate`, and it gets the same share of its own best.
    """
    barlow_twins = (round(0.0015 * rate / BEST_RATE, 8), 0.02)
    own = [(*row, *(barlow_twins if row[0] == "barlow_twins" else (rate, 0.005))) for row in rows]
    return {(*keys, LEARNING_RATE, OFF_DIAGONAL): own}


def use_epochs(config: ConfigDict, epochs: int, images: int, warm_up: float = 1 / 80) -> None:
    """The steps follow the batch size. The warm-up is the paper's 10 epochs in 800."""
    config.train.steps = (images // config.train.get_ref("batch_size")) * epochs
    config.optimizer.warmup_steps = config.train.get_ref("steps") // round(1 / warm_up)
