"""The representation account of Chughtai et al. (2023): logits are a sum of a few characters."""

import functools
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ...data.dataset import Dataset
from ...data.groups.group import Group, chosen, kernels
from ...errors import UsageError
from ...models.network import Network
from ..interventions import replace_weights
from .composer import Composer, as_table

KEY_SIMILARITY = 0.005

Irreps = str | Iterable[str] | ArrayLike
"""Names, indices, or a flag for each of a group's irreps, which may be traced."""


def irreps(network: Any, group: Group | None = None, data: Dataset | None = None) -> Any:
    """A row for each real irrep of the group, with its part in a network's logits and weights.

    Following Chughtai et al. (2023), the columns after `name` and `dimension` are:

    - `logit_similarity`: the cosine between the logits L[a, b, c], centred over c, and χ(abc⁻¹).
      An irrep `is_key` above 0.005. The squares add up to the share of variance explained.
    - `left_embedding_share`, `right_embedding_share`, `unembedding_share`: ‖PX‖²/‖X‖², for the
      irrep's projector P and a table X with a row for each element. In an MLP, an embedding is
      taken through its part of the first layer. The unembedding is the map from neurons to logits.
    - `neuron_share`: the same for the last layer's neurons, centred, as a function of ab.

    The shares are NaN for a model other than `MLP` and `Transformer`.

    Args:
        network: a `Network`, or a `Run`, which knows its group and data.
        group: what it composes in. By default the group whose table is the data's labels.
        data: all pairs, as `Group.dataset` gives them. By default a run's own, or else the group's.

    Returns:
        A DataFrame. Under jit or vmap, a dict of its columns after `name` and `dimension`.
    """
    composer = Composer.of(network, group, data)
    listed = composer.group.irreps
    labels = {"name": [x.name for x in listed], "dimension": [x.dimension for x in listed]}
    with jax.default_matmul_precision("highest"):
        return as_table(labels, _columns(composer))


def irrep_losses(
    logits: ArrayLike, group: Group, irreps: Irreps, rows: ArrayLike | None = None
) -> dict[str, Float[Array, ""]]:
    """The loss with only some irreps kept in the logits, and with them taken out.

    For each class, let PQ be the part of the logits Q that is a function of ab in these irreps.
    They are the cross-entropies of mean(Q) + PQ and of Q − PQ (Nanda et al. 2023).

    Args:
        logits: on all pairs, as [pair, class], with (a, b) at row a × order + b.
        group: what the network composes in.
        irreps: names or indices of `group.irreps`, or a flag for each, such as the column `is_key`.
        rows: the pairs to average over, such as `run.split.train`. By default all.

    Returns:
        A dict of `restricted_loss` and `excluded_loss`.
    """
    order, answers = group.order, group.table.ravel()
    if callable(logits) or hasattr(type(logits), "network"):
        raise UsageError("irrep_losses takes the logits on all pairs, as in network(data.inputs).")
    table = jnp.asarray(logits)
    if table.ndim != 2 or len(table) != order**2 or table.shape[1] < order:
        raise UsageError(
            f"Expected logits of shape [{order}², {order} or more]; got {table.shape}."
        )
    table = table[:, :order]
    by_product = table[np.argsort(answers)].reshape(order, order, order).mean(axis=1)
    flags = _flags(group, irreps)

    def part(flags: Array) -> Array:
        return jnp.matmul(_projector(group, flags), by_product, precision="highest")[answers]

    def loss(values: Array) -> Array:
        margins = values - values[np.arange(order**2), answers][:, None]
        is_wrong = np.arange(order)[None] != answers[:, None]
        losses = jax.nn.softplus(jax.nn.logsumexp(margins, axis=1, where=is_wrong))
        return losses.mean() if rows is None else losses[jnp.asarray(rows)].mean()

    kept = part(flags.at[0].set(True))
    return {"restricted_loss": loss(kept), "excluded_loss": loss(table - part(flags))}


