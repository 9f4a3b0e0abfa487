"""Which frequencies are learned, and which together? On a [run, frequency] table of 0 and 1.

Column j is frequency j + 1. The null hypothesis redraws each run's set at its own size: uniformly
at a prime modulus, and at a composite one keeping each frequency's count as well.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

Presence = Float[np.ndarray, "run frequency"]

_TRADES_BEFORE, _TRADES_BETWEEN = 20, 3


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


def chi_square(present: Presence) -> float:
    """Σ (count − mean)² / mean, over the frequencies."""
    counts = present.sum(axis=0)
    return float(counts.var() * len(counts) / counts.mean())


def pair_counts(present: Presence, modulus: int, multiple: int) -> Float[np.ndarray, "run"]:
    """Each run's number of pairs {f, ±kf mod n}, for k = `multiple`."""
    first, second = _pairs(modulus, multiple)
    return np.asarray(np.sum(present[:, first] * present[:, second], axis=1))


def related_pairs(present: Presence, modulus: int, multiple: int) -> Float[np.ndarray, "run 2"]:
    """`pair_counts`, beside the number that the null expects."""
    sizes, count = present.sum(axis=1), modulus // 2
    chances = sizes * (sizes - 1)
    if is_prime(modulus):
        rate = len(_pairs(modulus, multiple)[0]) / max(count * (count - 1), 1)
    else:
        totals = [pair_counts(each, modulus, multiple).sum() for each in shuffles(present, 200)]
        rate = float(np.mean(totals)) / max(chances.sum(), 1)
    return np.stack([pair_counts(present, modulus, multiple), rate * chances], axis=1)


def ratio(rows: Float[np.ndarray, "run 2"]) -> float:
    """Found over expected, pooled over runs. Below 1, such pairs are avoided."""
    found, expected = rows.sum(axis=0)
    return float(found / expected) if expected else np.nan


def redraws(present: Presence, count: int) -> Iterator[Presence]:
    """Tables in which each run has a uniformly random set of its own size."""
    rng = np.random.default_rng(0)
    return (rng.permuted(present, axis=1) for _ in range(count))


def shuffles(present: Presence, count: int) -> Iterator[Presence]:
    """Random tables with the same row and column sums, by global curveball trades.

    Runs pair off at random, and each pair deals out afresh the frequencies that only one of the
    two has (Carstens, Berger and Strona 2018).
    """
    rng, table = np.random.default_rng(0), present.astype(bool)
    for trade in range(-_TRADES_BEFORE, count * _TRADES_BETWEEN):
        first, second = rng.permutation(len(table))[: len(table) // 2 * 2].reshape(2, -1)
        both, either = table[first] & table[second], table[first] ^ table[second]
        ranks = np.where(either, rng.random(either.shape), 2).argsort(axis=1).argsort(axis=1)
        to_first = ranks < np.sum(table[first] & either, axis=1, keepdims=True)
        table[first], table[second] = both | to_first, both | (either & ~to_first)
        if trade >= 0 and trade % _TRADES_BETWEEN == 0:
            yield table.astype(present.dtype)


def is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


def _pairs(modulus: int, multiple: int) -> Int[np.ndarray, "2 pair"]:
    """The columns of each pair, once."""
    frequencies = range(1, modulus // 2 + 1)
    folded = {f: min(multiple * f % modulus, -multiple * f % modulus) for f in frequencies}
    pairs = {(min(f, g), max(f, g)) for f, g in folded.items() if g not in (0, f)}
    return np.array([(f - 1, g - 1) for f, g in sorted(pairs)], int).reshape(-1, 2).T
