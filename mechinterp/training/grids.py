"""A sweep is a union of grids. A grid maps a key to values, or a tuple of tied keys to rows."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import UsageError, listing, require_integer
from .seeds import MAX_RUNS

GridSpec = Mapping[Any, Iterable[Any]]
Coerce = Callable[[str, Any], Any]


def sample(
    low: float, high: float, *, count: int, seed: int, log: bool = False, integer: bool = False
) -> list[float]:
    """A list of seeded random values for an axis of a sweep.

    Args:
        low, high: the values are uniform from `low` up to, but not including, `high`.
        count: how many to draw. A larger count keeps the earlier values, so it extends a sweep.
        seed: chooses the values. It has nothing to do with the runs' seeds.
        log: make them uniform in the logarithm. `low` must then be above 0.
        integer: round them down to whole numbers.
    """
    require_integer("The count of a sample", count, 1, MAX_RUNS)
    if not low < high or (log and low <= 0):
        needed = "0 < low < high" if log else "low < high"
        raise UsageError(f"A sample needs {needed}; got {low} and {high}.")
    generator = random.Random(seed)
    draws = [generator.random() for _ in range(count)]
    values = [low * (high / low) ** u if log else low + (high - low) * u for u in draws]
    # Twelve digits, so that a platform's last-bit rounding cannot rename a run.
    return [math.floor(value) if integer else float(f"{value:.12g}") for value in values]


@dataclass(frozen=True)
class Axis:
    keys: tuple[str, ...]
    rows: list[tuple[Any, ...]]

    def without(self, key: str) -> "Axis":
        kept = [i for i, other in enumerate(self.keys) if other != key]
        rows = dict.fromkeys(tuple(row[i] for i in kept) for row in self.rows)
        return Axis(tuple(self.keys[i] for i in kept), list(rows))

    def selecting(self, key: str, values: Iterable[Any]) -> "Axis":
        """The rows in which `key` has one of `values`, each of which must occur."""
        column, wanted = self.keys.index(key), set(values)
        present = dict.fromkeys(row[column] for row in self.rows)
        if missing := wanted - present.keys():
            others = ", ".join(other for other in self.keys if other != key)
            shown = listing(list(present), most=12)
            raise UsageError(
                f"{key} is tied to {others}, and no row has {key} = {min(missing, key=str)}. "
                f"Choose from {shown}; or set {others} as well."
            )
        return Axis(self.keys, [row for row in self.rows if row[column] in wanted])


@dataclass(frozen=True)
class Grid:
    axes: list[Axis]

    @classmethod
    def parse(cls, spec: GridSpec, coerce: Coerce) -> "Grid":
        if not isinstance(spec, Mapping):
            raise UsageError(f"A grid is a dict from keys to lists of values; got {spec!r}.")
        grid = cls([_axis(keys, values, coerce) for keys, values in spec.items()])
        for key in grid.keys:
            if grid.keys.count(key) > 1:
                raise UsageError(f"{key} is on two axes of one grid.")
        return grid

    @property
    def keys(self) -> list[str]:
        return [key for axis in self.axes for key in axis.keys]

    @property
    def size(self) -> int:
        return math.prod(len(axis.rows) for axis in self.axes)

    def points(self) -> Iterator[dict[str, Any]]:
        keys = self.keys
        for rows in itertools.product(*(axis.rows for axis in self.axes)):
            yield dict(zip(keys, itertools.chain(*rows), strict=True))

    def overridden(self, pinned: Mapping[str, Any], added: "Grid") -> "Grid":
        """This grid without the pinned keys, and with the added axes in place of its own.

        Choosing values of a tie's leading key selects rows. Choosing any other tied key unties it.
        """
        chosen = {key: [value] for key, value in pinned.items()}
        for axis in added.axes:
            chosen |= {key: [row[i] for row in axis.rows] for i, key in enumerate(axis.keys)}
        axes, extra = [], list(added.axes)
        for axis in self.axes:
            leader, *followers = axis.keys
            for key in chosen.keys() & followers:
                axis = axis.without(key)
            if leader in chosen and len(axis.keys) > 1:
                axis = axis.selecting(leader, chosen[leader])
                for i, other in enumerate(extra):
                    if leader in other.keys:  # the selected rows carry it now
                        if len(other.keys) > 1:
                            raise UsageError(f"{leader} cannot be tied in two ways at once.")
                        del extra[i]
                axes.append(axis.without(leader) if leader in pinned else axis)
            elif leader not in chosen:
                axes.append(axis)
        return Grid(axes + extra)


def _axis(keys: str | tuple[str, ...], values: Iterable[Any], coerce: Coerce) -> Axis:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise UsageError(f"The axis {keys} must be a list of values; got {values!r}.")
    listed = list(itertools.islice(values, MAX_RUNS + 1))
    if not 0 < len(listed) <= MAX_RUNS:
        raise UsageError(f"The axis {keys} must be a list of 1 to {MAX_RUNS:,} values.")
    if isinstance(keys, str):
        keys, listed = (keys,), [(value,) for value in listed]
    for row in listed:
        if not isinstance(row, tuple | list) or len(row) != len(keys):
            raise UsageError(f"Each row of the axis {keys} needs {len(keys)} values; got {row!r}.")
    return Axis(keys, [tuple(map(coerce, keys, row)) for row in listed])
