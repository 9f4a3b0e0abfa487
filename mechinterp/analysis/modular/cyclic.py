"""Recognise an operation that is modular addition under other names.

Subtraction is, with b renamed −b. Multiplication modulo a prime is, without 0 and with each element
renamed by its discrete logarithm. So every metric of addition carries over to them.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from .addition import modulus_of


class CyclicOrder(NamedTuple):
    """The elements in an order such that table[a[i], b[j]] = c[(i + j) mod len(c)]."""

    a: Int[np.ndarray, "residue"]
    b: Int[np.ndarray, "residue"]
    c: Int[np.ndarray, "residue"]


def cyclic_order(labels: ArrayLike) -> CyclicOrder | None:
    """An order of an operation's elements in which it is modular addition, if there is one.

    An element that makes its whole row and column constant, as 0 does in multiplication, is left
    out. Addition itself keeps its own order.

    Args:
        labels: those of all pairs, with (a, b) at row a * n + b.

    Returns:
        A named tuple of arrays `a`, `b` and `c`, with table[a[i], b[j]] = c[(i + j) mod len(c)].
        None if there is no such order.
    """
    flat = np.asarray(labels)
    table = flat.reshape(modulus_of(len(flat)), -1)
    rows, columns = (np.flatnonzero(np.ptp(table, axis=axis)) for axis in (1, 0))
    size = len(rows)
    if size < 2 or len(columns) != size or size < len(table) - 1:
        return None
    # Name each operand by the answer it gives beside one fixed partner. That makes the table a
    # loop with an identity, and it is cyclic if the powers of some element run through all of it.
    a_giving = dict(zip(table[rows, columns[0]].tolist(), rows.tolist(), strict=True))
    b_giving = dict(zip(table[rows[0], columns].tolist(), columns.tolist(), strict=True))
    if len(a_giving) < size or not a_giving.keys() == b_giving.keys() == set(
        np.unique(table[np.ix_(rows, columns)]).tolist()
    ):
        return None
    for generator in sorted(b_giving):
        powers = [int(table[rows[0], columns[0]])]
        while len(powers) < size:
            powers.append(int(table[a_giving[powers[-1]], b_giving[generator]]))
        if len(set(powers)) == size:
            a, b = (np.array([giving[c] for c in powers]) for giving in (a_giving, b_giving))
            c, steps = np.array(powers), np.arange(size)
            fits = np.array_equal(table[np.ix_(a, b)], c[np.add.outer(steps, steps) % size])
            return CyclicOrder(a, b, c) if fits else None
    return None
