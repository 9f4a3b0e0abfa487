"""A model together with its weights, as one value that jit and vmap can pass around."""

import dataclasses
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree

from ..errors import UsageError
from .sites import Edit, call_with_sites

# The names by which Flax models ask whether they are training, and the answer that means yes.
_TRAINING_FLAGS = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


def mode_arguments(model: nn.Module, *, training: bool) -> dict[str, bool]:
    """The keyword arguments that put `model` in training or evaluation mode."""
    accepted = inspect.signature(model.__call__).parameters
    return {name: yes == training for name, yes in _TRAINING_FLAGS.items() if name in accepted}


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Network:
    """One trained network: `network(inputs)` runs the plain model in evaluation mode.

    `attributes` holds the model's fields that may differ between runs of one shape, such as the
    attention rate. They are leaves, like the weights, so a function of a network compiles once
    for a whole sweep, and a network with a leading run axis goes straight through `jax.vmap`.
    `edits` holds the changes to sites that `mechinterp.interventions` has made. `index` is its
    place in a stack, if it comes from one: a number inside `jax.vmap`, and an array outside.
    """

    module: nn.Module = field(metadata={"static": True})
    params: PyTree
    extras: Mapping[str, PyTree] = field(default_factory=dict)
    attributes: Mapping[str, ArrayLike] = field(default_factory=dict)
    edits: Mapping[str, Sequence[Edit]] = field(default_factory=dict)
    index: ArrayLike | None = None

    def __call__(self, inputs: Any, **arguments: Any) -> Any:
        if self.edits:
            return self.with_sites(inputs, read=[], **arguments)[0]
        return self._apply(inputs, **arguments)

    def replace(self, **fields: Any) -> Self:
        """A copy with other fields, as in `network.replace(params=ablated)`."""
        return dataclasses.replace(self, **fields)

    def with_sites(
        self,
        inputs: Any,
        read: Iterable[str] | None = None,
        edit: Mapping[str, Edit] | None = None,
        **arguments: Any,
    ) -> tuple[Any, dict[str, Array]]:
        """The output, and the activations named in `read` (all of them by default).

        `edit` maps a site's name to a function that replaces its activation, in this call alone.
        """
        if "site" not in inspect.signature(self.module.__call__).parameters:
            name = type(self.module).__name__
            raise UsageError(f"{name} names no sites: its __call__ has no `site` argument.")
        edits = dict(self.edits)
        for name, function in (edit or {}).items():
            edits[name] = (*edits.get(name, ()), function)
        return call_with_sites(
            lambda site: self._apply(inputs, site=site, **arguments), read, edits
        )

    def check(self, inputs: Any = None) -> None:
        """Refuse to treat a stack as one network, and inputs that the model would misread."""
        if shape := getattr(self.index, "shape", ()):
            raise UsageError(
                f"This is a stack of networks, of shape {shape}. Write a function of one network, "
                "and apply it with mechinterp.interventions.over_runs or jax.vmap."
            )
        is_known = isinstance(inputs, np.ndarray | jax.Array) and not isinstance(
            inputs, jax.core.Tracer
        )
        if is_known and hasattr(type(self.module), "check_inputs"):
            self.module.check_inputs(np.asarray(inputs))

    def _apply(self, inputs: Any, **arguments: Any) -> Any:
        self.check(inputs)
        model = self.module.clone(**dict[str, Any](self.attributes))
        arguments = mode_arguments(model, training=False) | arguments
        return model.apply({"params": self.params, **self.extras}, inputs, **arguments)
