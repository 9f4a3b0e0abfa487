"""What the embedding holds, and how the batch size changes it."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, finished, mean, measured, paired, share, varying

from ..ranges import BOUNDS
from ..selection import only_solved
from ..task import BATCH, MODULUS


def with_batch_sizes(table: pd.DataFrame) -> pd.DataFrame:
    """With the number of training pairs in place of a batch size of 0."""
    pairs = table.get("task.train_size")
    if pairs is None:
        pairs = np.floor((table["task.train_fraction"] * table[MODULUS] ** 2).round(6))
    return table.assign(**{BATCH: table[BATCH].where(table[BATCH] > 0, pairs).astype(int)})


def _embedded(runs: mi.Runs, output: str) -> pd.DataFrame:
    """The finished runs, provided that some have an embedding."""
    return finished(runs).merge(measured(runs, output)[["run_id"]].drop_duplicates())


def _small_against_large(runs: mi.Runs, metric: str) -> Evidence:
    table = varying(with_batch_sizes(_embedded(runs, "entry_counts")), BATCH)
    small, large = table[BATCH].min(), table[BATCH].max()
    table, note = only_solved(table[table[BATCH].isin([small, large])])
    note = f"Batches of {small} and {large}. {note}"
    return paired(table, note, metric, BATCH, small, large, bounds=BOUNDS.get(metric))


def _mean(runs: mi.Runs, metric: str) -> Evidence:
    return mean(*only_solved(_embedded(runs, "components")), metric, bounds=BOUNDS[metric])


def _matching(runs: mi.Runs) -> Evidence:
    table, note = only_solved(_embedded(runs, "components"))
    return share(table, note, table["rotations_match_clusters"].astype(bool))


def _circles(runs: mi.Runs) -> Evidence:
    table, note = only_solved(measured(runs, "component_pairs"))
    return paired(table, note, "radius_spread", "same_frequency", True, False)


BY_BATCH_SIZE = [
    claim(
        "small_batches_widen_the_range",
        "Small batches widen the embedding's range, by half the paper's amount or more.",
        "the largest magnitude at the smallest batch minus that at the largest, paired by seed",
        partial(_small_against_large, metric="largest_entry"),
        above=0.25,  # half of the paper's widening, from ±1.5 to ±2
    ),
    claim(
        "small_batches_pass_one",
        "With small batches, more entries lie outside [−1, 1].",
        "that share at the smallest batch minus that at the largest, paired by seed",
        partial(_small_against_large, metric="share_beyond_one"),
        above=0,
    ),
]

REPRESENTATIONS = [
    claim(
        "embeddings_are_rotations",
        "An embedding is a projection of rotations: adding 1 to a token is one linear map.",
        "that map's mean R² on the leading principal components",
        partial(_mean, metric="rotation_r_squared"),
        above=0.95,
    ),
    claim(
        "rotations_fill_the_embedding",
        "The components that the map turns are nearly all of the embedding.",
        "their mean share of its variance",
        partial(_mean, metric="rotation_variance"),
        above=0.9,
    ),
    claim(
        "rotations_match_clusters",
        "In most networks, the map turns by the clusters' frequencies and by no others.",
        "the share of runs in which its eigenvalues' angles round to exactly that set",
        _matching,
        above=0.5,
    ),
    claim(
        "phases_are_free",
        "Neurons hold projections at any phase, not bare entries of rotation matrices.",
        "the mean of cos 4φ over live neurons, which is 1 for bare entries",
        partial(_mean, metric="phase_alignment"),
        below=0.25,
    ),
    claim(
        "shared_frequencies_draw_circles",
        "Two principal components draw a circle if they share a frequency, and not otherwise.",
        "the radius's std / mean for such pairs minus that for other pairs, paired by seed",
        _circles,
        below=-0.1,
    ),
]
