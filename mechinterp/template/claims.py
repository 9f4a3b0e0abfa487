"""Claims: a statement, and a rule that decides it. Fix the rule before you see the result."""

import mechinterp as mi


def _excess_share(runs: mi.Runs) -> mi.evidence.Evidence:
    table = mi.evidence.finished(runs)
    even_share = table["task.relevant_bits"] / table["task.bits"]
    # A share lies within 0 and 1. With bounds, the interval is valid even if a few seeds go astray.
    bounds = (-even_share.max(), 1 - even_share.min())
    excess = table["relevant_share"] - even_share
    return mi.evidence.mean(table, "All finished runs.", excess, bounds=bounds)


finds_the_bits = mi.evidence.claim(
    "finds_the_bits",
    "The first layer's weight gathers on the relevant bits.",
    "their share of the weight minus an even share",
    _excess_share,
    above=0.2,
)
