"""Which frequencies does training choose? The uniform null needs a prime modulus."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, measured, paired, required

from ..co_occurrence import presence, ratio, related_pairs, unevenness
from ..selection import only_solved
from ..task import MODULUS

CONTROLS = (3, 4, 5)


def is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


def pair_ratio(present: pd.DataFrame, modulus: int, multiple: int) -> mi.analysis.Estimate:
    rows = related_pairs(present.to_numpy(), modulus, multiple)
    return mi.analysis.over_seeds(rows, present.index.get_level_values("seed"), ratio)


def _largest(runs: mi.Runs, *, prime: bool) -> tuple[pd.DataFrame, int, str]:
    """The solved runs' clusters at the largest prime, or composite, modulus."""
    table = measured(runs, "cluster_sizes")
    kind = "prime" if prime else "composite"
    table = required(table[table[MODULUS].map(is_prime) == prime], f"No modulus is {kind}.")
    modulus = int(table[MODULUS].max())
    table, note = only_solved(table[table[MODULUS] == modulus])
    return (
        required(table, f"No run at n = {modulus} is solved."),
        modulus,
        f"At n = {modulus}. {note}",
    )


def _uniform(runs: mi.Runs) -> Evidence:
    table, modulus, note = _largest(runs, prime=True)
    present = presence(table, modulus)
    seeds = present.index.get_level_values("seed")
    return Evidence(mi.analysis.over_seeds(present, seeds, unevenness), len(present), note)


def _doubles(runs: mi.Runs) -> Evidence:
    table, modulus, note = _largest(runs, prime=True)
    present = presence(table, modulus)
    return Evidence(pair_ratio(present, modulus, 2), len(present), note)


def _doubles_against_controls(runs: mi.Runs) -> Evidence:
    table, modulus, note = _largest(runs, prime=True)
    present = presence(table, modulus)
    doubles, *controls = (related_pairs(present.to_numpy(), modulus, k) for k in (2, *CONTROLS))
    rows, seeds = (
        np.hstack([doubles, np.sum(controls, axis=0)]),
        present.index.get_level_values("seed"),
    )
    estimate = mi.analysis.over_seeds(rows, seeds, lambda x: ratio(x[:, :2]) - ratio(x[:, 2:]))
    return Evidence(estimate, len(present), note)


def _cosets_preferred(runs: mi.Runs) -> Evidence:
    table, modulus, note = _largest(runs, prime=False)
    rows = presence(table, modulus).melt(ignore_index=False, var_name="frequency").reset_index()
    return paired(_with_exactness(rows, modulus), note, "value", "exact", True, False)


def _cosets_are_cheap(runs: mi.Runs) -> Evidence:
    table, modulus, note = _largest(runs, prime=False)
    return paired(_with_exactness(table, modulus), note, "neurons", "exact", True, False)


def _with_exactness(table: pd.DataFrame, modulus: int) -> pd.DataFrame:
    return table.assign(exact=np.gcd(table["frequency"].astype(int), modulus) > 1)


CLAIMS = [
    claim(
        "frequencies_are_uniform",
        "At a prime modulus, the frequencies' rates differ by less than 10%.",
        "the squared coefficient of variation of their rates",
        _uniform,
        below=0.01,
    ),
    claim(
        "doubles_are_avoided",
        "A frequency and its double are learned together less often than by chance.",
        "the number of such pairs over that in uniform sets of the same sizes",
        _doubles,
        below=1,
    ),
    claim(
        "doubles_more_than_others",
        "Doubles are avoided more than multiples of 3, 4 and 5 are.",
        "that ratio for doubles minus that for the other multiples",
        _doubles_against_controls,
        below=0,
    ),
    claim(
        "exact_cosets_are_preferred",
        "A frequency that shares a factor with the modulus is learned more often.",
        "the rate of such a frequency minus that of a coprime one, paired by seed",
        _cosets_preferred,
        above=0,
    ),
    claim(
        "exact_cosets_need_fewer_neurons",
        "A frequency that shares a factor with the modulus takes fewer neurons.",
        "the size of such a cluster minus that of a coprime one, paired by seed",
        _cosets_are_cheap,
        below=0,
    ),
]
