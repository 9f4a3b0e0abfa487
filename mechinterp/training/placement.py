"""Spread a batch over the local devices or cores, a slice at a time if it does not fit whole."""

import math
import sys
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from ..machine import usable_cores
from . import stacks

_Result = TypeVar("_Result")


def lanes() -> int:
    """How many slices run at once. A CPU does more with a core a slice than with shared cores."""
    is_one_cpu = jax.default_backend() == "cpu" and jax.local_device_count() == 1
    return usable_cores() if is_one_cpu else 1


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
        self.width = 1
        """Of the batch in hand. Batches of one width share programs, however full they are."""
        self.runs_that_fit: int | None = None
        """Set once memory has proved tighter than planned."""
        self._memory_bytes, self._most_at_once, self._lanes = math.inf, sys.maxsize, lanes()
        self._programs: dict[tuple[Hashable, Layout], jax.stages.Compiled] = {}

    def limit(
        self, runs_at_once: int, memory_bytes: float = math.inf, most_lanes: int = 2**30
    ) -> None:
        """Limits only tighten, so what one batch learns about memory serves the later ones."""
        self._most_at_once = max(1, min(self._most_at_once, runs_at_once))
        self._memory_bytes = min(self._memory_bytes, memory_bytes)
        self._lanes = min(self._lanes, most_lanes)

    def shrink(self, runs_that_fit: int) -> None:
        self.limit(runs_that_fit)
        self.runs_that_fit = self._most_at_once

    @property
    def layout(self) -> Layout:
        """The evenest slices within the limit, on as few devices as do the work as quickly."""
        share = math.ceil(self.width / jax.local_device_count())
        slices = self._lanes * math.ceil(share / (self._lanes * self._most_at_once))
        return Layout(math.ceil(self.width / share), math.ceil(share / slices))

    @property
    def compiled_bytes(self) -> int | None:
        """What a device needs for the largest program of this layout, by the compiler's count."""
        current = [program for (_, at), program in self._programs.items() if at == self.layout]
        return max(map(self._bytes, current), default=None)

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
        count, key = len(jax.tree.leaves(batched)[0]), (name, jax.tree.structure(batched))
        while (key, layout := self.layout) not in self._programs:
            program = _compile(function, layout, batched, shared, options)
            if layout.runs_per_device > 1 and (needed := self._bytes(program)) > self._memory_bytes:
                self.shrink(int(layout.runs_per_device * self._memory_bytes / needed))
            else:
                self._programs[key, layout] = program
        program, is_64_bit = self._programs[key, layout], jax.enable_x64.value
        rows = stacks.padded_rows(count, count + layout.width)

        def one_slice(first: int) -> PyTree:
            with jax.enable_x64(is_64_bit):  # a new thread begins without it
                result = program(*stacks.take(batched, rows[first:][: layout.width]), *shared)
                return stacks.take(result, np.arange(min(layout.width, count - first)))

        def call() -> PyTree:
            if count == layout.width:
                return program(*batched, *shared)
            with ThreadPoolExecutor(self._lanes) as pool:
                return stacks.concatenate(list(pool.map(one_slice, range(0, count, layout.width))))

        return call

    def splitting_until_it_fits(self, work: Callable[[], _Result]) -> _Result:
        """Do `work` again with half as many runs at a time, whenever it runs out of memory."""
        while True:
            try:
                return work()
            except (jax.errors.JaxRuntimeError, MemoryError) as error:
                before = self.layout.runs_per_device
                if (before == 1 and self._lanes == 1) or not is_out_of_memory(error):
                    raise
            if before > 1:
                self.shrink(math.ceil(before / 2))
            else:
                self.limit(1, most_lanes=self._lanes // 2)
            after = self.layout.runs_per_device * self._lanes
            print(f"Out of memory. Going on with {after:,} runs at a time.", file=sys.stderr)

    def _bytes(self, program: jax.stages.Compiled) -> int:
        memory: Any = program.memory_analysis()
        if memory is None:
            return 0
        fresh_outputs = memory.output_size_in_bytes - memory.alias_size_in_bytes
        working = min(self._lanes, self.width) * (memory.temp_size_in_bytes + fresh_outputs)
        return int(memory.argument_size_in_bytes + working)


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


def is_out_of_memory(error: Exception) -> bool:
    signs = ("resource_exhausted", "out of memory")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)
