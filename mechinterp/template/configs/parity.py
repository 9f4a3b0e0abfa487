"""Sparse parity: does a small network find the few bits that decide the label?

    mechinterp run configs/parity.py [--scale=quick|cpu|paper]

Expect test accuracy near 1, with the first layer's weight gathered on those bits.

quick   24 runs, under a minute on 2 CPU cores
cpu     192 runs
paper   3,072 runs
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims import finds_the_bits
from ..figures import overview
from ..measures import relevant_share
from ..task import parity_task

STUDY = mi.Study(
    task=parity_task,
    measures=[relevant_share],
    figures=[overview],
    claims=[finds_the_bits],
    # For the report and `mechinterp list`. Following a paper, give title, authors and url too.
    about=mi.About(
        terms={"relevant bit": "One of the few whose parity is the label."},
        keys={"task.bits": "In an input", "task.relevant_bits": "That decide the label"},
    ),
)


def get_config(scale: str) -> ConfigDict:
    config = ConfigDict()
    config.seeds = {"quick": 8, "cpu": 64, "paper": 1024}[scale]
    config.sweep = [{"optimizer.weight_decay": [0.0, 0.3, 1.0]}]
    # A default fixes its key's type, so write 1.0 for a real number.
    config.task = {"bits": 10, "relevant_bits": 3, "train_fraction": 0.25}
    config.model = {"width": 32}
    config.optimizer = {"learning_rate": 1e-2, "weight_decay": 1.0}
    config.train = {"steps": 500, "eval_every": 10}
    return config
