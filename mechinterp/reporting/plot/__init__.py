"""Plots in the one style. Those with an optional `ax` return the axes that they drew on.

Shared args:
    ax: the matplotlib axes to draw on. By default those of a new figure.

Attributes:
    PALETTE: Okabe and Ito's colours, which stay distinct under colour blindness.
"""

from ..style import PALETTE, colours, literal
from .circuits import attention, patching_map
from .dynamics import arrivals, chains, likeness
from .networks import circle, heatmap, logit_map
from .panels import band, coloured, legend_below, quantiles
from .populations import curves, phase

__all__ = [
    "PALETTE",
    "arrivals",
    "attention",
    "band",
    "chains",
    "circle",
    "coloured",
    "colours",
    "curves",
    "heatmap",
    "legend_below",
    "likeness",
    "literal",
    "logit_map",
    "patching_map",
    "phase",
    "quantiles",
]
