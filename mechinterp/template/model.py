"""The model: any Flax Linen module of one input."""

from collections.abc import Callable

import flax.linen as nn
from jaxtyping import Array, Float

import mechinterp as mi


class Classifier(nn.Module):
    width: int
    classes: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "example bit"], site: Callable[[str, Array], Array] = mi.no_sites
    ) -> Float[Array, "example class"]:
        # What passes through `site` can be cached, ablated and patched by that name.
        hidden = site("hidden", nn.relu(nn.Dense(self.width, name="hidden")(inputs)))
        return nn.Dense(self.classes, name="readout")(hidden)
