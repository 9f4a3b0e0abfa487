"""How much weight decay does over a whole run, which is what carries over between recipes.

With no gradient, SGD with momentum m and decay ρ multiplies a weight by about exp(−s), where the
shrinkage is s = ρ · Σ(learning rate) / (1 − m).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .settings import DECAY, LEARNING_RATE

if TYPE_CHECKING:
    import pandas as pd

# The authors' recipe: a peak of 0.06 along a cosine, over 800 epochs of 97 steps, at m = 0.9.
PUBLISHED_SUM = 0.06 / 2 * 800 * 97 / (1 - 0.9)
LOW = 2.0**-15 * PUBLISHED_SUM
"""The paper's low decays are those below 2⁻¹⁵."""


def shrinkage(table: pd.DataFrame) -> pd.Series[float]:
    """Of each run. A cosine halves the sum, with its warm-up; other schedules count as constant."""
    mean_rate = table[LEARNING_RATE] / (1 + (table["optimizer.schedule"] == "cosine"))
    return table[DECAY] * mean_rate * table["train.steps"] / (1 - table["optimizer.momentum"])
