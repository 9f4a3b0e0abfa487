"""A network that adds modulo p, opened up circle by circle (Zhong et al. 2023)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from ...errors import UsageError, require_choice, require_integer
from . import fourier
from .addition import (
    by_pair,
    correct_logits,
    distance_irrelevance,
    modulus_of,
    require_all_pairs,
    share_correct,
)
from .circles import Components, embedding_components
from .cyclic import cyclic_order
from .formulas import FORMULAS, formula_logits, variance_explained

if TYPE_CHECKING:
    from ...data.dataset import Dataset
    from ...models.network import Network

Embeddings = Float[np.ndarray, "operand residue width"]


@dataclass(frozen=True, eq=False)
class Circle:
    """What a network computes when its embedding is cut down to one plane.

    Attributes:
        frequency: the circle's k.
        points: the first operand's embedding in that plane, as [residue, 2].
        correct_logits: the logit of a + b, as [a, b].
        accuracy: on all pairs, with this plane alone.
        distance_irrelevance: that of `correct_logits`.
        variance_explained: by each of `formula_logits`, by name; by "accompanying" only where
            `accompanies` is set.
        accompanies: the frequency of a larger circle that is half of this one's, modulo p, however
            it fits. None if there is none.
    """

    frequency: int
    points: Float[np.ndarray, "residue 2"]
    correct_logits: Float[np.ndarray, "a b"]
    accuracy: float
    distance_irrelevance: float
    variance_explained: dict[str, float]
    accompanies: int | None


class Adder:
    """A network seen as one that adds modulo p, to be opened up circle by circle.

    Every array here is in the operation's `cyclic_order`, so row i * p + j of `inputs` has the
    answer i + j.

    Args:
        network: one with a `hook_embed` site.
        data: all pairs of its operation, which must have a `cyclic_order`.

    Attributes:
        modulus: p, the length of the cycle.
        inputs: the tokens of each pair.
        rows: the row of `data` that each pair came from.
        embeddings: those of the two operands, as [operand, residue, width].
    """

    def __init__(self, network: Network, data: Dataset) -> None:
        from .embedded_inputs import embed  # here, so that figures and claims need no JAX

        require_all_pairs(data.inputs)
        if (order := cyclic_order(data.labels)) is None:
            raise UsageError(
                "This operation is not addition under any names, so it has no circles."
            )
        self.network, self.modulus, self._answers = network, len(order.c), order.c
        self.rows = (order.a[:, None] * modulus_of(len(data.labels)) + order.b).ravel()
        """The row of `data` that each pair came from."""
        self._all_inputs = np.asarray(data.inputs)
        network.check(self._all_inputs)
        self.inputs = self._all_inputs[self.rows]
        diagonal = self.inputs[:: self.modulus + 1]
        embedded = embed(network, self._all_inputs, self.rows[:: self.modulus + 1])
        self.embeddings: Embeddings = np.asarray(embedded, float).swapaxes(0, 1)[:2]
        self._shares_tokens = set(diagonal[:, 0]) == set(diagonal[:, 1])

    def logits(self, embeddings: Embeddings | None = None) -> Float[np.ndarray, "pair class"]:
        """The logits on all pairs, as [pair, class].

        Args:
            embeddings: others for the two operands, as `isolate_frequencies` gives them. Every
                other weight stays. By default the network's own.
        """
        from .embedded_inputs import KEEP, logits_from

        operands, pairs = self.embeddings, np.full(len(self._all_inputs), KEEP)
        if embeddings is not None:
            operands, pairs[self.rows] = embeddings, np.arange(len(self.rows))
        logits = logits_from(self.network, self._all_inputs, operands, pairs)
        return self._in_order(np.asarray(logits))

    def accuracy(self, embeddings: Embeddings | None = None) -> float:
        """The accuracy on all pairs.

        Args:
            embeddings: others for the two operands, as in `logits`. By default the network's own.
        """
        return accuracy_of_sums(self.logits(embeddings))

    @cached_property
    def components(self) -> Components:
        """The `embedding_components` of the operands' tokens.

        Frequency and purity are those of the first operand.
        """
        table = self.embeddings[0] if self._shares_tokens else np.concatenate(self.embeddings)
        return embedding_components(table, self.modulus, count=len(table))

    @cached_property
    def readout(self) -> Float[np.ndarray, "row residue"]:
        """The map W_L from neurons to logits, from the model's `neuron_to_logit_map`.

        For a model without that, or after edits, it is the logits on all pairs.
        """
        module = self.network.module
        if self.network.edits or not hasattr(type(module), "neuron_to_logit_map"):
            return self.logits()[:, : self.modulus]
        return np.asarray(module.neuron_to_logit_map(self.network.params))[:, self._answers]

    @property
    def key_frequencies(self) -> list[int]:
        """The `key_frequencies` of the `readout`."""
        return fourier.key_frequencies(self.readout, axis=1)

    @property
    def frequencies_by_size(self) -> list[int]:
        """Every frequency, from the embedding's largest circle to its smallest."""
        return [int(k) + 1 for k in np.argsort(-fourier.spectrum(self.embeddings, axis=1)[1:])]

    def offset(self, frequency: int) -> float:
        """The angle by which the first operand's circle leads the second's; 0 if they are one.

        Args:
            frequency: the circle's k. The angle is in radians.
        """
        first, second = np.fft.fft(self.embeddings, axis=1)[:, frequency]
        return 0.0 if self._shares_tokens else float(np.angle(np.vdot(second, first)))

    def isolate_components(self, indices: Sequence[int]) -> Embeddings:
        """The embeddings cut down to their mean and some principal components, as in the paper.

        Args:
            indices: the components to keep, counted from 0.
        """
        for index in indices:
            require_integer("Each component", index, 0, len(self.components.directions) - 1)
        directions, mean = self.components.directions[list(indices)], self.embeddings.mean((0, 1))
        return np.asarray(mean + (self.embeddings - mean) @ directions.T @ directions)

    def isolate_frequencies(self, frequencies: Sequence[int]) -> Embeddings:
        """The embeddings cut down to their mean and some frequencies.

        Unlike PCA, this parts circles of equal size.

        Args:
            frequencies: those to keep, each from 1 to p // 2.
        """
        return fourier.keep_frequencies(self.embeddings, [0, *frequencies], axis=1)

    def circle(self, frequency: int, main: Sequence[int] = ()) -> Circle:
        """What the network computes with one frequency of its embedding alone.

        Args:
            frequency: the k to keep.
            main: frequencies of larger circles. If k doubles one, it is marked as its companion.
        """
        isolated = self.isolate_frequencies([frequency])
        plane = embedding_components(isolated[0], self.modulus, 2).directions
        return self._circle(frequency, isolated, plane, main)

    def circles(self, count: int = 6, by: str = "components") -> list[Circle]:
        """The largest circles of the embedding, each isolated, largest first.

        Args:
            count: the most to return.
            by: "components" isolates pairs of principal components, and "frequency" one frequency
                at a time.
        """
        require_choice("by", by, ("components", "frequency"))
        if by == "frequency":
            frequencies = self.frequencies_by_size[:count]
            return [self.circle(k, frequencies[:rank]) for rank, k in enumerate(frequencies)]
        _, frequency, _, directions = self.components
        circles, first = list[Circle](), 0
        while len(circles) < count and first < len(directions) - 1:
            k = int(frequency[first])
            size = 1 if 2 * k == self.modulus else 2  # frequency p/2 has no sine
            isolated = self.isolate_components(range(first, first + size))
            larger = [each.frequency for each in circles]
            circles.append(self._circle(k, isolated, directions[first : first + 2], larger))
            first += size
        return circles

    def _circle(
        self, frequency: int, embeddings: Embeddings, plane: np.ndarray, main: Sequence[int]
    ) -> Circle:
        p, logits = self.modulus, self.logits(embeddings)
        halved = next((k for k in main if frequency in (2 * k % p, -2 * k % p)), None)
        at = dict.fromkeys(FORMULAS, frequency) | {"accompanying": halved}
        explained = {
            name: variance_explained(logits, formula_logits(name, p, k, self.offset(k)))
            for name, k in at.items()
            if k
        }
        points = (self.embeddings[0] - self.embeddings[0].mean(axis=0)) @ plane.T
        correct = correct_logits(logits)
        irrelevance = distance_irrelevance(correct)
        return Circle(
            frequency, points, correct, accuracy_of_sums(logits), irrelevance, explained, halved
        )

    def _in_order(self, logits: np.ndarray) -> np.ndarray:
        others = np.setdiff1d(np.arange(logits.shape[1]), self._answers)
        return np.asarray(logits[np.ix_(self.rows, np.concatenate([self._answers, others]))])


def accuracy_of_sums(logits: Float[np.ndarray, "pair class"]) -> float:
    table, is_correct = by_pair(logits)
    return share_correct(table, is_correct.argmax(axis=-1))
