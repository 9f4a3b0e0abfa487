"""A measure: a function of one run at one step, stored under a name and a version."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import PurePath
from types import CodeType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from ml_collections import ConfigDict

from ..errors import UsageError, require_integer

if TYPE_CHECKING:
    from .run import Run

Steps = Literal["final", "all"] | Sequence[int]


@dataclass(frozen=True)
class Measure:
    """A function from a `Run` to a number, an array, a DataFrame, or a dict of those by name.

    Args:
        function: called once for each run and step. It need not be traceable.
        name: the function's own by default.
        version: stored values of another version are computed again. By default it follows the
            function's code, and the constants and neighbouring functions that the code uses.
        steps: "final", "all" snapshots, or some of them.
    """

    function: Callable[[Run], object]
    name: str = ""
    version: int | str | None = None
    steps: Steps = "final"

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise UsageError(f"A measure must be a function of a run; got {self.function!r}.")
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
        return hashlib.sha256("\n".join(_fingerprint(self.function, set())).encode()).hexdigest()[
            :16
        ]

    def steps_among(self, snapshots: Sequence[int], final: int) -> list[int]:
        if not isinstance(self.steps, str):
            return [step for step in snapshots if step in np.atleast_1d(self.steps)]
        return [step for step in snapshots if self.steps == "all" or step == final]


def as_measure(measure: Measure | Callable[[Run], object], **changes: Any) -> Measure:
    changes = {key: value for key, value in changes.items() if value is not None}
    if isinstance(measure, Measure):
        return dataclasses.replace(measure, **changes)
    return Measure(measure, **changes)


def _fingerprint(value: Any, seen: set[int]) -> Iterator[str]:
    """Text that changes when the behaviour of `value` may have."""
    if isinstance(value, functools.partial):
        parts = (value.func, value.args, tuple(sorted(value.keywords.items())))
        yield from _fingerprint(parts, seen)
    elif isinstance(value, CodeType):
        yield value.co_code.hex()
        yield from _fingerprint((value.co_names, value.co_consts), seen)
    elif callable(value) and inspect.isfunction(function := inspect.unwrap(value)):
        if id(function) not in seen:
            seen.add(id(function))
            defaults = (function.__defaults__, tuple((function.__kwdefaults__ or {}).items()))
            yield from _fingerprint((function.__code__, defaults, tuple(_used(function))), seen)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _fingerprint(item, seen)
    elif isinstance(value, Mapping | ConfigDict):
        yield from _fingerprint(tuple(value.items()), seen)
    elif isinstance(value, set | frozenset):
        yield from sorted(map(repr, value))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from _fingerprint(
            [getattr(value, f.name, None) for f in dataclasses.fields(value) if f.compare], seen
        )
    elif isinstance(value, int | float | str | bytes | range | PurePath | Enum | None):
        yield repr(value)
    elif hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
        yield hashlib.sha256(content).hexdigest()
    elif callable(value):
        yield getattr(value, "__name__", "")


def _used(function: Any) -> Iterator[Any]:
    """The values that a function takes from its closure, and from its module's globals."""
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    names = [name for code in codes for name in code.co_names]
    values += [function.__globals__.get(name) for name in names]
    for value in values:
        elsewhere = callable(value) and getattr(value, "__module__", None) != function.__module__
        if elsewhere and hasattr(value, "__name__"):
            yield f"{getattr(value, '__module__', '')}.{value.__name__}"
        elif not (isinstance(value, list) and "append" in names):  # which would be a log
            yield value
