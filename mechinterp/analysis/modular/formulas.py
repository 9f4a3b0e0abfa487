"""The logits that the Clock and the Pizza predict, and how much of a network's they explain."""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from numpy import cos, sin
from numpy.typing import ArrayLike

from ...errors import UsageError, require_choice, require_integer

Angles = Float[np.ndarray, "#a #b #c"]


def _abs_difference(a: Angles, b: Angles, c: Angles) -> Angles:
    x, y = cos(a) + cos(b), sin(a) + sin(b)
    return np.asarray(abs(x * cos(c / 2) + y * sin(c / 2)) - abs(y * cos(c / 2) - x * sin(c / 2)))


def _two_term(a: Angles, b: Angles, c: Angles) -> Angles:
    x, y = cos(a) + cos(b), sin(a) + sin(b)
    return np.asarray((abs(x) - abs(y)) * cos(c) + (abs(x + y) - abs(x - y)) * sin(c) / 2**0.5)


FORMULAS: dict[str, Callable[[Angles, Angles, Angles], Angles]] = {
    "clock": lambda a, b, c: cos(a + b - c),
    "pizza": lambda a, b, c: abs(cos((a - b) / 2)) * cos(a + b - c),
    "pizza_abs_diff": _abs_difference,
    "pizza_two_term": _two_term,
    "accompanying": lambda a, b, c: -cos(2 * a - c) - cos(2 * b - c),
}


def formula_logits(
    name: str, modulus: int, frequency: int, offset: float = 0.0
) -> Float[np.ndarray, "pair class"]:
    """The logits that one of the formulas of Zhong et al. (2023) predicts, as [pair, class].

    With w = 2πk/p, the formulas are:

    - "clock": cos w(a + b − c).
    - "pizza": |cos(w(a − b)/2)| cos w(a + b − c).
    - "pizza_abs_diff": |X cos(wc/2) + Y sin(wc/2)| − |Y cos(wc/2) − X sin(wc/2)|, where
      X = cos wa + cos wb and Y = sin wa + sin wb.
    - "pizza_two_term": (|X| − |Y|) cos wc + (|X + Y| − |X − Y|) sin(wc)/√2.
    - "accompanying": −cos w(2a − c) − cos w(2b − c), from the circle at 2k that accompanies k.

    Args:
        name: one of those five.
        modulus: p, the number of residues.
        frequency: k, from 1 to p − 1.
        offset: the angle in radians by which separate embeddings are turned against each other, at
            no cost to the sum. Half of it is added to wa, and half is taken from wb.
    """
    require_choice("The formula", name, FORMULAS)
    require_integer("The frequency", frequency, 1, modulus - 1)
    angle = 2 * np.pi * (frequency * np.arange(modulus) % modulus) / modulus
    return FORMULAS[name](*np.ix_(angle + offset / 2, angle - offset / 2, angle)).reshape(
        -1, modulus
    )


def variance_explained(logits: ArrayLike, predicted: ArrayLike) -> float:
    """How much of a network's logits a formula explains, as Zhong et al. (2023) define it.

    It is 1 − Var(z(logits) − z(predicted)), where z standardises over all entries. That is 2r − 1
    for Pearson's r, not r²: nothing is fitted, and unrelated signals score −1. NaN if either is
    constant.

    Args:
        logits: the network's, as [pair, class]. Classes beyond those of `predicted` are dropped.
        predicted: the formula's, as `formula_logits` gives them.
    """
    theirs = np.asarray(predicted, np.float64)
    ours = np.asarray(logits, np.float64)[..., : theirs.shape[-1]]
    if ours.shape != theirs.shape:
        raise UsageError(f"The logits have shape {np.shape(logits)}, the formula {theirs.shape}.")
    if any(x.std() <= 1e-9 * np.abs(x).max() for x in (ours, theirs)):
        return math.nan
    return float(1 - np.var(ours / ours.std() - theirs / theirs.std()))
