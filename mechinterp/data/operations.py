"""Binary operations as classification problems."""

import numpy as np
from jaxtyping import Int

from ..errors import require_choice, require_integer
from .dataset import Dataset

MAX_MODULUS = 10_000  # the table of all pairs is 1.2 GB here
OPERATIONS: dict[str, np.ufunc] = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}


def modular_arithmetic(
    modulus: int,
    operation: str = "add",
    *,
    separate_embeddings: bool = False,
    equals_token: bool = False,
) -> Dataset:
    """Every pair of residues (a, b), at row a * modulus + b, labelled with their result.

    Args:
        modulus: the number of residues, from 2 to 10,000.
        operation: "add", "subtract" or "multiply", for a + b, a − b or a × b.
        separate_embeddings: give b its own tokens, b + modulus.
        equals_token: append one more token, the last of the vocabulary.

    Example:
        >>> data = mi.modular_arithmetic(5)
        >>> data.inputs.shape, data.inputs[19].tolist(), int(data.labels[19])
        ((25, 2), [3, 4], 2)
    """
    require_integer("task.modulus", modulus, 2, MAX_MODULUS)
    require_choice("task.operation", operation, OPERATIONS)
    residues = np.arange(modulus, dtype=np.int32)
    table = OPERATIONS[operation].outer(residues, residues) % modulus
    return all_pairs(table, separate_embeddings, equals_token)


def all_pairs(
    table: Int[np.ndarray, "a b"], separate_embeddings: bool, equals_token: bool
) -> Dataset:
    elements = np.arange(len(table), dtype=np.int32)
    a, b = np.repeat(elements, len(table)), np.tile(elements, len(table))
    columns = [a, b + len(table) if separate_embeddings else b]
    if equals_token:
        columns.append(np.full_like(a, columns[1][-1] + 1))
    return Dataset(np.stack(columns, axis=1), table.ravel().astype(np.int32))
