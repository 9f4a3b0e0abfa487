"""What makes a network use a few frequencies, and not all ⌊n/2⌋? All on ReLU networks."""

from __future__ import annotations

from functools import partial
from typing import Any

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, finished, having, paired_median

from ..selection import only_solved
from ..task import ACTIVATION, BIASES, DEPTH, MODULUS, ONE_HOT

_SHARE = "the median seed's K / ⌊n/2⌋"
_BY = -0.25  # a change from dense to sparse is about −0.8


def _change(runs: mi.Runs, key: str, new: Any, old: Any, fixed: dict[str, Any]) -> Evidence:
    table = having(finished(runs), ACTIVATION, "relu")
    for other, value in fixed.items():
        table = having(table, other, value)
    for value in (new, old):
        having(table, key, value)
    table, note = only_solved(table[table[key].isin([new, old])])
    table = table.assign(used=table["n_clusters"] / (table[MODULUS] // 2))
    return paired_median(table, note, "used", key, new, old)


CLAIMS = [
    claim(
        "biases_make_it_sparse",
        "Biases explain why a network uses about log n frequencies.",
        f"{_SHARE} with biases minus that without, with one-hot inputs and one hidden layer",
        partial(_change, key=BIASES, new=True, old=False, fixed={ONE_HOT: True, DEPTH: 1}),
        below=_BY,
    ),
    claim(
        "no_biases_make_it_dense",
        "With an embedding and no biases, most frequencies are used.",
        f"{_SHARE} with biases minus that without, with an embedding and one hidden layer",
        partial(_change, key=BIASES, new=True, old=False, fixed={ONE_HOT: False, DEPTH: 1}),
        below=_BY,
    ),
    claim(
        "an_embedding_makes_it_sparse",
        "A trained embedding explains why a network uses few frequencies.",
        f"{_SHARE} with an embedding minus that with one-hot inputs, with one hidden layer",
        partial(_change, key=ONE_HOT, new=False, old=True, fixed={DEPTH: 1}),
        below=_BY,
    ),
    claim(
        "depth_makes_it_sparse",
        "A second hidden layer makes a network use few frequencies.",
        f"{_SHARE} with two hidden layers minus that with one, with one-hot inputs",
        partial(_change, key=DEPTH, new=2, old=1, fixed={ONE_HOT: True}),
        below=_BY,
    ),
]
