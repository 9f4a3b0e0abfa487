"""Spread a batch over the local devices, a slice at a time if it does not fit them whole."""

import math
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from . import stacks

_Result = TypeVar("_Result")


class Layout(NamedTuple):
    """How one slice of a batch lies on the devices."""

    devices: int
    runs_per_device: int

    @property
    def width(self) -> int:
        return self.devices * self.runs_per_device

    def sharding(self, *axes: str) -> NamedSharding:
        mesh = Mesh(np.array(jax.local_devices()[: self.devices]), ("run",))
        return NamedSharding(mesh, PartitionSpec(*axes))


class Placement:
    """Compiles and calls functions of a batch. Runs never talk, so each device works alone."""

    def __init__(self) -> None:
        self._memory_bytes, self._most_per_device = math.inf, sys.maxsize
        self._programs: dict[tuple[Hashable, Layout], jax.stages.Compiled] = {}

    def limit(self, runs_per_device: int, memory_bytes: float = math.inf) -> None:
        """Limits only tighten, so what one batch learns about memory serves the later ones."""
        self._most_per_device = max(1, min(self._most_per_device, runs_per_device))
        self._memory_bytes = min(self._memory_bytes, memory_bytes)

    def layout(self, width: int) -> Layout:
        """The evenest slices within the limit, on as few devices as do the work as quickly."""
        share = math.ceil(width / jax.local_device_count())
        per_device = math.ceil(share / math.ceil(share / self._most_per_device))
        return Layout(math.ceil(width / share), per_device)

    def padded(self, width: int) -> int:
        """The next width that the devices share evenly."""
        devices = self.layout(width).devices
        return devices * math.ceil(width / devices)

    def compiled_bytes(self, width: int) -> int | None:
        """What one device needs for the largest program at this width, by the compiler's count."""
        current = [p for (_, layout), p in self._programs.items() if layout == self.layout(width)]
        return max(map(_bytes, current), default=None)

    def compile(
        self,
        name: Hashable,
        function: Callable[..., PyTree],
        batched: tuple[PyTree, PyTree],
        shared: tuple[PyTree, ...],
        options: dict[str, Any] | None = None,
    ) -> Callable[[], PyTree]:
        """Compile `function(*batched, *shared)` once under `name`, and return the call.

        Every leaf of `batched` and of the result leads with the run axis. The first of `batched`
        is donated. In slices, the batch waits on the host.
        """
        width = len(jax.tree.leaves(batched)[0])
        while (name, layout := self.layout(width)) not in self._programs:
            program = _compile(function, layout, batched, shared, options)
            if layout.runs_per_device > 1 and _bytes(program) > self._memory_bytes:
                self.limit(int(layout.runs_per_device * self._memory_bytes / _bytes(program)))
            else:
                self._programs[name, layout] = program
        program, rows = self._programs[name, layout], stacks.padded_rows(width, 2 * width)

        def call() -> PyTree:
            if layout.width == width:
                return program(*batched, *shared)
            results = []
            for first in range(0, width, layout.width):
                result = program(*stacks.take(batched, rows[first:][: layout.width]), *shared)
                results.append(stacks.take(result, np.arange(min(layout.width, width - first))))
            return stacks.concatenate(results)

        return call

    def splitting_until_it_fits(self, width: int, work: Callable[[], _Result]) -> _Result:
        """Do `work` again with half as many runs at a time, whenever it runs out of memory."""
        while True:
            try:
                return work()
            except (jax.errors.JaxRuntimeError, MemoryError) as error:
                per_device = self.layout(width).runs_per_device
                if per_device == 1 or not _is_out_of_memory(error):
                    raise
            self.limit(math.ceil(per_device / 2))
            print(
                f"Out of memory with {per_device:,} runs on a device. Going on with "
                f"{self.layout(width).runs_per_device:,} at a time.",
                file=sys.stderr,
            )


def _compile(
    function: Callable[..., PyTree],
    layout: Layout,
    batched: tuple[PyTree, PyTree],
    shared: tuple[PyTree, ...],
    options: dict[str, Any] | None,
) -> jax.stages.Compiled:
    split, whole = layout.sharding("run"), layout.sharding()
    shardings = (split, split, *[whole] * len(shared))
    if layout.devices > 1:
        specs = tuple(each.spec for each in shardings)
        function = jax.shard_map(
            function, mesh=split.mesh, in_specs=specs, out_specs=split.spec, check_vma=False
        )
    shapes = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((layout.width, *leaf.shape[1:]), leaf.dtype), batched
    )
    jitted = jax.jit(
        function,
        in_shardings=shardings,
        out_shardings=split,
        donate_argnums=0,
        compiler_options=options,
    )
    return jitted.lower(*shapes, *shared).compile()


def _bytes(program: jax.stages.Compiled) -> int:
    memory: Any = program.memory_analysis()
    if memory is None:
        return 0
    fresh_outputs = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return int(memory.argument_size_in_bytes + memory.temp_size_in_bytes + fresh_outputs)


def _is_out_of_memory(error: Exception) -> bool:
    signs = ("resource_exhausted", "out of memory")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)
