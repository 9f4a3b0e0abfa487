"""Named activations. Reading and changing them are arguments of a pure call, never state.

A model takes a `site` argument and passes each activation through it:

    hidden = site("hidden", nn.relu(nn.Dense(64)(x)))
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from ..errors import UsageError, unknown_name

Site = Callable[[str, Array], Array]
Edit = Callable[[Array], Array]


def no_sites(name: str, activation: Array) -> Array:
    """The default `site`: nothing is read and nothing changes."""
    return activation


def within(prefix: str, site: Site) -> Site:
    """The `site` to hand to a submodule, so that its names begin with `prefix`."""
    return lambda name, activation: site(f"{prefix}.{name}", activation)


def call_with_sites(
    forward: Callable[[Site], Any], read: Iterable[str] | None, edits: Mapping[str, Sequence[Edit]]
) -> tuple[Any, dict[str, Array]]:
    """Call `forward(site)`; return its output and the activations in `read`, after any edits."""
    seen: dict[str, Array] = {}

    def site(name: str, activation: Array) -> Array:
        if name in seen:
            raise UsageError(f"The model uses the site name {name!r} twice.")
        seen[name] = activation
        for edit in edits.get(name, ()):
            seen[name] = jnp.asarray(edit(seen[name]))
        if seen[name].shape != activation.shape:
            raise UsageError(
                f"The edit of {name!r} changed its shape from {activation.shape} "
                f"to {seen[name].shape}."
            )
        return seen[name]

    output = forward(site)
    wanted = list(seen) if read is None else [read] if isinstance(read, str) else list(read)
    for name in (*wanted, *edits):
        if name not in seen:
            raise unknown_name("site", name, seen)
    return output, {name: seen[name] for name in wanted}
