"""The cycle that a frequency makes of the residues (McCracken et al. 2025).

With g = gcd(f, n), a wave of frequency f takes n′ = n/g values. It is constant on each coset, the g
residues that agree modulo n′, and orders the cosets on a cycle: the Cayley graph of its step size.
"""

import math

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from ...errors import require_integer


def step_size(modulus: int, frequency: int) -> int:
    """The number D that, added to a residue, moves it one step round a frequency's cycle.

    With g = gcd(f, n), a wave of frequency f takes n′ = n/g values. It is constant on each coset,
    the g residues that agree modulo n′, and orders the cosets on a cycle (McCracken et al. 2025). D
    is the inverse of f/g modulo n′.

    Args:
        modulus: n, the number of residues.
        frequency: f, from 1 to n − 1.
    """
    reduced, length = _reduced(modulus, frequency)
    return pow(reduced, -1, length)


def remap(values: ArrayLike, frequency: int) -> Float[np.ndarray, "place ..."]:
    """Values by residue, put in their order round a frequency's cycle, with a mean a coset.

    In the notation of `step_size`, h̃(x) = h(Dx mod n′), which turns cos(2πfa/n) into cos(2πx/n′).
    The paper prints the inverse of this map, which would give frequency f².

    Args:
        values: h, with the n residues on the first axis. The result has n′ rows.
        frequency: f, from 1 to n − 1.
    """
    array = np.asarray(values, np.float64)
    _, length = _reduced(len(array), frequency)
    by_coset = array.reshape(-1, length, *array.shape[1:]).mean(axis=0)
    return np.asarray(by_coset[step_size(len(array), frequency) * np.arange(length) % length])


def cayley_distance(modulus: int, frequency: int, centre: int = 0) -> Int[np.ndarray, "residue"]:
    """The steps round a frequency's cycle from one residue to each of the others.

    In the notation of `step_size`, that is min(t, n′ − t), with t = (f/g)(x − centre) mod n′.

    Args:
        modulus: n, the number of residues.
        frequency: f, from 1 to n − 1.
        centre: the residue to count from.
    """
    reduced, length = _reduced(modulus, frequency)
    places = reduced * (np.arange(modulus) - centre) % length
    return np.asarray(np.minimum(places, length - places))


def approximate_coset(
    modulus: int, frequency: int, centre: int, radius: int
) -> Int[np.ndarray, "member"]:
    """The residues that lie near one of them on a frequency's cycle.

    Args:
        modulus: n, the number of residues.
        frequency: f, from 1 to n − 1.
        centre: the residue in the middle.
        radius: the largest `cayley_distance` from it. At 0 the result is its exact coset.
    """
    return np.flatnonzero(cayley_distance(modulus, frequency, centre) <= radius)


def is_approximate_coset(members: ArrayLike, frequency: int) -> Bool[np.ndarray, "..."]:
    """Whether a set of residues is one arc of whole cosets on a frequency's cycle, or empty.

    Args:
        members: a mask with the n residues on its first axis. The result has its other axes.
        frequency: f, from 1 to n − 1.
    """
    share = remap(np.asarray(members, bool), frequency)
    ends = np.sum(share != np.roll(share, 1, axis=0), axis=0)
    return np.asarray(np.all((share == 0) | (share == 1), axis=0) & (ends <= 2))


def _reduced(modulus: int, frequency: int) -> tuple[int, int]:
    require_integer("The frequency", frequency, 1, modulus - 1)
    common = math.gcd(frequency, modulus)
    return int(frequency) // common, modulus // common
