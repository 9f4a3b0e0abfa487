"""A model together with its weights, as one value that jit and vmap can pass around."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree

from ..errors import UsageError
from .adapters.adapter import Call
from .model import adapter_of
from .parts import highest_by_default
from .sites import Edit, Site, call_with_sites


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Network:
    """A model with its weights: `network(inputs)` runs the plain model in evaluation mode.

    It is a pytree, so a function of a network compiles once for a whole sweep, and a network with a
    leading run axis goes straight through `jax.vmap`. Such a stack has a length, and `stack[i]` is
    one of its networks.

    A model that draws random numbers in evaluation gets a fixed key, or the one in `rngs=`.

    Attributes:
        module: a Linen module, or a `Model`.
        params: its weights.
        extras: its other variables by collection name, such as batch statistics.
        attributes: the model's fields that may differ between runs of one shape, such as the
            attention rate. They are leaves, like the weights.
        edits: the changes to sites that `mechinterp.interventions` has made.
        index: its row in a stack, if it comes from one: a number inside `jax.vmap`, and an array
            outside.
    """

    module: Any = field(metadata={"static": True})
    params: PyTree
    extras: Mapping[str, PyTree] = field(default_factory=dict)
    attributes: Mapping[str, ArrayLike] = field(default_factory=dict)
    edits: Mapping[str, Sequence[Edit]] = field(default_factory=dict)
    index: ArrayLike | None = None

    def __call__(self, inputs: Any, **arguments: Any) -> Any:
        if self.edits:
            return self.with_sites(inputs, read=[], **arguments)[0]
        return self._apply(inputs, arguments)

    def __len__(self) -> int:
        if not (shape := getattr(self.index, "shape", ())):
            raise TypeError("This is one network, not a stack of them.")
        return int(shape[0])

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, rows: Any) -> Self:
        np.arange(len(self))[rows]  # raises past the end, where a JAX array would not
        taken: Self = jax.tree.map(lambda leaf: leaf[rows], self)
        return taken

    def replace(self, **fields: Any) -> Self:
        """A copy with other fields, as in `network.replace(params=ablated)`.

        Args:
            **fields: the new values, by the name of their field.
        """
        return dataclasses.replace(self, **fields)

    def with_sites(
        self,
        inputs: Any,
        read: Iterable[str] | None = None,
        edit: Mapping[str, Edit] | None = None,
        **arguments: Any,
    ) -> tuple[Any, dict[str, Array]]:
        """Run the network, and read or change its activations.

        Args:
            inputs: a batch for the model.
            read: the sites to return, where * stands for anything. By default all but those that
                are made only on request, which need a name or a *.
            edit: maps a site's name to a function that replaces its activation, in this call alone.
            **arguments: passed on to the model.

        Returns:
            The outputs, and a dict of the activations by site, after any edits.
        """
        edits = dict(self.edits)
        for name, function in (edit or {}).items():
            edits[name] = (*edits.get(name, ()), function)
        return call_with_sites(lambda site: self._apply(inputs, arguments, site), read, edits)

    def check(self, inputs: Any = None) -> None:
        """Refuse to treat a stack as one network, and inputs that the model would misread."""
        if shape := getattr(self.index, "shape", ()):
            raise UsageError(
                f"This is a stack of networks, of shape {shape}. Write a function of one network, "
                "and apply it with mechinterp.interventions.over_runs or jax.vmap."
            )
        leaves = jax.tree.leaves(inputs)
        is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)
        if leaves and not is_traced and all(isinstance(x, np.ndarray | jax.Array) for x in leaves):
            adapter_of(self.module).check_inputs(inputs)

    def _apply(self, inputs: Any, arguments: Mapping[str, Any], site: Site | None = None) -> Any:
        self.check(inputs)
        own = dict(arguments)
        key = own.pop("rngs") if isinstance(own.get("rngs"), jax.Array) else None
        call = Call(False, key, site, self.attributes, own, checked=not arguments)
        with highest_by_default():
            return adapter_of(self.module).forward(self.params, self.extras, inputs, call)[0]
