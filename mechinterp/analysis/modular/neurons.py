"""Fit one sinusoid to each first-layer neuron (McCracken et al. 2025).

An MLP's first preactivation is A(a) + B(b) + bias, so everything here works on the two n × H tables
and never on all n² pairs.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Complex, Float, Int
from numpy.typing import ArrayLike

from ...errors import UsageError

SIMPLE = 0.9  # the least R² of a simple neuron: our threshold

Tables = Float[np.ndarray, "operand residue neuron"]


@dataclass(frozen=True, eq=False)
class NeuronFits:
    """One sinusoid for each neuron and operand, as `fit_neurons` finds them.

    Each is mean + amplitude · cos(2π · frequency · (x − shift) / n).

    Attributes:
        modulus: n, the number of residues.
        frequency: each neuron's strongest, from 1 to n // 2.
        second_frequency: each neuron's next strongest.
        r_squared: each neuron's share of variance that the fit explains, over all pairs. NaN for a
            constant neuron.
        two_sine_r_squared: the same with the second frequency as well.
        mean: the constant term, as [operand, neuron].
        amplitude: the wave's height above that, as [operand, neuron].
        phase: 2π · frequency · shift / n, from −π to π, as [operand, neuron].
    """

    modulus: int
    frequency: Int[np.ndarray, "neuron"]
    second_frequency: Int[np.ndarray, "neuron"]
    r_squared: Float[np.ndarray, "neuron"]
    two_sine_r_squared: Float[np.ndarray, "neuron"]
    mean: Float[np.ndarray, "operand neuron"]
    amplitude: Float[np.ndarray, "operand neuron"]
    phase: Float[np.ndarray, "operand neuron"]

    @property
    def shift(self) -> Float[np.ndarray, "operand neuron"]:
        """The first point at which the wave peaks: the paper's s_A and s_B."""
        return np.asarray(self.phase / (2 * np.pi) % 1 * self.modulus / self.frequency)

    @property
    def kind(self) -> np.ndarray:
        """Each neuron as "simple" (R² of 0.9 or more), else "fine-tuning" or "mixed".

        A fine-tuning neuron's second frequency is twice or three times its first. This rule is
        ours: the paper's cut-offs depend on the modulus and on the scale of the weights.
        """
        harmonics = np.multiply.outer([2, -2, 3, -3], self.frequency) % self.modulus
        other = np.where((harmonics == self.second_frequency).any(axis=0), "fine-tuning", "mixed")
        return np.where(self.r_squared >= SIMPLE, "simple", other)

    def tables(self) -> Tables:
        """The fitted waves, in the shape of the tables that they were fitted to."""
        angle = 2 * np.pi * np.outer(np.arange(self.modulus), self.frequency) / self.modulus
        waves = np.cos(angle - self.phase[:, None])
        return np.asarray(self.mean[:, None] + self.amplitude[:, None] * waves)


def fit_neurons(tables: ArrayLike, interaction: ArrayLike = 0.0) -> NeuronFits:
    """Fit a sinusoid to each neuron by least squares, with one frequency for all operands.

    P(k) = Σ over operands of |DFT(k)|², halved at k = n/2. The frequency maximises P over k =
    1…⌊n/2⌋, and R² = P(frequency) / ΣP.

    Args:
        tables: each operand's part of the preactivations, as [operand, residue, neuron].
        interaction: where a neuron is more than the sum of its tables, as in a transformer, each
            one's variance of the rest. It counts as unexplained.
    """
    array = np.asarray(tables, np.float64)
    if array.ndim != 3 or array.shape[1] < 2:
        raise UsageError(f"Expected tables of shape [operand, residue, neuron]; got {array.shape}.")
    modulus, neurons = array.shape[1], np.arange(array.shape[2])
    spectrum = np.fft.rfft(array, axis=1)
    power = np.sum(np.abs(spectrum[:, 1:]) ** 2, axis=0)
    if modulus % 2 == 0:
        power[-1] /= 2
    ranked = np.argsort(-power, axis=0, kind="stable")[:2]
    rest = np.asarray(interaction) * modulus**2 / 2  # in the units of P, by Parseval's theorem
    total = np.where(
        np.ptp(array, axis=1).any(axis=0) | (rest > 0), power.sum(axis=0) + rest, np.nan
    )
    wave = waves_at(array, ranked[0] + 1, spectrum)
    return NeuronFits(
        modulus=modulus,
        frequency=ranked[0] + 1,
        second_frequency=ranked[-1] + 1,
        r_squared=power[ranked[0], neurons] / total,
        two_sine_r_squared=power[ranked, neurons].sum(axis=0) / total,
        mean=array.mean(axis=1),
        amplitude=np.abs(wave),
        phase=np.angle(wave),
    )


def waves_at(
    tables: Tables, frequency: Int[np.ndarray, "neuron"], spectrum: np.ndarray | None = None
) -> Complex[np.ndarray, "operand neuron"]:
    """amplitude · exp(i · phase) of each column at its own frequency."""
    modulus = tables.shape[1]
    spectrum = np.fft.rfft(tables, axis=1) if spectrum is None else spectrum
    coefficient = spectrum[:, frequency, np.arange(len(frequency))].conj()
    return np.asarray(coefficient * np.where(2 * frequency == modulus, 1, 2) / modulus)
