"""Building blocks for a study's claims, figures and summary. They need no JAX."""

from ..errors import NoDataError
from .figures import titled
from .intervals import Evidence, claim, mean, paired, share, slope
from .tables import filtered, finished, having, measured, required, varying
from .verdicts import all_of, untested

__all__ = [
    "Evidence",
    "NoDataError",
    "all_of",
    "claim",
    "filtered",
    "finished",
    "having",
    "mean",
    "measured",
    "paired",
    "required",
    "share",
    "slope",
    "titled",
    "untested",
    "varying",
]
