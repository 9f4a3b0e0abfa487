"""Reversal in a two-layer linear network of infinite width and richness γ. The derivation is ours.

The output on P orthonormal inputs is φ times the unit label vector y. With A the readout's mean
square, K that of the features along y, and s = +1 before the reversal and −1 after it,

    dφ/dt = (A + K)(s − φ),    dA/dt = dK/dt = 2γ²φ(s − φ),

from φ = 0 and A = K = 1. With frozen features, A leaves the first equation and K stays put.
"""

from __future__ import annotations

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import integrate

from .protocols import Protocol

CRITERION = -0.5


def learning_time(phi: Float[ArrayLike, "point"], richness: float) -> Float[np.ndarray, "point"]:
    """The closed form: t(φ) = ln[(1 + γ²φ + κK) / ((1 + κ)(1 − φ))] / 2κ.

    Here K = √(1 + γ²φ²), and κ = √(1 + γ²) is its limit.
    """
    phi, kappa = np.asarray(phi), np.hypot(1, richness)
    top = 1 + richness**2 * phi + kappa * np.hypot(1, richness * phi)
    return np.asarray(np.log(top / ((1 + kappa) * (1 - phi))) / (2 * kappa))


def after_reversal(
    times: Float[np.ndarray, "time"],
    trained: float,
    richness: float,
    protocol: Protocol,
    inputs: int,
) -> Float[np.ndarray, "time"]:
    """φ at these times since a reversal that came after a time `trained`."""
    phi, A, K = _flow((0, 1, 1), 1, richness, np.array([0, trained]), frozen=False)[:, -1]
    if protocol.readout != "kept":
        phi, A = 0, float(protocol.readout == "fresh")
    if protocol.rescaled:  # the other P − 1 directions of the features keep a mean square of 1
        K *= inputs / (inputs - 1 + K)
    return np.asarray(_flow((phi, A, K), -1, richness, times, frozen=protocol.frozen)[0])


def crossing_time(times: Float[np.ndarray, "time"], phi: Float[np.ndarray, "time"]) -> float:
    """When φ first falls to the criterion, between samples. NaN if it never does."""
    if not (below := np.flatnonzero(phi <= CRITERION)).size:
        return np.nan
    pair = [below[0], max(below[0] - 1, 0)]
    return float(np.interp(CRITERION, phi[pair], times[pair]))


def _flow(
    start: tuple[float, float, float],
    sign: int,
    richness: float,
    times: np.ndarray,
    *,
    frozen: bool,
) -> Float[np.ndarray, "3 time"]:
    def rates(_: float, state: np.ndarray) -> list[float]:
        phi, A, K = state
        growth = 2 * richness**2 * phi * (sign - phi)
        return [K * (sign - phi), growth, 0] if frozen else [(A + K) * (sign - phi), growth, growth]

    found = integrate.solve_ivp(rates, (0, times[-1]), start, t_eval=times, rtol=1e-9, atol=1e-11)
    return np.asarray(found.y)
