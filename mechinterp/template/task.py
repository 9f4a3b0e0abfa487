"""The task: the data, the model and the optimiser at one point of the sweep."""

import numpy as np
from ml_collections import ConfigDict

import mechinterp as mi

from .model import Classifier


def parity_task(config: ConfigDict) -> mi.Task:
    mi.Bounds(1, 20).check("task.bits", config.task.bits)
    mi.Bounds(1, config.task.bits).check("task.relevant_bits", config.task.relevant_bits)
    mi.Bounds(1).check("model.width", config.model.width)
    return mi.supervised(
        Classifier(config.model.width, classes=2),
        parity_data(config.task.bits, config.task.relevant_bits),
        mi.Optimizer(**config.optimizer),
        train_fraction=config.task.train_fraction,
    )


def parity_data(bits: int, relevant_bits: int) -> mi.Dataset:
    """Every string of bits, as ±1, labelled with the parity of its first few."""
    strings = (np.arange(2**bits)[:, None] >> np.arange(bits)) & 1
    labels = strings[:, :relevant_bits].sum(axis=1) % 2
    return mi.Dataset((2 * strings - 1).astype(np.float32), labels)
