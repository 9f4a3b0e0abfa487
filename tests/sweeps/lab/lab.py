"""A study in one file, for the tests to edit. Stored folders hold its digest: never change it."""

import enum
from dataclasses import dataclass
from pathlib import Path

import flax.linen as nn
import numpy as np
import units
from ml_collections import ConfigDict

import mechinterp as mi


class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(2)(nn.tanh(nn.Dense(3)(x)))


def task(config):
    inputs = np.load(Path(__file__).with_name("x.npy"))
    labels = (inputs[:, 0] > 0).astype(int)
    metrics = {"accuracy": mi.accuracy}
    optimizer = mi.Optimizer(weight_decay=0.1, **config.optimizer)
    return mi.supervised(Net(), (inputs, labels), optimizer, metrics=metrics)


class Power(enum.Enum):
    NORM = 2


@dataclass
class Options:
    shift: float = 0.0


def norm(run):
    weights = np.abs(run.params["Dense_0"]["kernel"])
    return units.scaled(np.sum(weights**Power.NORM.value)) + Options().shift


def mean_logit(run):
    return run.network(run.data.inputs)[:, 0].mean()


def losses(runs, figure):
    figure.subplots().plot(runs.table["train_loss"], "o")


def learns(runs):
    return mi.Finding("holds" if runs.table["train_loss"].mean() < 5 else "fails")


STUDY = mi.Study(
    task=task,
    measures=[norm, mean_logit],
    figures=[losses],
    claims=[mi.Claim("learns", "It learns.", "The loss is low.", learns)],
)


def get_config(scale):
    config = ConfigDict()
    config.seeds = 2
    config.optimizer = {"name": "adamw", "learning_rate": 0.05, "momentum": 0.0}
    config.train = {"steps": 10, "eval_every": 5, "checkpoint_every": 5}
    return config
