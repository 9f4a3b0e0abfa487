"""Building blocks for a study's claims, figures and summary. They need no JAX."""

from ..errors import NoDataError
from .figures import titled
from .intervals import Evidence, claim, mean, median, paired, share, slope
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
    "required",
    "share",
    "slope",
    "titled",
    "untested",
    "varying",
]
