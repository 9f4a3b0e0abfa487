"""The coset account of Stander et al. (2024): a neuron is constant on the cosets of a subgroup."""

from collections import OrderedDict
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ...data.dataset import Dataset
from ...data.groups.group import Group, kernels
from ...data.groups.tables import Table
from ...errors import Bounds
from .composer import Composer, as_table

_LIVE = 0.01
_ROTATIONS = 16

ByNeuron = Float[Array, "element neuron"]


def neuron_cosets(
    network: Any,
    group: Group | None = None,
    data: Dataset | None = None,
    *,
    tolerance: float = 0.05,
    key: PRNGKeyArray | None = None,
) -> Any:
    """A row for each first-layer neuron, with its irrep, and its subgroup beside that of a null.

    With u(a) and v(b) a neuron's centred preactivations by each operand, the columns are:

    - `size`: ‖u‖² + ‖v‖², over the largest neuron's. It `is_live` from 0.01.
    - `irrep`: the index of the irrep with the largest share of that, which is its `purity`.
    - `left_subgroup`: the index of the largest subgroup H whose right cosets Ha leave at most
      `tolerance` of u's variance within them. Its `left_order` is 1 if no other H does. The
      variance within cosets is the unbiased one, Σ (u − coset mean)² / (|G| − |G|/|H|), so that
      noise scores 1 for every H. `left_within` is its least share over all H but the trivial one.
    - `right_…`: the same for v, on left cosets bH.
    - `null_…`: the same after a random rotation within each irrep, drawn from `key`. That keeps the
      neuron's irreps and the singular values of its Fourier coefficients, and forgets its cosets.
      There are 16 rotations, so a share of the neurons is as noisy as one of 16 draws.

    Stander et al. (2024) score a neuron by the variance within cosets. The rest is ours.

    Args:
        network: a `Network` or a `Run` of an `MLP` or a `Transformer`.
        group: what it composes in. By default the group whose table is the data's labels.
        data: all pairs, as `Group.dataset` gives them. By default a run's own, or else the group's.
        tolerance: the largest share of the variance that may lie within a subgroup's cosets.
        key: draws the rotations of the null. By default a run's own key, or else that of seed 0.

    Returns:
        A DataFrame. Under jit or vmap, a dict of its columns after `neuron`.
    """
    Bounds(0, 1).check("tolerance", tolerance)
    composer = Composer.of(network, group, data)
    composer.require_ours("neuron_cosets")
    if key is None:
        key = network.key if hasattr(type(network), "key") else jax.random.key(0)
    with jax.default_matmul_precision("highest"):
        columns = _columns(composer, tolerance, key)
    return as_table({"neuron": np.arange(len(columns["size"]))}, columns)


@jax.jit
def _columns(composer: Composer, tolerance: float, key: PRNGKeyArray) -> OrderedDict[str, Array]:
    group, tables = composer.group, composer.preactivations()
    tables -= tables.mean(axis=1, keepdims=True)
    fits: dict[str, Array] = {}
    power = jnp.zeros(())
    # With the table transposed, hb stands for bh, and right cosets become left ones.
    sides = zip(("left", "right"), tables, (group.table, group.table.T), strict=True)
    for (side, values, table), own_key in zip(sides, jax.random.split(key), strict=True):
        overlap = _overlap(values, table)
        null = _overlap(_rotated(own_key, values, group, table), table)
        power += kernels(group) @ overlap
        for prefix, each in ((side, overlap), (f"null_{side}", null)):
            fit = _best_subgroup(each, group, tolerance)
            fits |= {f"{prefix}_{name}": column for name, column in fit.items()}
    size = power.sum(axis=0)
    return OrderedDict(
        size=size / size.max(),
        is_live=size >= _LIVE * size.max(),
        irrep=power.argmax(axis=0),
        purity=power.max(axis=0) / size,
        **fits,
    )


def _overlap(values: ByNeuron, table: Table) -> ByNeuron:
    """For each h, Σ u(hg) u(g) over g."""
    return jnp.asarray(jax.lax.map(lambda row: (values[row] * values).sum(axis=0), table))


def _best_subgroup(overlap: ByNeuron, group: Group, tolerance: float) -> dict[str, Array]:
    """The squared norm of the coset means is the mean over H of the overlap."""
    orders = np.array([len(each) for each in group.subgroups])
    means = np.zeros((len(orders), group.order), np.float32)
    for row, members in enumerate(group.subgroups):
        means[row, members] = 1 / len(members)
    unexplained = jnp.maximum(1 - means[1:] @ overlap / overlap[group.identity][None], 0)
    within = unexplained * ((group.order - 1) / (group.order - group.order / orders[1:]))[:, None]
    # The largest that fits; and of those of one order, the one that fits best.
    merit = jnp.where(within <= tolerance, orders[1:, None] - within, 0)
    best = jnp.where(merit.max(axis=0) > 0, 1 + merit.argmax(axis=0), 0)
    return {"subgroup": best, "order": jnp.asarray(orders)[best], "within": within.min(axis=0)}


def _rotated(key: PRNGKeyArray, values: ByNeuron, group: Group, table: Table) -> ByNeuron:
    """Neurons take turns among several rotations: one alone may happen to keep all their cosets."""
    neurons = np.arange(values.shape[1])

    def turn(result: ByNeuron, index: Array) -> tuple[ByNeuron, None]:
        rotation = _random_rotation(jax.random.fold_in(key, index), group, table)
        return jnp.where((neurons % _ROTATIONS == index)[None], rotation @ values, result), None

    return jnp.asarray(jax.lax.scan(turn, values, jnp.arange(_ROTATIONS))[0])


def _random_rotation(key: PRNGKeyArray, group: Group, table: Table) -> Float[Array, "g h"]:
    """The orthogonal factor of a random convolution is one too, and uniform in each irrep."""
    convolution = jax.random.normal(key, (group.order,), jnp.float32)[table[:, group.inverse]]
    left, _, right = jnp.linalg.svd(convolution)
    return jnp.asarray(left @ right)
