"""A study with nothing to train, and with a figure, a claim and a summary."""

import numpy as np
from ml_collections import ConfigDict

import mechinterp as mi


def draw(run):
    return np.random.default_rng(run.seed).normal(run.config.mean)


def means(runs, figure):
    mi.plot.phase(runs, "draw", ax=figure.subplots())


def is_positive(runs):
    estimate = mi.analysis.over_seeds(runs.table["draw"], runs.table["seed"])
    return mi.Finding.from_interval(estimate, above=0, runs=len(runs))


STUDY = mi.Study(
    measures=[draw],
    figures=[means],
    claims=[mi.Claim("positive", "Draws are positive.", "The interval is above 0.", is_positive)],
    summary=lambda runs: {"largest": runs.table["draw"].max(), "undefined": float("nan")},
)


def get_config(scale):
    return ConfigDict({"mean": 0.0, "seeds": 5, "sweep": [{"mean": [10.0, 20.0]}]})
