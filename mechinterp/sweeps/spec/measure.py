"""A measure: a function of one run at one step, stored under a name and a version."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...errors import UsageError, require_integer
from ..origins.digests import content_digest, digest
from ..origins.source import Source, source_of

_Run = Any  # a `Run`, which is defined above this layer
Steps = Literal["final", "all"] | Sequence[int]


@dataclass(frozen=True)
class Measure:
    """A function from a `Run` to a number, an array, a DataFrame, or a dict of those by name.

    Args:
        function: called once for each run and step. Without `vmap`, it need not be traceable.
        name: what it is stored under. By default the function's own.
        version: if given, stored values are computed again when it changes, and not when the code
            does. Otherwise they follow the function's source text, the data that it names, and your
            own modules that it uses.
        steps: where it is taken: "final", "all" snapshots, or a list of them.
        vmap: trace the function once, and run it as one compiled program over runs and steps. It
            must then be written in `jax.numpy`, and return an array or a dict of them.
        then: called as `then(run, arrays)` for each run and step, with what `function` returned as
            NumPy arrays. Its result is stored in their place. It is never traced, so it can give
            text, tables and arrays of any length. Its code counts as the function's does.
    """

    function: Callable[[_Run], object]
    name: str = ""
    version: int | str | None = None
    steps: Steps = "final"
    vmap: bool = False
    then: Callable[[_Run, Any], object] | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise UsageError(f"A measure must be a function of a run; got {self.function!r}.")
        if self.then is not None and not callable(self.then):
            raise UsageError(f"then must be a function of a run and its arrays; got {self.then!r}.")
        object.__setattr__(self, "name", self.name or getattr(self.function, "__name__", ""))
        if not self.name.isidentifier():
            raise UsageError(
                f"A measure needs a name like my_metric; got {self.name!r}. Pass name=."
            )
        if isinstance(self.steps, str):
            if self.steps not in ("final", "all"):
                raise UsageError(f"steps must be 'final', 'all' or a list; got {self.steps!r}.")
        else:
            for step in np.atleast_1d(self.steps).tolist():
                require_integer("Each step to measure", step, 0)

    @functools.cached_property
    def stored_version(self) -> str:
        if self.version is not None:
            return str(self.version)
        contents = sorted(set(map(content_digest, self.source.data_files)))
        return digest([self.source.text_and_data, contents])

    @functools.cached_property
    def source(self) -> Source:
        return source_of(self.function if self.then is None else (self.function, self.then))

    def steps_among(self, snapshots: Sequence[int], final: int) -> list[int]:
        if not isinstance(self.steps, str):
            return [step for step in snapshots if step in np.atleast_1d(self.steps)]
        return [step for step in snapshots if self.steps == "all" or step == final]


def as_measure(measure: Measure | Callable[[_Run], object], **changes: Any) -> Measure:
    changes = {key: value for key, value in changes.items() if value is not None}
    if isinstance(measure, Measure):
        return dataclasses.replace(measure, **changes)
    return Measure(measure, **changes)
