"""Named activations. Reading and changing them are arguments of a pure call, never state.

A model takes a `site` argument and passes each activation through it:

    hidden = site("hidden", nn.relu(nn.Dense(64)(x)))

A Flax model without that argument has a site for each submodule's output, named by its path.
A site that is costly to make stands behind `is_asked_for`, and exists only when it is named.
"""

import functools
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jaxtyping import Array, PyTree

from ..errors import UsageError, unknown_name
from .looped_sites import TracedCall

Site = Callable[[str, Array], Array]
Edit = Callable[[Array], Array]


def no_sites(name: str, activation: Array) -> Array:
    """The default `site` argument of a model: nothing is read and nothing changes.

    Args:
        name: what the model calls this activation. It is ignored.
        activation: an array, which is returned as it is.
    """
    return activation


@dataclass(frozen=True)
class _AskingSite:
    """A `site` that can also tell whether anyone reads or edits a name."""

    site: Site
    asks_for: Callable[[str], bool]

    def __call__(self, name: str, activation: Array) -> Array:
        return self.site(name, activation)


def is_asked_for(site: Site, name: str) -> bool:
    return isinstance(site, _AskingSite) and site.asks_for(name)


def within(prefix: str, site: Site) -> Site:
    """The `site` to hand to a submodule, so that its names begin with `prefix`."""
    return _AskingSite(
        lambda name, activation: site(f"{prefix}.{name}", activation),
        lambda name: is_asked_for(site, f"{prefix}.{name}"),
    )


def matches(name: str, pattern: str) -> bool:
    """In a pattern, * stands for anything."""
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name) is not None


def matching_sites(patterns: str | Iterable[str], sites: Collection[str]) -> list[str]:
    """Pattern by pattern, each in the order of `sites`. One that matches nothing is an error."""
    if not sites:
        raise UsageError(
            "This model names no sites: it has no Flax submodules, and passes nothing through a "
            "`site` argument."
        )
    found = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not (names := [name for name in sites if matches(name, pattern)]):
            raise unknown_name("site", pattern, sites)
        found += names
    return list(dict.fromkeys(found))


def through_site(site: Site, name: str, outputs: PyTree) -> PyTree:
    """Pass a submodule's outputs through sites: `name` for one array, "name.0" and so on for more.

    An array that is returned twice, as a recurrent cell's state is, is one site and has the name.
    """
    paths: dict[int, list[str]] = {}
    for path, leaf in jax.tree.leaves_with_path(outputs):
        if isinstance(leaf, jax.Array | np.ndarray):
            place = jax.tree_util.keystr(path, simple=True, separator=".")
            paths.setdefault(id(leaf), []).append(place)
    main = [each for each, places in paths.items() if len(paths) == 1 or len(places) > 1][-1:]
    passed: dict[int, Array] = {}

    def through(leaf: Any) -> Any:
        if id(leaf) in paths and id(leaf) not in passed:
            own_name = name if id(leaf) in main else f"{name}.{paths[id(leaf)][0]}"
            passed[id(leaf)] = site(own_name, jnp.asarray(leaf))
        return passed.get(id(leaf), leaf)

    return jax.tree.map(through, outputs)


class _InALoopError(Exception):
    """A site was met again, or inside a transform, so the call has to be traced."""


def call_with_sites(
    forward: Callable[[Site], Any], read: Iterable[str] | None, edits: Mapping[str, Sequence[Edit]]
) -> tuple[Any, dict[str, Array]]:
    """Call `forward(site)`; return its output and the activations in `read`, after any edits.

    A site that is met several times is stacked over them, on the axis after the examples.
    """
    wanted = None if read is None else [read] if isinstance(read, str) else list(read)
    named = [*(wanted or ()), *edits]
    edited = {name: functools.partial(_edited, name, each) for name, each in edits.items()}
    seen: dict[str, Array] = {}
    passed_over: list[str] = []
    failures: list[Exception] = []
    outside = core.get_opaque_trace_state()

    def site(name: str, activation: Array) -> Array:
        if name in seen or core.get_opaque_trace_state() != outside:
            raise _InALoopError
        try:
            seen[name] = edited[name](activation) if name in edited else activation
        except Exception as error:  # it may be written for a stack, of which this is the first step
            failures.append(error)
            seen[name] = activation
        return seen[name]

    def asks_for(name: str) -> bool:
        if not (is_named := any(matches(name, pattern) for pattern in named)):
            passed_over.append(name)
        return is_named

    def chosen(sites: Collection[str]) -> list[str]:
        """What to return, once every name is known to be a site's."""
        known = dict.fromkeys([*sites, *passed_over])
        matching_sites(named, known)
        if unknown := [name for name in edits if name not in sites]:  # a pattern
            raise unknown_name("site", unknown[0], known)
        return list(sites) if wanted is None else matching_sites(wanted, sites)

    try:
        output = forward(_AskingSite(site, asks_for))
    except _InALoopError:
        pass
    else:
        if failures:
            raise failures[0]
        return output, {name: seen[name] for name in chosen(seen)}
    traced = TracedCall(lambda site: forward(_AskingSite(site, asks_for)))
    for name in named:
        traced.require_one_shape(name)
    return traced.run(chosen(traced.names), edited)


def _edited(name: str, edits: Sequence[Edit], activation: Array) -> Array:
    result = activation
    for edit in edits:
        result = jnp.asarray(edit(result))
    if result.shape != activation.shape:
        raise UsageError(
            f"The edit of {name!r} changed its shape from {activation.shape} to {result.shape}."
        )
    return result
