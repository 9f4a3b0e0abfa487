"""Networks that add modulo n by construction, as weights that `mechinterp.MLP` runs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

import mechinterp as mi


def approximate_network(modulus: int, frequencies: Sequence[int], phases: int = 8) -> mi.Network:
    """A cluster of M² simple neurons for each frequency, with M = `phases`.

    With θ(x) = 2πfx/n, the neuron at (φ, ψ) on the grid 2π{0…M − 1}²/M has the preactivation
    cos(θ(a) − φ) + cos(θ(b) − ψ) and the output weights (3π²/4M²) cos(θ(c) − φ − ψ). As M grows,
    the cluster's logits tend to cos θ(c − a − b). At f = n/2 there is no sine, and they are a
    positive multiple of that.
    """
    if phases < 3 or not len(frequencies) or not set(frequencies) <= {*range(1, modulus // 2 + 1)}:
        raise mi.UsageError(f"Give 3 or more phases, and frequencies from 1 to {modulus // 2}.")
    grid = 2 * np.pi * np.arange(phases) / phases
    f, phi, psi = np.array(list(itertools.product(frequencies, grid, grid))).T
    theta = 2 * np.pi * np.outer(np.arange(modulus), f) / modulus
    readout = 3 * np.pi**2 / (4 * phases**2) * np.cos(theta - phi - psi)
    return _network(np.cos(theta - phi), np.cos(theta - psi), np.zeros(len(f)), readout)


def exact_network(factors: Sequence[int]) -> mi.Network:
    """The Chinese Remainder Theorem itself, modulo the product of coprime `factors`.

    For each factor q and residues (r, s), one neuron is 1 where a ≡ r and b ≡ s (mod q), and 0
    elsewhere. It adds 1 to every c ≡ r + s. So the answer's logit is the number of factors, and
    every other is less by 1 or more. A first layer that is additive in a and b cannot do with one
    neuron for each coset of a + b, as the paper has it.
    """
    if not len(factors) or min(factors) < 2 or math.lcm(*factors) != math.prod(factors):
        raise mi.UsageError(f"The factors must be coprime and at least 2; got {list(factors)}.")
    x = np.arange(math.prod(factors))[:, None]
    q, r, s = np.array([(q, r, s) for q in factors for r in range(q) for s in range(q)]).T
    next_best = np.cos(2 * np.pi / q)
    first, second = (np.cos(2 * np.pi * (x - peak) / q) / (1 - next_best) for peak in (r, s))
    return _network(first, second, -(1 + next_best) / (1 - next_best), (x - r - s) % q == 0)


def _network(
    first: Float[np.ndarray, "a neuron"],
    second: Float[np.ndarray, "b neuron"],
    bias: Float[np.ndarray, "neuron"],
    readout: Float[np.ndarray, "c neuron"],
) -> mi.Network:
    layer = {"W": np.concatenate([first, second]).astype(np.float32), "b": bias.astype(np.float32)}
    params = {"layers_0": layer, "unembed": {"W_U": readout.T.astype(np.float32)}}
    return mi.Network(mi.MLP(len(first), len(bias), combine="concatenate", one_hot=True), params)
