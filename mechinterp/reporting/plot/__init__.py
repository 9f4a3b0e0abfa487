"""Plots in the one style. Each draws on `ax`, or on a new figure, and returns the axes."""

from ..style import PALETTE, colours, literal
from .networks import circle, heatmap, logit_map
from .panels import band, coloured, legend_below, quantiles
from .populations import curves, phase

__all__ = [
    "PALETTE",
    "band",
    "circle",
    "coloured",
    "colours",
    "curves",
    "heatmap",
    "legend_below",
    "literal",
    "logit_map",
    "phase",
    "quantiles",
]
