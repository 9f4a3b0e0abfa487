"""The one plot style. It applies inside `with style():`, and changes no global setting."""

import contextlib
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from ..words import key_in_words

# Okabe and Ito's palette, which stays distinct under colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"

_STYLE: dict[Any, Any] = {
    "axes.labelsize": 9,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.labelsize": 8,
    "figure.titlesize": 10,
    "font.size": 9,
    "image.cmap": "viridis",
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.title_fontsize": 8,
    "lines.linewidth": 1.4,
    "pdf.fonttype": 42,  # text stays editable
    "savefig.dpi": 160,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}


def style() -> contextlib.AbstractContextManager[None]:
    return mpl.rc_context(_STYLE)


def new_axes() -> Axes:
    from matplotlib import pyplot  # only here, so that saving figures needs no backend

    return pyplot.subplots(figsize=(4.5, 3.2), layout="constrained")[1]


def colours(values: Sequence[Any]) -> list[str]:
    """A colour for each of some values: a ramp for numbers, else distinct colours.

    Args:
        values: in their order, so sort numbers first. One or two numbers get distinct colours too,
            and over seven of anything get the ramp.
    """
    ordered = len(values) > 2 and all(isinstance(value, int | float) for value in values)
    if not ordered and len(values) <= len(PALETTE):
        return list(PALETTE[: len(values)])
    return [to_hex(mpl.colormaps["viridis"](x)) for x in np.linspace(0, 0.88, len(values))]


def literal(value: object) -> str:
    """A value as the text of a label, in which a dollar sign starts no formula.

    Args:
        value: anything. A float is shown to four digits.
    """
    return (f"{value:.4g}" if isinstance(value, float) else str(value)).replace("$", r"\$")


def label(key: str) -> str:
    """`model.attention_rate` as "attention rate"."""
    return literal(key_in_words(key))
