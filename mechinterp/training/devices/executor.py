"""Run a group on the local devices or cores, a sub-group at a time if it does not fit whole."""

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from ...errors import UsageError
from ...machine import format_bytes, host_memory, usable_cores
from .. import loop, stacks
from .thread_pool import safe_workers

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # where the processor has such registers
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # more stays in the cache
    "xla_cpu_copy_insertion_use_region_analysis": True,  # Adam's moments are updated in place
}
# When every core has runs of its own, splitting one operation among them only costs time.
_ON_ONE_CORE = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


class Backend(NamedTuple):
    """All that differs between a CPU and an accelerator. docs/performance.md has the timings."""

    platform: str
    device_kind: str
    devices: int
    memory_bytes: int
    """That training may use on each device."""
    workers: int = 1
    """How many sub-groups run at once."""
    sub_group_bytes: int = 8_000_000_000
    """Past a step of this size, more runs at once gain nothing."""
    is_bound_by_cache: bool = False
    """Then a larger sub-group is slower, so a user's group size does not enlarge it."""
    sub_groups_per_worker: int = 1
    """In one group, so that they share the cost of a save."""
    init_options: dict[str, Any] | None = None
    pool_bytes: int | None = None
    """All that JAX has on an accelerator: by default, 75% of a GPU."""

    @property
    def name(self) -> str:
        return f"{self.devices} × {self.device_kind}"

    @classmethod
    def local(cls) -> Self:
        device, count = jax.local_devices()[0], jax.local_device_count()
        limit = (device.memory_stats() or {}).get("bytes_limit")
        memory = int(0.8 * limit) if limit else host_memory() // 2 // count
        found = cls(jax.default_backend(), device.device_kind, count, memory, pool_bytes=limit)
        if found.platform != "cpu":
            return found
        return found._replace(
            workers=usable_cores() if count == 1 else 1,  # a core each beats sharing them all
            sub_group_bytes=4_000_000,
            is_bound_by_cache=True,
            sub_groups_per_worker=4,
            # Fully optimised, the many random draws of `init` take longer to compile than training
            # does. Level 1 gives the same bits in a quarter of the time.
            init_options={"xla_backend_optimization_level": 1},
        )


class SubGroup(NamedTuple):
    """The runs of one call, and how they lie on the devices."""

    devices: int
    runs_per_device: int

    @property
    def size(self) -> int:
        return self.devices * self.runs_per_device

    @property
    def mesh(self) -> Mesh:
        return Mesh(np.array(jax.local_devices()[: self.devices]), ("run",))


