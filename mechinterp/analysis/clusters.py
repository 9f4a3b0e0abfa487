"""An MLP that adds modulo n, seen as clusters of neurons that share a frequency.

The account is that of McCracken et al. (2025). Arrays are n × H tables or have a row for each of a
sample of pairs, so nothing grows as n² × H or as n³.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Float, Int

from ..errors import UsageError, require_integer
from .cosets import is_approximate_coset
from .neurons import NeuronFits, Tables, fit_neurons, waves_at

if TYPE_CHECKING:
    from ..models.network import Network

_DEAD = 0.01  # the paper's limit on a neuron's largest preactivation
_FAINT = 0.01  # of the largest importance: our addition
_SLICES = 64

Pairs = Int[np.ndarray, "pair 2"]
Neurons = Bool[np.ndarray, "neuron"]


class Clusters:
    """The first layer of a `mechinterp.MLP` trained on addition.

    Averages are over all pairs, or over a seeded sample of `max_pairs` where there are more.
    """

    def __init__(self, network: Network, max_pairs: int = 8192) -> None:
        from ..models.mlp import MLP  # here, so that figures and claims need no JAX
        from ..models.parts import ACTIVATIONS

        network.check()
        require_integer("max_pairs", max_pairs, 1)
        if not isinstance(network.module, MLP) or network.edits:
            raise UsageError("Clusters takes a mechinterp.MLP, without edits to its sites.")
        self._model, self._params = network.module, network.params
        self.activation: Any = ACTIVATIONS[self._model.activation]
        n = self.modulus = self._model.classes or self._model.vocabulary
        if self._model.vocabulary not in (n, 2 * n):
            raise UsageError(f"For {n} classes, Clusters needs {n} or {2 * n} tokens.")
        tables, bias = self._model.first_layer_tables(network.params)
        self.tables: Tables = np.array([tables[0, :n], tables[1, -n:]], np.float32)
        self.bias = np.asarray(bias, np.float32)
        rows = np.arange(n * n) if n * n <= max_pairs else None
        rows = np.random.default_rng(0).choice(n * n, max_pairs, False) if rows is None else rows
        self.pairs: Pairs = np.stack(np.divmod(rows, n), axis=1)
        self.fits: NeuronFits = fit_neurons(self.tables)

    @cached_property
    def dead(self) -> Neurons:
        """The largest preactivation is below 0.01; in magnitude, unless the activation is ReLU."""
        largest = self.tables.max(axis=1).sum(axis=0) + self.bias
        if self._model.activation != "relu":
            largest = np.maximum(largest, -(self.tables.min(axis=1).sum(axis=0) + self.bias))
        return np.asarray(largest < _DEAD)

    @cached_property
    def importance(self) -> Float[np.ndarray, "neuron"]:
        """A neuron's standard deviation over pairs, times the norm of its outgoing weights.

        Weights into the logits are centred first, since a constant changes no prediction.
        """
        outgoing = self._readout if self._model.depth == 1 else self._params["layers_1"]["W"]
        return np.asarray(self.activations().std(axis=0) * np.linalg.norm(outgoing, axis=1))

    @cached_property
    def live(self) -> Neurons:
        """Not dead, and above 1% of the largest importance."""
        return np.asarray(~self.dead & (self.importance > _FAINT * self.importance.max()))

    @cached_property
    def shares(self) -> dict[int, float]:
        """Each frequency's share of the live neurons' importance, largest first."""
        sums = np.bincount(self.fits.frequency[self.live], self.importance[self.live])
        ranked = np.argsort(-sums, kind="stable")
        return {int(f): float(sums[f] / sums.sum()) for f in ranked if sums[f] > 0}

    @property
    def frequencies(self) -> list[int]:
        """Those of the clusters that count, largest first. The paper's K is their number.

        A cluster counts from a share of 1%, or of 0.3 / ⌊n/2⌋ if that is less: at a large modulus
        a network that uses every frequency has no share as large as 1%.
        """
        least = min(0.01, 0.3 / (self.modulus // 2))
        return [f for f, share in self.shares.items() if share >= least]

    def members(self, frequency: int) -> Neurons:
        return np.asarray(self.live & (self.fits.frequency == frequency))

    def activations(self, pairs: Pairs | None = None) -> Float[np.ndarray, "pair neuron"]:
        return np.asarray(self.activation(self._preactivations(self.tables, pairs)))

    def substituted_accuracy(self) -> float:
        """With each live first-layer neuron replaced by its fit, and all the others removed."""
        fitted = self._preactivations(self.fits.tables().astype(np.float32), None) * self.live
        logits = self._model.after_first_layer(self._params, fitted)
        return float(np.mean(np.argmax(logits, axis=1) == self.pairs.sum(axis=1) % self.modulus))

    def coset_share(self) -> float:
        """The share of (live neuron, b) whose active a are one approximate coset, or none.

        For a pure sinusoid it is 1. Of more than 64 values of b, an even spread is used.
        """
        slices = self.tables[1, :: -(-self.modulus // _SLICES)] + self.bias
        verdicts = [
            is_approximate_coset(
                self.tables[0, :, None, j] + slices[:, j] > 0, self.fits.frequency[j]
            )
            for j in np.flatnonzero(self.live)
        ]
        return float(np.mean(verdicts)) if verdicts else np.nan

    def phase_agreement(self) -> Float[np.ndarray, "neuron"]:
        """cos(output phase − sum of the two input phases), which is 1 for a simple neuron."""
        (outgoing,) = waves_at(self._readout.T[None], self.fits.frequency)
        return np.asarray(np.cos(np.angle(outgoing) - self.fits.phase.sum(axis=0)))

    def contribution(
        self, frequency: int, pairs: Pairs | None = None
    ) -> Float[np.ndarray, "pair class"]:
        """C_f(a, b, c): what one cluster adds to the logits, less its mean over c."""
        inside = self.members(frequency)
        pre = self._preactivations(self.tables[..., inside], pairs, self.bias[inside])
        return np.asarray(np.asarray(self.activation(pre)) @ self._readout[inside])

    def cosine_r_squared(self, frequency: int) -> float:
        """The share of Σ C_f² that the best multiple of cos(2πf(c − a − b)/n) explains."""
        offsets = np.arange(self.modulus) - self.pairs.sum(axis=1, keepdims=True)
        wave = np.cos(2 * np.pi * frequency * np.arange(self.modulus) / self.modulus)
        return _cosine(self.contribution(frequency), wave[offsets % self.modulus]) ** 2

    def equivariance(self, frequency: int, shift: int = 2) -> float:
        """The correlation of C_f(a, b, c) with C_f(a + t, b + t, c + 2t), for t = `shift`."""
        moved = self.contribution(frequency, (self.pairs + shift) % self.modulus)
        return _cosine(self.contribution(frequency), np.roll(moved, -2 * shift, axis=1))

    @cached_property
    def _readout(self) -> Float[np.ndarray, "neuron class"]:
        if self._model.depth > 1:
            raise UsageError("Beyond one hidden layer, a cluster has no logits of its own.")
        weights = np.asarray(self._params["unembed"]["W_U"], np.float32)
        return np.asarray(weights - weights.mean(axis=1, keepdims=True))

    def _preactivations(
        self, tables: Tables, pairs: Pairs | None, bias: np.ndarray | None = None
    ) -> Any:
        a, b = np.transpose(self.pairs if pairs is None else pairs)
        return tables[0, a] + tables[1, b] + (self.bias if bias is None else bias)


def _cosine(x: np.ndarray, y: np.ndarray) -> float:
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    return float(np.vdot(x, y) / (np.linalg.norm(x) * np.linalg.norm(y) or np.nan))
