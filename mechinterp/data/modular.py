"""Modular arithmetic as a classification problem."""

import numpy as np
from jaxtyping import Int

from ..errors import require_integer
from .dataset import Dataset

MAX_MODULUS = 10_000  # the table of all pairs is 1.2 GB here


def modular_addition(
    modulus: int, *, separate_embeddings: bool = False, equals_token: bool = False
) -> Dataset:
    """Every pair (a, b), at row a * modulus + b, labelled (a + b) mod modulus.

    `separate_embeddings` gives b its own tokens, b + modulus. `equals_token` appends one more
    token, the last of the vocabulary.
    """
    require_integer("task.modulus", modulus, 2, MAX_MODULUS)
    residues: Int[np.ndarray, "p"] = np.arange(modulus, dtype=np.int32)
    a, b = np.repeat(residues, modulus), np.tile(residues, modulus)
    columns = [a, b + modulus if separate_embeddings else b]
    if equals_token:
        columns.append(np.full_like(a, columns[1][-1] + 1))
    return Dataset(np.stack(columns, axis=1), (a + b) % modulus)
