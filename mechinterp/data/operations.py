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
    """Every pair (a, b), at row a * modulus + b, labelled a + b, a − b or a × b mod `modulus`.

    `operation` is "add", "subtract" or "multiply". `separate_embeddings` gives b its own tokens,
    b + modulus. `equals_token` appends one more token, the last of the vocabulary.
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
