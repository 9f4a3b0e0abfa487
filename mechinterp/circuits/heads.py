"""What each head attends to."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Integer

from ..errors import UsageError
from ..models.network import Network
from ..models.parts import tokens_and_mask
from .populations import Networks, Rows, Steps, Table, joined, tabulate
from .slices import Names, site_shapes, slices_of


def head_scores(
    networks: Networks,
    inputs: Any,
    *,
    sites: Names = "*hook_pattern",
    queries: Bool[ArrayLike, "..."] | None = None,
    steps: Steps = None,
) -> Table:
    """Each head's attention to three kinds of key, as a mean over the queries that have such a key.

    For the query at i, with tokens t (Olsson et al. 2022), the keys j ≤ i are:

    - `previous_token`: j = i − 1.
    - `duplicate_token`: t[j] = t[i], for j < i.
    - `induction`: t[j − 1] = t[i].

    The last two are NaN unless tokens repeat.

    Args:
        inputs: tokens [example, position], or a pair of them and a padding mask.
        sites: those that hold attention patterns [example, head, query, key], as names or patterns.
        queries: a mask [example, position] of the queries to count. By default all.
    """
    tokens, is_token = tokens_and_mask(inputs)
    if queries is not None and (
        jnp.shape(queries) != tokens.shape or jnp.result_type(queries).kind != "b"
    ):
        raise UsageError(f"`queries` must be a boolean mask of the tokens' shape, {tokens.shape}.")

    def rows_of(network: Network) -> Rows:
        parts = slices_of(site_shapes(network, inputs), sites, {"head": 1})
        _, patterns = network.with_sites(inputs, [part.site for part in parts])
        kinds = _kinds_of_key(jnp.asarray(tokens), is_token)
        if queries is not None:
            kinds = {name: keys & jnp.asarray(queries)[:, :, None] for name, keys in kinds.items()}
        rows = []
        for part in parts:
            if (part.shape[0], *part.shape[2:]) != (*tokens.shape, tokens.shape[1]):
                raise UsageError(
                    f"{part.site} has shape {part.shape}, not [example, head, query, key]."
                )
            scores = {
                name: part.sums(patterns[part.site] * keys[:, None]) / keys.any(axis=2).sum()
                for name, keys in kinds.items()
            }
            rows.append(Rows(part.labels, scores))
        return joined(rows)

    return tabulate(rows_of, networks, steps, (inputs,))


def _kinds_of_key(
    tokens: Integer[Array, "example position"], mask: ArrayLike | None
) -> dict[str, Bool[Array, "example query key"]]:
    length = tokens.shape[1]
    is_token = jnp.ones(tokens.shape, bool) if mask is None else jnp.asarray(mask, bool)
    are_tokens = is_token[:, :, None] & is_token[:, None, :]
    is_earlier = are_tokens & jnp.tri(length, k=-1, dtype=bool)[None]
    is_duplicate = is_earlier & (tokens[:, :, None] == tokens[:, None, :])
    return {
        "previous_token": are_tokens & jnp.eye(length, k=-1, dtype=bool)[None],
        "duplicate_token": is_duplicate,
        "induction": are_tokens & jnp.roll(is_duplicate, 1, axis=2),
    }
