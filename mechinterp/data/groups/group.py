"""A finite group, given by its table."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from ...errors import unknown_name
from ..dataset import Dataset
from ..operations import all_pairs
from .families import name_of
from .irreps import Irrep, irreps_of
from .subgroups import subgroups_of
from .tables import ByElement, Table, conjugates_of, identity_of, inverses_of, require_group


class Group:
    """A finite group, as `mechinterp.group` returns it.

    Its elements are the numbers below its `order`.

    Args:
        table: n × n whole numbers, where `table[a, b]` is the product ab. It must be a group's.
        name: what to call it. By default that of a named group of its structure.
    """

    def __init__(self, table: Table, name: str | None = None) -> None:
        require_group(table)
        self._table = np.array(table, np.int32)
        self._table.setflags(write=False)
        if name:
            self.name = name

    def __repr__(self) -> str:
        return f"<Group {self.name}>"

    @cached_property
    def name(self) -> str:
        """The name that was given, or that of a named group of its structure, or "order N"."""
        return name_of(self.table) or f"order {self.order}"

    @property
    def table(self) -> Table:
        """The multiplication table: `table[a, b]` is the product ab."""
        return self._table

    @property
    def order(self) -> int:
        """The number of elements."""
        return len(self.table)

    @property
    def identity(self) -> int:
        """The neutral element."""
        return identity_of(self.table)

    @cached_property
    def inverse(self) -> ByElement:
        """Each element's inverse: `inverse[g]` is g⁻¹."""
        return inverses_of(self.table)

    @cached_property
    def conjugacy_classes(self) -> list[Int[np.ndarray, "member"]]:
        """The conjugacy classes, each as an array of its elements, in the order of their first."""
        firsts = conjugates_of(self.table).min(axis=0)
        return [np.flatnonzero(firsts == first) for first in np.unique(firsts)]

    @cached_property
    def irreps(self) -> list[Irrep]:
        """Its real irreps, trivial first, each with a `name`, `dimension` and `character`."""
        return irreps_of(self.table)

    @cached_property
    def subgroups(self) -> list[Int[np.ndarray, "member"]]:
        """All subgroups, each as its elements, from the smallest to the group itself."""
        return subgroups_of(self.table)

    def projector(self, irreps: str | Iterable[str]) -> Float[np.ndarray, "element element"]:
        """The matrix that projects a function of the elements on some irreps.

        P[g, h] = Σ (d/|G|) χ(gh⁻¹), over the complex irreps that they are made of.

        Args:
            irreps: the name of one of the group's irreps, or several.
        """
        kernel = chosen(self, irreps) @ kernels(self)
        return np.asarray(kernel[self.table[:, self.inverse]])

    def dataset(self, *, separate_embeddings: bool = False, equals_token: bool = False) -> Dataset:
        """Every pair (a, b), at row a × order + b, labelled with the product ab.

        Args:
            separate_embeddings: give b its own tokens, b + order.
            equals_token: append one more token, the last of the vocabulary.
        """
        return all_pairs(self.table, separate_embeddings, equals_token)


def kernels(group: Group) -> Float[np.ndarray, "irrep element"]:
    """Each irrep's projector is P[g, h] = kernel[gh⁻¹]."""
    scaled = [each.character * each.rank / each.dimension for each in group.irreps]
    return np.asarray(np.array(scaled) / group.order)


def chosen(group: Group, irreps: str | Iterable[str]) -> Bool[np.ndarray, "irrep"]:
    names = [each.name for each in group.irreps]
    wanted = [irreps] if isinstance(irreps, str) else list(irreps)
    for name in wanted:
        if name not in names:
            raise unknown_name("irrep", str(name), names)
    return np.array([name in wanted for name in names])
