"""A network that adds modulo n, seen as clusters of neurons that share a frequency.

The account is that of McCracken et al. (2025). Arrays are n × H tables or have a row for each of a
sample of pairs, so nothing grows as n² × H or as n³.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from ...errors import UsageError
from .addition import share_correct
from .cosets import is_approximate_coset
from .neurons import NeuronFits, Tables, fit_neurons, waves_at

if TYPE_CHECKING:
    from ...data.dataset import Dataset
    from ...models.network import Network

_DEAD = 0.01  # the paper's limit on a neuron's largest preactivation
_FAINT = 0.01  # of the largest importance: our addition
_SLICES = 64

Pairs = Int[np.ndarray, "pair 2"]
Neurons = Bool[np.ndarray, "neuron"]


class LayerFit(NamedTuple):
    """How well sinusoids stand in for a layer's neurons, as `Clusters.fit_layer` finds.

    Attributes:
        r_squared: the share of the preactivations' variance that the fit explains.
        accuracy: the network's, with the fit in their place.
    """

    r_squared: float
    accuracy: float


class Clusters:
    """The first layer of a network that adds modulo n, as clusters of neurons by frequency.

    The account is that of McCracken et al. (2025).

    Args:
        network: of a `mechinterp.MLP` or `Transformer`, without edits.
        data: all pairs, as `modular_arithmetic` gives them. It is needed only if the inputs are
            more than a and b, as with an equals token.
        max_pairs: averages are over all pairs, or over a seeded sample of this many where there are
            more.
        summary: what `summarise` gave for the same arguments, if it is at hand.

    Attributes:
        modulus: n, the number of residues.
        pairs: those that averages are taken over, as [pair, 2].
        tables: each operand's part of the preactivations, as [operand, residue, neuron].
        fits: the `NeuronFits` of those tables.
    """

    def __init__(
        self,
        network: Network,
        data: Dataset | None = None,
        *,
        max_pairs: int = 8192,
        summary: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        from .hidden_layers import HiddenLayers  # here, so that figures and claims need no JAX

        self._layers = HiddenLayers(network, data)
        self.activation, self.modulus = self._layers.activation, self._layers.modulus
        self.pairs: Pairs = self._layers.pairs(max_pairs)
        self._summary = self._layers.summary(max_pairs) if summary is None else summary
        self.tables, self.bias = self._summary["tables"], self._summary["bias"]
        self.fits: NeuronFits = fit_neurons(self.tables, self._summary["interaction"])

    @staticmethod
    def summarise(
        network: Network, data: Dataset | None = None, *, max_pairs: int = 8192
    ) -> dict[str, Any]:
        """The small arrays that the neurons' fits and clusters follow from. It can be traced.

        So a vmapped measure can take the passes over all pairs, and hand its result to `summary`.

        Args:
            network: of a `mechinterp.MLP` or `Transformer`, without edits.
            data: all pairs, if the inputs are more than a and b.
            max_pairs: the most pairs to average over.
        """
        from .hidden_layers import HiddenLayers

        return HiddenLayers(network, data).summary(max_pairs)

    @cached_property
    def dead(self) -> Neurons:
        """Whether each neuron is dead: its largest preactivation is below 0.01.

        Unless the activation is ReLU, that is the largest in magnitude.
        """
        return np.asarray(self._summary["peak"] < _DEAD)

    @cached_property
    def importance(self) -> Float[np.ndarray, "neuron"]:
        """A neuron's standard deviation over pairs, times the norm of its outgoing weights.

        Weights into the logits are centred first, since a constant changes no prediction.
        """
        return np.asarray(self._summary["importance"])

    @cached_property
    def live(self) -> Neurons:
        """Whether each neuron is live: not dead, and above 1% of the largest importance."""
        return np.asarray(~self.dead & (self.importance > _FAINT * self.importance.max()))

    @cached_property
    def shares(self) -> dict[int, float]:
        """Each frequency's share of the live neurons' importance, largest first."""
        sums = np.bincount(self.fits.frequency[self.live], self.importance[self.live])
        ranked = np.argsort(-sums, kind="stable")
        return {int(f): float(sums[f] / sums.sum()) for f in ranked if sums[f] > 0}

    @property
    def frequencies(self) -> list[int]:
        """The frequencies of the clusters that count, largest first. The paper's K is their number.

        A cluster counts from a share of 1%, or of 0.3 / ⌊n/2⌋ if that is less: at a large modulus
        a network that uses every frequency has no share as large as 1%.
        """
        least = min(0.01, 0.3 / (self.modulus // 2))
        return [f for f, share in self.shares.items() if share >= least]

    def members(self, frequency: int) -> Neurons:
        """A mask of the live neurons in one cluster.

        Args:
            frequency: the cluster's, from 1 to n // 2.
        """
        return np.asarray(self.live & (self.fits.frequency == frequency))

    def preactivations(self, pairs: Pairs | None = None) -> Float[np.ndarray, "pair neuron"]:
        """The first layer's values before the activation function, as [pair, neuron].

        Args:
            pairs: the operands, as [pair, 2]. By default the clusters' own `pairs`.
        """
        if self._layers.is_additive:
            return self._summed(self.tables, pairs)
        return np.asarray(self._layers.preactivations(self.pairs if pairs is None else pairs, 0))

    def activations(self, pairs: Pairs | None = None) -> Float[np.ndarray, "pair neuron"]:
        """The first layer's values after the activation function, as [pair, neuron].

        Args:
            pairs: the operands, as [pair, 2]. By default the clusters' own `pairs`.
        """
        return np.asarray(self.activation(self.preactivations(pairs)))

    def substituted_accuracy(self) -> float:
        """The accuracy with each live neuron replaced by its fit, and all the others removed."""
        return self._accuracy(0, self._summed(self.fits.tables().astype(np.float32)) * self.live)

    def fit_layer(self, layer: int, *, sums: bool = False) -> LayerFit:
        """Replace each neuron of any layer by a sum of sinusoids at the clusters' `frequencies`.

        The fit is by least squares on a constant and on sinusoids in a and in b. R² is pooled over
        the layer's neurons.

        Args:
            layer: its number, from 0.
            sums: fit sinusoids in a + b too.
        """
        values = np.asarray(self._layers.preactivations(self.pairs, layer))
        arguments = np.column_stack([self.pairs, self.pairs.sum(axis=1)])[:, : 2 + sums]
        turns = np.multiply.outer(arguments, self.frequencies).reshape(len(values), -1)
        angles = 2 * np.pi * (turns % self.modulus) / self.modulus
        basis = np.column_stack([np.ones(len(values)), np.cos(angles), np.sin(angles)])
        fitted = (basis @ np.linalg.lstsq(basis, values)[0]).astype(np.float32)
        total = values.var(axis=0, dtype=np.float64).sum() or np.nan
        left = (values - fitted).var(axis=0, dtype=np.float64).sum()
        return LayerFit(float(1 - left / total), self._accuracy(layer, fitted))

    def coset_share(self) -> float:
        """How often a live neuron, at one b, is active on one approximate coset of a, or on none.

        For a pure sinusoid it is 1. Of more than 64 values of b, an even spread is used.
        """
        residues, verdicts = np.arange(self.modulus), []
        for b in residues[:: -(-self.modulus // _SLICES)]:
            active = self.preactivations(np.column_stack([residues, np.full_like(residues, b)])) > 0
            verdicts += [is_approximate_coset(active[:, self.members(f)], f) for f in self.shares]
        return float(np.concatenate(verdicts).mean()) if verdicts else np.nan

    def phase_agreement(self) -> Float[np.ndarray, "neuron"]:
        """Each neuron's cos(output phase − sum of the two input phases): 1 for a simple one."""
        (outgoing,) = waves_at(self._readout.T[None], self.fits.frequency)
        return np.asarray(np.cos(np.angle(outgoing) - self.fits.phase.sum(axis=0)))

    def contribution(
        self, frequency: int, pairs: Pairs | None = None
    ) -> Float[np.ndarray, "pair class"]:
        """What one cluster adds to the logits, less its mean over classes: C_f(a, b, c).

        The network must have one hidden layer.

        Args:
            frequency: f, which names the cluster.
            pairs: the operands, as [pair, 2]. By default the clusters' own `pairs`.

        Returns:
            An array [pair, class].
        """
        inside = self.members(frequency)
        pre = self.preactivations(pairs)[:, inside]
        return np.asarray(np.asarray(self.activation(pre)) @ self._readout[inside])

    def cosine_r_squared(self, frequency: int) -> float:
        """How close a cluster's `contribution` C_f is to one cosine.

        It is the share of Σ C_f² that the best multiple of cos(2πf(c − a − b)/n) explains.

        Args:
            frequency: f, which names the cluster.
        """
        offsets = np.arange(self.modulus) - self.pairs.sum(axis=1, keepdims=True)
        wave = np.cos(2 * np.pi * frequency * np.arange(self.modulus) / self.modulus)
        return _cosine(self.contribution(frequency), wave[offsets % self.modulus]) ** 2

    def equivariance(self, frequency: int, shift: int = 2) -> float:
        """How well a cluster's `contribution` C_f follows a shift of both operands.

        It is the correlation of C_f(a, b, c) with C_f(a + t, b + t, c + 2t).

        Args:
            frequency: f, which names the cluster.
            shift: t, which is added to each operand.
        """
        moved = self.contribution(frequency, (self.pairs + shift) % self.modulus)
        return _cosine(self.contribution(frequency), np.roll(moved, -2 * shift, axis=1))

    @cached_property
    def _readout(self) -> Float[np.ndarray, "neuron class"]:
        if self._layers.model.depth > 1:
            raise UsageError("Beyond one hidden layer, a cluster has no logits of its own.")
        return np.asarray(self._layers.outgoing_weights())

    def _summed(
        self, tables: Tables, pairs: Pairs | None = None
    ) -> Float[np.ndarray, "pair neuron"]:
        from .hidden_layers import summed

        return np.asarray(summed(tables, self.bias, self.pairs if pairs is None else pairs))

    def _accuracy(self, layer: int, preactivations: Float[np.ndarray, "pair neuron"]) -> float:
        logits = self._layers.logits_with(self.pairs, layer, preactivations)
        return share_correct(logits, self.pairs.sum(axis=1) % self.modulus)


def _cosine(x: np.ndarray, y: np.ndarray) -> float:
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    return float(np.vdot(x, y) / (np.linalg.norm(x) * np.linalg.norm(y) or np.nan))
