"""A study with minibatches and batch statistics, and a measure of every snapshot."""

import flax.linen as nn
import numpy as np
from ml_collections import ConfigDict

import mechinterp as mi


class Net(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return nn.Dense(2)(nn.relu(nn.BatchNorm(not train)(nn.Dense(4, use_bias=False)(x))))


def task(config):
    inputs = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    data = inputs, (inputs[:, 0] > 0).astype(int)
    return mi.supervised(Net(), data, mi.Optimizer(**config.optimizer), batch_size=6)


def running_variance(run):
    return run.extras["batch_stats"]["BatchNorm_0"]["var"].sum()


STUDY = mi.Study(task=task, measures=[mi.Measure(running_variance, steps="all")])


def get_config(scale):
    config = ConfigDict()
    config.seeds = 4
    config.optimizer = {"name": "sgd", "learning_rate": 0.1, "momentum": 0.9}
    config.train = {"steps": 20, "eval_every": 5, "checkpoint_every": 10, "snapshot_steps": (5,)}
    return config
