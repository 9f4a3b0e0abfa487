"""Is there any setting at which the odor network groks?"""

from __future__ import annotations

from functools import partial

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, having, share

from ..search import LEVELS, best_setting, outcomes


def _at_the_best(runs: mi.Runs, name: str) -> Evidence:
    table = outcomes(runs)
    best = best_setting(table, name)
    odd = having(table, "setting", best).query("seed % 2 == 1")
    note = f"At {best}. That is the best of {table['setting'].nunique()} settings, by other seeds."
    return share(odd, note, odd[f"groks_{name}"])


CLAIMS = [
    claim(
        id,
        statement,
        f"the share of odd seeds in which {measure} is below {LEVELS[name][0]:g} at saturation and "
        f"above {LEVELS[name][1]:g} at the end",
        partial(_at_the_best, name=name),
        above=0.5,
    )
    for id, statement, name, measure in (
        (
            "probes_separate_late",
            "At some setting, the hidden layer mixes target and probes at saturation, and "
            "separates them later.",
            "fisher_1",
            "Fisher's J at overlap 1",
        ),
        (
            "probes_are_learned_late",
            "At some setting, probes are near chance at saturation, and learned later.",
            "probe_accuracy_1",
            "the accuracy on probes of overlap 1",
        ),
    )
]
