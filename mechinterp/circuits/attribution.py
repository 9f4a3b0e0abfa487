"""Gradients at sites, and the estimates of patching that they give."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..analysis import interventions
from ..errors import require_integer
from ..models.network import Network
from .populations import Networks, Rows, Steps, Table, joined, tabulate
from .slices import Axes, Metric, Names, as_mean, effects, require_alike, site_shapes, slices_of


def gradients(
    networks: Networks,
    sites: Names,
    inputs: Any,
    metric: Metric,
    *,
    by: Axes = (),
    steps: Steps = None,
) -> Table:
    """A metric's gradient on each slice of some sites.

    `mechinterp.interventions.gradients` gives the arrays themselves.

    Returns:
        A row a slice, with the sum of its entries as `gradient`, and their Euclidean `norm`.
    """
    mean = as_mean(metric)

    def rows_of(network: Network) -> Rows:
        parts = slices_of(site_shapes(network, inputs), sites, by)
        found = interventions.gradients(network, inputs, mean, [part.site for part in parts])
        rows = []
        for part in parts:
            values = found[part.site]
            norm = jnp.sqrt(part.sums(values**2))
            rows.append(Rows(part.labels, {"gradient": part.sums(values), "norm": norm}))
        return joined(rows)

    return tabulate(rows_of, networks, steps, (inputs,))


def attribution_patching(
    networks: Networks,
    sites: Names,
    inputs: Any,
    source_inputs: Any,
    metric: Metric,
    *,
    by: Axes = (),
    integration_steps: int | None = None,
    steps: Steps = None,
) -> Table:
    """`activation_patching` to first order, from one backward pass for all the rows.

    With a the activation and a′ the source's, `effect` is Σ (a′ − a) · ∂metric/∂a over the slice
    (Nanda 2023).

    Args:
        integration_steps: if given, the gradient is its mean at that many midpoints of the line
            from a to a′: integrated gradients (Sundararajan et al. 2017). A site's rows then add up
            to the effect of patching all of it, and each site costs that many passes.

    Returns:
        A row a slice, with `effect` and `share` as in `activation_patching`.
    """
    require_alike(inputs, source_inputs)
    mean = as_mean(metric)
    if integration_steps is not None:
        require_integer("integration_steps", integration_steps, 1)

    def rows_of(network: Network) -> Rows:
        parts = slices_of(site_shapes(network, inputs), sites, by)
        names = [part.site for part in parts]
        outputs, before = network.with_sites(inputs, names)
        source, after = network.with_sites(source_inputs, names)

        def integrated(site: str, count: int) -> Float[Array, "..."]:
            def at(activation: Array) -> Float[Array, ""]:
                return mean(network.with_sites(inputs, [], {site: lambda _: activation})[0])

            def add(step: Array, total: Array) -> Array:
                point = before[site] + (step + 0.5) / count * (after[site] - before[site])
                return total + jnp.asarray(jax.grad(at)(point)) / count

            return jnp.asarray(jax.lax.fori_loop(0, count, add, jnp.zeros_like(before[site])))

        if integration_steps is None:
            gradient_at = interventions.gradients(network, inputs, mean, names)
        else:
            gradient_at = {site: integrated(site, integration_steps) for site in names}
        rows = []
        for part in parts:
            changes = part.sums((after[part.site] - before[part.site]) * gradient_at[part.site])
            rows.append(Rows(part.labels, effects(changes, mean(outputs), mean(source))))
        return joined(rows)

    return tabulate(rows_of, networks, steps, (inputs, source_inputs))
