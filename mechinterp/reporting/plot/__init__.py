"""Plots in the one style. Each draws on `ax`, or on a new figure, and returns the axes."""

from ..style import PALETTE, colours
from .networks import circle, heatmap, isolated_circles, logit_map
from .populations import curves, phase

__all__ = [
    "PALETTE",
    "circle",
    "colours",
    "curves",
    "heatmap",
    "isolated_circles",
    "logit_map",
    "phase",
]
