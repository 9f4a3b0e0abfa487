"""Building blocks for a study's claims, figures and summary. They need no JAX.

Shared args:
    runs: what a claim or a figure is given: a study's `Runs`.
    table: rows of runs with their `run_id` and `seed`, as from `finished` or `measured`.
    note: says which runs were used, as `filtered` writes it. It is shown with the verdict.
    id: the claim's short name in claims.json.
    statement: what is claimed, as a sentence.
"""

from ..errors import NoDataError
from .figures import titled
from .intervals import Evidence, claim, mean, median, paired, paired_median, share, slope
from .tables import filtered, finished, having, measured, required, varying
from .verdicts import all_of, at_each, given, untested

__all__ = [
    "Evidence",
    "NoDataError",
    "all_of",
    "at_each",
    "claim",
    "filtered",
    "finished",
    "given",
    "having",
    "mean",
    "measured",
    "median",
    "paired",
    "paired_median",
    "required",
    "share",
    "slope",
    "titled",
    "untested",
    "varying",
]
