"""Activation patching and path patching: what changes when a part is fed another input's values."""

import functools
import re
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, Integer

from ..errors import UsageError
from ..models.network import Network
from ..models.sites import Edit, matches, matching_sites
from .batches import map_rows
from .populations import Networks, Rows, Steps, Table, joined, tabulate
from .slices import (
    Axes,
    Metric,
    Names,
    Shapes,
    Slices,
    as_mean,
    effects,
    require_alike,
    site_shapes,
    slices_of,
)

_HEADS_AND_NEURONS = ("*.attn.hook_z", "*.mlp.hook_post")


def activation_patching(
    networks: Networks,
    sites: Names,
    inputs: Any,
    source_inputs: Any,
    metric: Metric,
    *,
    by: Axes = (),
    steps: Steps = None,
) -> Table:
    """Run on `inputs`, with one slice of one site at a time taken from a run on `source_inputs`.

    Returns:
        A row a slice. `effect` is metric(patched) − metric(unpatched). `share` is that over
        metric(source) − metric(unpatched): 1 where the slice alone carries the whole difference.

    Example:
        >>> model, data = mi.MLP(vocabulary=5, width=8), mi.modular_arithmetic(5)
        >>> state, _ = mi.first_step(mi.supervised(model, data))
        >>> table = mi.circuits.activation_patching(
        ...     mi.Network(model, state.params),
        ...     "hook_embed",
        ...     inputs=data.inputs[:5],  # a = 0
        ...     source_inputs=data.inputs[5:10],  # a = 1, and the same b
        ...     metric=lambda logits: logits[:, 0],
        ...     by="position",
        ... )
        >>> table["share"].abs().round(2).tolist()  # all of the difference is at a's position
        [1.0, 0.0]
    """
    require_alike(inputs, source_inputs)
    mean = as_mean(metric)

    def rows_of(network: Network) -> Rows:
        parts = slices_of(site_shapes(network, inputs), sites, by)
        source, donated = network.with_sites(source_inputs, [part.site for part in parts])
        unpatched = mean(network(inputs))

        def change(part: Slices, row: Integer[Array, ""]) -> Float[Array, ""]:
            edit = {part.site: _taking(part, row, donated[part.site])}
            return mean(network.with_sites(inputs, [], edit)[0]) - unpatched

        def rows(part: Slices) -> Rows:
            changes = map_rows(functools.partial(change, part), part.count)
            return Rows(part.labels, effects(changes, unpatched, mean(source)))

        return joined([rows(part) for part in parts])

    return tabulate(rows_of, networks, steps, (inputs, source_inputs))


def path_patching(
    networks: Networks,
    senders: Names,
    receiver: str,
    inputs: Any,
    source_inputs: Any,
    metric: Metric,
    *,
    by: Axes = (),
    receiver_by: Axes = (),
    frozen: Names | None = None,
    steps: Steps = None,
) -> Table:
    """Activation patching, where only the direct path from a sender to the receiver is changed.

    As in Wang et al. (2023), one pass patches the sender with the `frozen` sites held as they were,
    and reads the receiver. A second pass patches the receiver alone with what was read.

    Args:
        senders: the sites where paths begin, as names or patterns. `by` splits them.
        receiver: the one site where they end.
        receiver_by: splits the receiver as `by` does a sender, into columns such as
            `receiver_head`.
        frozen: the sites on the indirect paths. By default every head and MLP but those that hold
            the sender and the receiver.

    Returns:
        A row for each slice of a sender and of the receiver, with `effect` and `share` as in
        `activation_patching`.
    """
    require_alike(inputs, source_inputs)
    mean = as_mean(metric)

    def rows_of(network: Network) -> Rows:
        shapes = site_shapes(network, inputs)
        parts, ends = slices_of(shapes, senders, by), slices_of(shapes, receiver, receiver_by)
        if len(ends) > 1:
            raise UsageError(f"The receiver must be one site; {receiver!r} matches {len(ends)}.")
        end, held = ends[0], _frozen_sites(shapes, frozen)
        if all(list(shapes).index(part.site) > list(shapes).index(end.site) for part in parts):
            raise UsageError(f"The receiver {end.site} comes before every sender. Swap the two.")
        source, donated = network.with_sites(source_inputs, [part.site for part in parts])
        outputs, before = network.with_sites(inputs, held)

        def change(part: Slices, row: Integer[Array, ""]) -> Float[Array, ""]:
            kind = _sublayer if frozen is None else str
            free = {kind(part.site), kind(end.site)}
            edit = {site: _holding(before[site]) for site in held if kind(site) not in free}
            edit[part.site] = _taking(part, row // end.count, donated[part.site])
            received = network.with_sites(inputs, end.site, edit)[1][end.site]
            edit = {end.site: _taking(end, row % end.count, received)}
            return mean(network.with_sites(inputs, [], edit)[0]) - mean(outputs)

        def rows(part: Slices) -> Rows:
            labels = part.labels.merge(end.labels.add_prefix("receiver_"), how="cross")
            changes = map_rows(functools.partial(change, part), len(labels))
            return Rows(labels, effects(changes, mean(outputs), mean(source)))

        return joined([rows(part) for part in parts])

    return tabulate(rows_of, networks, steps, (inputs, source_inputs))


def _taking(part: Slices, row: Integer[Array, ""], values: Array) -> Edit:
    return lambda activation: jnp.where(part.mask(row), values, activation)


def _holding(values: Array) -> Edit:
    return lambda _: values


def _frozen_sites(shapes: Shapes, frozen: Names | None) -> list[str]:
    if frozen is not None:
        return matching_sites(frozen, shapes)
    if sites := [site for site in shapes if any(matches(site, x) for x in _HEADS_AND_NEURONS)]:
        return sites
    raise UsageError(
        "This model's sites do not have TransformerLens's names, so say with frozen= which lie on "
        "the indirect paths: [] if there are none."
    )


def _sublayer(site: str) -> str:
    """The attention or MLP that a site belongs to, as in blocks.0.attn; else the site itself."""
    attention = re.sub(r"\.(attn\..*|ln1\..*|hook_[qkv]_input|hook_attn_out)$", ".attn", site)
    return re.sub(r"\.(mlp\..*|ln2\..*|hook_mlp_out)$", ".mlp", attention)