def ablate_irreps(
    network: Network, group: Group, irreps: Irreps, data: Dataset | None = None
) -> Network:
    """The network with these irreps projected out of both operands' embeddings: X − PX.

    Args:
        network: of an `MLP` that has embeddings, or a `Transformer`.
        group: what it composes in.
        irreps: names or indices of `group.irreps`, or a flag for each, such as the column `is_key`.
        data: all pairs, which say each operand's tokens. By default the group's.
    """
    composer = Composer.of(network, group, data)
    composer.require_ours("ablate_irreps")
    if getattr(composer.model, "one_hot", False):
        raise UsageError("A one-hot MLP has no embeddings to take an irrep out of.")
    projector = _projector(group, _flags(group, irreps))
    before = after = jnp.asarray(composer.network.params["embed"]["W_E"])
    for tokens in composer.tokens:
        removed = jnp.matmul(projector, before[tokens], precision="highest")
        after = after.at[tokens].set(before[tokens] - removed)
    return replace_weights(composer.network, {"embed/W_E": after})


def shares(table: Float[Array, "element column"], group: Group) -> Float[Array, "irrep"]:
    """‖PX‖²/‖X‖² for each irrep. It is Σ kernel(h) ⟨X(hg), X(g)⟩, so no projector is made."""
    products = table @ table.T
    overlap = products[group.table, np.arange(group.order)[None]].sum(axis=1)
    return jnp.maximum(kernels(group) @ overlap, 0) / jnp.trace(products)


@jax.jit
def _columns(composer: Composer) -> OrderedDict[str, Array]:
    group, order = composer.group, composer.group.order
    giving = jnp.asarray(group.table[group.inverse])  # [a, p] is the b for which ab = p

    def by_product(a: Array, inputs: Array) -> tuple[Array, Array, Array]:
        if composer.is_ours:
            logits, neurons = composer.neurons(inputs, composer.model.depth - 1, "hook_post")
        else:
            logits, neurons = composer.network(inputs), jnp.zeros((order, 1))
        if logits.shape[-1] < order:
            raise UsageError(f"The network has {logits.shape[-1]} classes, for {order} elements.")
        centred = logits[:, :order] - logits[:, :order].mean(axis=1, keepdims=True)
        return centred[giving[a]], jnp.sum(centred**2), neurons[giving[a]]

    logits, squares, neurons = composer.over_pairs(by_product)
    # [g, c] is the product p for which pc⁻¹ = g.
    by_quotient = logits[group.table, np.arange(order)[None]].sum(axis=1)
    characters = np.array([each.character for each in group.irreps])
    unit = characters / np.linalg.norm(characters, axis=1, keepdims=True)
    similarity = unit @ by_quotient / (order * jnp.sqrt(squares))
    found = OrderedDict(logit_similarity=similarity, is_key=similarity > KEY_SIMILARITY)
    names = ("left_embedding_share", "right_embedding_share", "neuron_share", "unembedding_share")
    if not composer.is_ours:
        return found | dict.fromkeys(names, jnp.full(len(unit), jnp.nan))
    unembedding = composer.model.neuron_to_logit_map(composer.network.params)[:, :order].T
    tables = (*composer.embeddings(), neurons - neurons.mean(axis=0, keepdims=True), unembedding)
    return found | dict(
        zip(names, map(functools.partial(shares, group=group), tables), strict=True)
    )


def _flags(group: Group, irreps: Any) -> Array:
    """Names may come as a column of the table, too."""
    given = irreps
    if not isinstance(irreps, jax.Array):
        given = np.atleast_1d(irreps if np.isscalar(irreps) else list(irreps))
    if given.dtype != bool:
        names: dict[Any, str] = {index: each.name for index, each in enumerate(group.irreps)}
        return jnp.asarray(chosen(group, [names.get(x, x) for x in np.ravel(given).tolist()]))
    if given.shape != (len(group.irreps),):
        raise UsageError(f"{group.name} has {len(group.irreps)} irreps; got {given.shape} flags.")
    return jnp.asarray(given)


def _projector(group: Group, flags: Array) -> Float[Array, "element element"]:
    kernel = jnp.where(flags[:, None], kernels(group), 0).sum(axis=0)
    return kernel[group.table[:, group.inverse]]
