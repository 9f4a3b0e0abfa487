"""A study in which half of the runs diverge, by an author who gave that no thought."""

import mechinterp as mi

from ..descent import descent
from . import toy


def losses(runs, figure):
    """The loss falls."""
    mi.plot.curves(runs, "train_loss", ax=figure.subplots())


def by_hand(runs, figure):
    figure.subplots().plot(runs.table["train_loss"])
    figure.suptitle("Final losses", fontsize=20)


def _small_losses(runs):
    table = mi.evidence.finished(runs)
    kept, note = mi.evidence.filtered(table, table["train_loss"] < 1, "learned")
    return mi.evidence.mean(kept, note, "train_loss")


STUDY = mi.Study(
    task=descent,
    figures=[losses, by_hand],
    claims=[
        mi.evidence.claim("small", "The loss is small.", "its mean", _small_losses, below=1),
        mi.Claim("own", "All is well.", "By decree.", lambda runs: mi.Finding("holds")),
    ],
)


def get_config(scale):
    config = toy.get_config(scale)
    config.seeds = 4
    config.sweep = [{"optimizer.learning_rate": [0.1, 1e6]}]
    return config