class Executor:
    """Compiles and calls functions of a group of runs."""

    def __init__(self) -> None:
        self.backend = Backend.local()
        self.group_size = 1
        """Of the group in hand. Groups of one size share programs, however full they are."""
        self.runs_that_fit: int | None = None
        """Set once memory has proved tighter than planned."""
        self._halvings = 0
        self._memory_bytes, self._most_at_once = math.inf, sys.maxsize
        self.workers = self.backend.workers
        self._safe_workers = functools.cache(lambda each: safe_workers(each, self.backend.workers))
        self._programs: dict[tuple[Hashable, SubGroup], jax.stages.Compiled] = {}
        self._ahead: dict[Hashable, Future[jax.stages.Compiled]] = {}

    def limit(
        self, runs_at_once: int, memory_bytes: float = math.inf, most_workers: int = sys.maxsize
    ) -> None:
        """Limits only tighten, so what one group learns about memory serves the later ones."""
        self._most_at_once = max(1, min(self._most_at_once, runs_at_once))
        self._memory_bytes = min(self._memory_bytes, memory_bytes)
        self.workers = min(self.workers, most_workers)

    def shrink(self, runs_that_fit: int) -> None:
        self.limit(runs_that_fit)
        self.runs_that_fit = self._most_at_once

    @property
    def sub_group(self) -> SubGroup:
        """The evenest within the limit, on as few devices as do the work as quickly."""
        per_device = math.ceil(self.group_size / self.backend.devices)
        calls = self.workers * math.ceil(per_device / (self.workers * self._most_at_once))
        runs_per_device = math.ceil(per_device / (calls * 2**self._halvings))
        return SubGroup(math.ceil(self.group_size / per_device), runs_per_device)

    @contextlib.contextmanager
    def halved(self, times: int) -> Iterator[None]:
        """With smaller sub-groups, for a group that few runs are left of."""
        self._halvings = times
        try:
            yield
        finally:
            self._halvings = 0

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.sub_group.mesh, PartitionSpec())

    @property
    def compiled_bytes(self) -> int | None:
        """What a device needs for the largest program now in use, by the compiler's count."""
        current = [program for (_, of), program in self._programs.items() if of == self.sub_group]
        return max(map(self._bytes, current), default=None)

    def compile_ahead(
        self,
        name: Hashable,
        function: Callable[..., PyTree],
        by_run: tuple[PyTree, PyTree],
        shared: tuple[PyTree, ...],
        options: dict[str, Any] | None = None,
    ) -> None:
        """Have XLA begin on what `compile` will ask for. Of `by_run`, the shapes are enough."""
        key, part = self._key(name, by_run), self.sub_group
        if (key, part) not in self._programs:
            lowered, thread = self._lower(function, by_run, shared, options), ThreadPoolExecutor(1)
            self._ahead[key, part, _types(by_run)] = thread.submit(lowered.compile)
            thread.shutdown(wait=False)

    def compile(
        self,
        name: Hashable,
        function: Callable[..., PyTree],
        by_run: tuple[PyTree, PyTree],
        shared: tuple[PyTree, ...],
        options: dict[str, Any] | None = None,
    ) -> Callable[[], PyTree]:
        """Compile `function(*by_run, *shared)` once under `name`, and return the call.

        Every leaf of `by_run` and of the result leads with the run axis. The first of `by_run` is
        donated. While its sub-groups take turns, a group waits on the host.
        """
        count, key = len(jax.tree.leaves(by_run)[0]), self._key(name, by_run)
        while (key, part := self.sub_group) not in self._programs:
            if ahead := self._ahead.pop((key, part, _types(by_run)), None):
                program = ahead.result()
            else:
                program = self._lower(function, by_run, shared, options).compile()
            needed, pool = self._bytes(program), self.backend.pool_bytes
            if part.runs_per_device > 1 and needed > self._memory_bytes:
                self.shrink(int(part.runs_per_device * self._memory_bytes / needed))
            elif pool and needed > pool:
                raise too_large_for_the_pool(needed, pool)
            else:
                self._programs[key, part] = program
        program, is_64_bit = self._programs[key, part], jax.enable_x64.value
        rows = stacks.padded_rows(count, count + part.size)

        def one_sub_group(first: int) -> PyTree:
            with jax.enable_x64(is_64_bit):  # a new thread begins without it
                result = program(*stacks.take(by_run, rows[first : first + part.size]), *shared)
                return stacks.take(result, np.arange(min(part.size, count - first)))

        def call() -> PyTree:
            if count == part.size:
                return program(*by_run, *shared)
            with ThreadPoolExecutor(min(self.workers, self._safe_workers(program))) as pool:
                return stacks.concatenate(list(pool.map(one_sub_group, range(0, count, part.size))))

        return call

    def splitting_until_it_fits(self, work: Callable[[], Any]) -> Any:
        """Do `work` again with half as many runs at a time, whenever it runs out of memory."""
        while True:
            try:
                return work()
            except Exception as error:  # from a program's second call on, it is a ValueError
                before = self.sub_group.runs_per_device
                if (before == 1 and self.workers == 1) or not is_out_of_memory(error):
                    raise
            if before > 1:
                self.shrink(math.ceil(before / 2))
            else:
                self.limit(1, most_workers=self.workers // 2)
            after = self.sub_group.runs_per_device * self.workers
            print(f"Out of memory. Going on with {after:,} runs at a time.", file=sys.stderr)

    @property
    def _has_idle_cores(self) -> bool:
        return min(self.group_size, self.workers) < self.backend.workers

    def _key(self, name: Hashable, by_run: PyTree) -> Hashable:
        return name, jax.tree.structure(by_run), self._has_idle_cores

    def _lower(
        self,
        function: Callable[..., PyTree],
        by_run: tuple[PyTree, PyTree],
        shared: tuple[PyTree, ...],
        options: dict[str, Any] | None,
    ) -> Any:
        part = self.sub_group
        shapes = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((part.size, *leaf.shape[1:]), leaf.dtype), by_run
        )
        if options is None and self.backend.platform == "cpu":
            options = _CPU_OPTIONS if self._has_idle_cores else _CPU_OPTIONS | _ON_ONE_CORE
        return loop.jit(function, part.mesh, len(shared), options).lower(*shapes, *shared)

    def _bytes(self, program: jax.stages.Compiled) -> int:
        memory: Any = program.memory_analysis()
        if memory is None:
            return 0
        fresh_outputs = memory.output_size_in_bytes - memory.alias_size_in_bytes
        working = min(self.workers, self.group_size) * (memory.temp_size_in_bytes + fresh_outputs)
        return int(memory.argument_size_in_bytes + working)


def _types(by_run: PyTree) -> Hashable:
    return tuple((leaf.shape[1:], leaf.dtype) for leaf in jax.tree.leaves(by_run))


def too_large_for_the_pool(needed: int, pool: int) -> UsageError:
    return UsageError(
        f"One run needs {format_bytes(needed)} of memory, and JAX has {format_bytes(pool)} on the "
        "device. Make the model or the data smaller. On a GPU, XLA_PYTHON_CLIENT_MEM_FRACTION=.95 "
        "gives it more of the card."
    )


def is_out_of_memory(error: Exception) -> bool:
    signs = ("resource_exhausted", "out of memory")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)
