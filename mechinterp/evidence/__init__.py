"""Building blocks for a study's claims, figures and summary. They need no JAX."""

from .figures import titled
from .intervals import Evidence, claim, mean, paired, share, slope
from .tables import NoDataError, finished, having, measured, required, varying

__all__ = [
    "Evidence",
    "NoDataError",
    "claim",
    "finished",
    "having",
    "mean",
    "measured",
    "paired",
    "required",
    "share",
    "slope",
    "titled",
    "varying",
]
