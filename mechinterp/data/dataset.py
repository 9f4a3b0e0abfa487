"""Labelled examples."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped


class Dataset(NamedTuple):
    """Labelled examples. One copy serves all the runs of a group.

    Attributes:
        inputs: what the model is given, with examples on the first axis.
        labels: what it should predict, in the same order.
    """

    inputs: Shaped[np.ndarray, "example ..."]
    labels: Shaped[np.ndarray, "example ..."]
