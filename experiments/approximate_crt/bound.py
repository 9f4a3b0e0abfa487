"""How many random frequencies give every wrong answer a margin?

The model is h(c) = Σ cos(2πf(c − a − b)/n) over m frequencies, so the answer's logit is m. It
succeeds if every other logit is below (1 − δ)m, and should do so with probability ρ.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

import mechinterp as mi


def papers_count(modulus: int, margin: float, confidence: float) -> int:
    """The least m above (2 ln n − 2 ln(2 − 2ρ)) / (ln(π/δ) − 1). Its derivation is a heuristic."""
    _check(margin, confidence)
    bound = 2 * math.log(modulus / (2 - 2 * confidence)) / (math.log(math.pi / margin) - 1)
    return max(math.floor(bound) + 1, 1)


def rigorous_count(modulus: int, margin: float, confidence: float) -> int:
    """The least m from 2 ln(⌊n/2⌋ / (1 − ρ)) / (1 − δ)², by Hoeffding and a union bound.

    It holds at any n, for frequencies drawn independently from 1…n − 1.
    """
    _check(margin, confidence)
    return math.ceil(2 * math.log(modulus // 2 / (1 - confidence)) / (1 - margin) ** 2)


def relative_margin(modulus: int, frequencies: Sequence[int] | np.ndarray) -> float:
    """(m − the largest wrong logit) / m. The logits are the DFT of the frequencies' counts."""
    logits = np.fft.rfft(np.bincount(np.asarray(frequencies) % modulus, minlength=modulus)).real
    return float(1 - logits[1:].max() / logits[0])


def draw_frequencies(
    generator: np.random.Generator, modulus: int, count: int, *, distinct: bool
) -> np.ndarray:
    """Distinct ones from 1…⌊n/2⌋, as a network has them, or independent ones from 1…n − 1."""
    if not distinct:
        return generator.integers(1, modulus, count)
    if count > modulus // 2:
        raise mi.UsageError(f"Modulo {modulus} there are not {count} distinct frequencies.")
    return 1 + generator.choice(modulus // 2, count, replace=False)


def _check(margin: float, confidence: float) -> None:
    if not (0 < margin < 1 and 0 < confidence < 1):
        raise mi.UsageError(f"δ and ρ must lie between 0 and 1; got {margin} and {confidence}.")
