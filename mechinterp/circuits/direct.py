"""What the residual stream says of the output: by part, by layer and by position."""

from typing import Any

import jax
import jax.numpy as jnp
import pandas as pd
from jaxtyping import Array, Float

from ..errors import UsageError
from ..models.network import Network
from ..models.sites import matches, matching_sites
from ..training.losses import cross_entropy
from ..training.supervised.next_token import UNSCORED, shifted
from .populations import Networks, Rows, Steps, Table, grid, joined, tabulate
from .slices import Axes, Metric, Names, Shapes, as_mean, site_shapes, slices_of

_WRITERS = ("hook_embed", "hook_pos_embed", "*.attn.hook_result", "*.hook_mlp_out")
_STREAM = ("blocks.0.hook_resid_pre", "*.hook_resid_mid", "*.hook_resid_post")


def direct_attribution(
    networks: Networks,
    inputs: Any,
    metric: Metric,
    *,
    parts: Names | None = None,
    onto: str | None = None,
    frozen: Names | None = None,
    by: Axes = "head",
    steps: Steps = None,
) -> Table:
    """What each part adds to the metric by writing straight to the final residual stream r.

    A part p has the `effect` Σ p · ∂metric/∂r, with the last norm's scale held. The row "biases" is
    the metric at r − Σ p. For a metric that is linear in the logits, the rows add up to it exactly.

    Args:
        parts: the sites that write to r, as names or patterns. By default the embeddings, heads and
            MLPs, by TransformerLens's names.
        onto: the site that is r. By default the last `hook_resid_post`.
        frozen: sites after r that are held at their values. By default the last norm's scale.
        by: the axes along which a part is split into rows, as in `activation_patching`. A part that
            has no heads is not split by "head".
    """
    mean = as_mean(metric)

    def rows_of(network: Network) -> Rows:
        shapes = site_shapes(network, inputs)
        final = _final_site(shapes, onto)
        writers = slices_of(shapes, _among(shapes, parts, _WRITERS, "parts"), by, optional="head")
        held = [site for site in shapes if site == "ln_final.hook_scale"]
        held = held if frozen is None else matching_sites(frozen, shapes)
        _, cache = network.with_sites(inputs, [final, *held, *(part.site for part in writers)])

        def read_out(stream: Array) -> Float[Array, ""]:
            values = {site: cache[site] for site in held} | {final: stream}
            edit = {site: jax.tree_util.Partial(_first, value) for site, value in values.items()}
            return mean(network.with_sites(inputs, [], edit)[0])

        direction, rest, rows = jax.grad(read_out)(cache[final]), cache[final], []
        for part in writers:
            written = cache[part.site]
            is_per_head = matches(part.site, "*hook_result") and written.ndim == 4
            total = written.sum(axis=2) if is_per_head else written
            _require_fit(part.site, total.shape, final, shapes[final])
            rest -= total
            effect = part.sums(written * (direction[:, :, None] if is_per_head else direction))
            rows.append(Rows(part.labels, {"effect": effect}))
        return joined([*rows, Rows(grid(site=["biases"]), {"effect": read_out(rest)[None]})])

    return tabulate(rows_of, networks, steps, (inputs,))


def logit_lens(
    networks: Networks,
    inputs: Any,
    metric: Metric,
    *,
    sites: Names | None = None,
    onto: str | None = None,
    steps: Steps = None,
) -> Table:
    """The metric's `value` if each site's stream were the final one (nostalgebraist 2020).

    Args:
        sites: the streams to read, as names or patterns. By default the residual stream at the
            start and after each attention and MLP, by TransformerLens's names.
        onto: the site of the final stream, where each is put. By default the last
            `hook_resid_post`.
    """
    mean = as_mean(metric)

    def rows_of(network: Network) -> Rows:
        shapes = site_shapes(network, inputs)
        final = _final_site(shapes, onto)
        parts = slices_of(shapes, _among(shapes, sites, _STREAM, "sites"), ())
        _, cache = network.with_sites(inputs, [part.site for part in parts])
        rows = []
        for part in parts:
            _require_fit(part.site, part.shape, final, shapes[final])
            edit = {final: jax.tree_util.Partial(_first, cache[part.site])}
            value = mean(network.with_sites(inputs, [], edit)[0])
            rows.append(Rows(part.labels, {"value": value[None]}))
        return joined(rows)

    return tabulate(rows_of, networks, steps, (inputs,))


def loss_by_position(networks: Networks, sequences: Any, *, steps: Steps = None) -> Table:
    """The mean cross-entropy on the token at each position.

    Args:
        sequences: tokens [example, position], or a pair of them and a loss mask, as `next_token`
            takes. The model does not see that mask, so pad on the right.

    Returns:
        A row for each `position` from 1, with its `loss` and the number of `examples` that score
        it.
    """
    inputs, labels = shifted(sequences)

    def rows_of(network: Network) -> Rows:
        logits, is_scored = network(inputs), jnp.asarray(labels != UNSCORED)
        if logits.shape[:-1] != labels.shape:
            raise UsageError(f"The model must give logits at every position; got {logits.shape}.")
        loss = jnp.mean(cross_entropy(logits, jnp.asarray(labels)), axis=0, where=is_scored)
        positions = pd.DataFrame({"position": range(1, labels.shape[1] + 1)})
        return Rows(positions, {"loss": loss, "examples": is_scored.sum(axis=0)})

    return tabulate(rows_of, networks, steps, (inputs,))


def _first(value: Array, _: Array) -> Array:
    return value


def _among(shapes: Shapes, given: Names | None, usual: tuple[str, ...], argument: str) -> Names:
    if given is not None:
        return given
    if found := [site for site in shapes if any(matches(site, pattern) for pattern in usual)]:
        return found
    raise UsageError(f"This model's sites do not have TransformerLens's names: give {argument}=.")


def _final_site(shapes: Shapes, onto: str | None) -> str:
    if onto is not None:
        return matching_sites(onto, shapes)[-1]
    if streams := [site for site in shapes if site.endswith(".hook_resid_post")]:
        return streams[-1]
    raise UsageError(
        "This model's sites do not have TransformerLens's names, so name its final residual "
        "stream with onto=, and the sites to read."
    )


def _require_fit(site: str, shape: tuple[int, ...], final: str, due: tuple[int, ...]) -> None:
    if shape != due:
        raise UsageError(f"{site} has shape {shape}, so it is no part of {final}, of shape {due}.")
