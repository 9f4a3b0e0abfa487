"""Which frequencies does training choose?"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import Evidence, NoDataError, claim, measured, paired, required

from ..co_occurrence import (
    chi_square,
    is_prime,
    pair_counts,
    presence,
    ratio,
    redraws,
    related_pairs,
    shuffles,
    unevenness,
)
from ..selection import only_solved, solved
from ..task import MODULUS

CONTROLS = (3, 4, 5)
_DRAWS = 999


def significance(runs: mi.Runs) -> dict[int, Any]:
    """For each modulus, one-sided Monte Carlo tests on the solved runs."""
    try:
        table, _ = solved(runs, "cluster_sizes")
    except NoDataError:
        return {}
    return {
        n: _tests(presence(rows, n).to_numpy(), n)
        for n, rows, _ in mi.plot.coloured(table, MODULUS)
    }


def _tests(present: np.ndarray, modulus: int) -> dict[str, Any]:
    def totals(table: np.ndarray) -> list[float]:
        return [pair_counts(table, modulus, k).sum() for k in (2, *CONTROLS)]

    null = redraws if is_prime(modulus) else shuffles
    by_multiple = np.transpose([totals(table) for table in null(present, _DRAWS)])
    even = np.array([chi_square(table) for table in redraws(present, _DRAWS)])
    return {
        "runs": len(present),
        "chi_square": _against(chi_square(present), even, side=1),
        "pairs_by_multiple": {
            k: _against(found, draws, side=-1)
            for k, found, draws in zip((2, *CONTROLS), totals(present), by_multiple, strict=True)
        },
    }


def _against(found: float, draws: np.ndarray, side: int) -> dict[str, float]:
    return {
        "found": found,
        "null_mean": draws.mean(),
        "z": (found - draws.mean()) / (draws.std() or np.nan),
        "p": mi.analysis.null_p_value(side * found, side * draws),
    }


def pair_ratio(present: pd.DataFrame, modulus: int, multiple: int) -> mi.analysis.Estimate:
    rows = related_pairs(present.to_numpy(), modulus, multiple)
    return mi.analysis.over_seeds(rows, present.index.get_level_values("seed"), ratio)


def _chosen(
    runs: mi.Runs, *, prime: bool, by: Callable[[int], int] = int, odd: bool = False
) -> tuple[pd.DataFrame, int, str]:
    """The solved runs' clusters at the prime, or composite, modulus that is largest `by` this."""
    table = measured(runs, "cluster_sizes")
    kind = "prime" if prime else "odd and composite" if odd else "composite"
    is_wanted = (table[MODULUS].map(is_prime) == prime) & ((table[MODULUS] % 2 == 1) | (not odd))
    table = required(table[is_wanted], f"No modulus is {kind}.")
    modulus = max(map(int, table[MODULUS].unique()), key=by)
    table, note = only_solved(table[table[MODULUS] == modulus])
    return (
        required(table, f"No run at n = {modulus} is solved."),
        modulus,
        f"At n = {modulus}. {note}",
    )


def _exact_frequencies(modulus: int) -> int:
    return int(np.sum(np.gcd(np.arange(1, modulus // 2 + 1), modulus) > 1))


def _uniform(runs: mi.Runs, *, prime: bool) -> Evidence:
    """The paper says so of n = 89 and 91, and at n = 66 says otherwise."""
    table, modulus, note = _chosen(runs, prime=prime, odd=True)
    present = presence(table, modulus)
    seeds = present.index.get_level_values("seed")
    return Evidence(mi.analysis.over_seeds(present, seeds, unevenness), len(present), note)


def _doubles(runs: mi.Runs, *, prime: bool) -> Evidence:
    table, modulus, note = _chosen(runs, prime=prime)
    present = presence(table, modulus)
    return Evidence(pair_ratio(present, modulus, 2), len(present), note)


def _doubles_against_controls(runs: mi.Runs) -> Evidence:
    table, modulus, note = _chosen(runs, prime=True)
    present = presence(table, modulus)
    doubles, *controls = (related_pairs(present.to_numpy(), modulus, k) for k in (2, *CONTROLS))
    rows, seeds = (
        np.hstack([doubles, np.sum(controls, axis=0)]),
        present.index.get_level_values("seed"),
    )
    estimate = mi.analysis.over_seeds(rows, seeds, lambda x: ratio(x[:, :2]) - ratio(x[:, 2:]))
    return Evidence(estimate, len(present), note)


def _cosets_preferred(runs: mi.Runs, *, parity: bool = True) -> Evidence:
    table, modulus, note = _chosen(runs, prime=False, by=_exact_frequencies)
    rows = presence(table, modulus).melt(ignore_index=False, var_name="frequency").reset_index()
    if not parity:
        rows = rows[2 * rows["frequency"] != modulus]
    return paired(
        _with_exactness(rows, modulus), note, "value", "exact", True, False, bounds=(0, 1)
    )


def _cosets_are_cheap(runs: mi.Runs) -> Evidence:
    table, modulus, note = _chosen(runs, prime=False, by=_exact_frequencies)
    return paired(_with_exactness(table, modulus), note, "neurons", "exact", True, False)


def _with_exactness(table: pd.DataFrame, modulus: int) -> pd.DataFrame:
    return table.assign(exact=np.gcd(table["frequency"].astype(int), modulus) > 1)


CLAIMS = [
    *(
        claim(
            f"frequencies_are_uniform{suffix}",
            f"At {kind} modulus, the frequencies' rates vary by under 10%.",
            "the squared coefficient of variation of their rates",
            partial(_uniform, prime=not suffix),
            below=0.01,
        )
        for suffix, kind in (("", "a prime"), ("_at_composite_n", "an odd composite"))
    ),
    claim(
        "doubles_are_avoided",
        "At a prime modulus, a frequency and its double go together less often than by chance.",
        "the number of such pairs over that in uniform sets of the same sizes",
        partial(_doubles, prime=True),
        below=1,
    ),
    claim(
        "doubles_are_avoided_at_composite_n",
        "At a composite modulus, a frequency and its double go together less often than by chance.",
        "the number of such pairs over that in shuffles which keep each frequency's count",
        partial(_doubles, prime=False),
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
        "exact_cosets_beyond_parity",
        "That preference remains without the frequency n/2, which is the parity.",
        "the rate of such a frequency minus that of a coprime one, paired by seed",
        partial(_cosets_preferred, parity=False),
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
