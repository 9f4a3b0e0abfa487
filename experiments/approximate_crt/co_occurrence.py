"""Which frequencies are learned, and which together? On a [run, frequency] table of 0 and 1.

Column j is frequency j + 1. The null hypothesis redraws each run's set uniformly at its own size.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from jaxtyping import Float

Presence = Float[np.ndarray, "run frequency"]


def presence(cluster_sizes: pd.DataFrame, modulus: int) -> pd.DataFrame:
    """From a row for each cluster, indexed by run and seed."""
    counts = cluster_sizes.groupby(["run_id", "seed", "frequency"]).size().unstack(fill_value=0)
    return pd.DataFrame(counts).reindex(columns=range(1, modulus // 2 + 1), fill_value=0)


def unevenness(present: Presence) -> float:
    """The squared coefficient of variation of the frequencies' true rates, estimated without bias.

    It is F · P(two clusters of different runs share their frequency) − 1, for F frequencies.
    """
    counts, sizes = present.sum(axis=0), present.sum(axis=1)
    pairs = sizes.sum() ** 2 - sizes @ sizes
    return float(len(counts) * (counts @ counts - counts.sum()) / pairs - 1) if pairs else np.nan


def related_pairs(present: Presence, modulus: int, multiple: int) -> Float[np.ndarray, "run 2"]:
    """For each run, its number of pairs {f, ±kf mod n}, and the number that the null expects."""
    count = modulus // 2
    folded = {f: min(multiple * f % modulus, -multiple * f % modulus) for f in range(1, count + 1)}
    pairs = {frozenset(pair) for pair in folded.items() if pair[1] not in (0, pair[0])}
    found = sum((present[:, f - 1] * present[:, g - 1] for f, g in pairs), np.zeros(len(present)))
    sizes = present.sum(axis=1)
    return np.stack([found, len(pairs) * sizes * (sizes - 1) / max(count * (count - 1), 1)], axis=1)


def ratio(rows: Float[np.ndarray, "run 2"]) -> float:
    """Found over expected, pooled over runs. Below 1, such pairs are avoided."""
    found, expected = rows.sum(axis=0)
    return float(found / expected) if expected else np.nan
