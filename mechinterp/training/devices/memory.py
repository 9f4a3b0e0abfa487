"""How many runs go in a group."""

import math
from dataclasses import dataclass
from functools import cached_property

from ...errors import Bounds, UsageError, require_integer
from ...machine import format_bytes
from .costs import Cost
from .executor import Backend, Executor, too_large_for_the_pool

_LARGEST_GROUP = 4096


@dataclass(frozen=True)
class MemoryLimit:
    """A user's limits on one group. Without them, they follow from the devices."""

    memory_gb: float | None = None
    runs_per_group: int | None = None

    def __post_init__(self) -> None:
        if self.memory_gb is not None:
            Bounds(0).check("The memory limit in GB", self.memory_gb)
        if self.runs_per_group is not None:
            require_integer("The number of runs in a group", self.runs_per_group, 1)

    @cached_property
    def backend(self) -> Backend:
        return Backend.local()

    @property
    def bytes(self) -> int:
        """For each device."""
        if self.memory_gb is None:
            return self.backend.memory_bytes
        return int(min(self.memory_gb * 1e9, self.backend.pool_bytes or math.inf))

    def runs_per_device(self, cost: Cost) -> int:
        """The most that fit in its memory, by the estimate."""
        fits = (self.bytes - cost.shared_bytes) // cost.run_bytes
        pool = self.backend.pool_bytes
        if fits < 1 and pool and (self.memory_gb is None or self.bytes == pool):
            if (least := cost.shared_bytes + cost.state_bytes) > pool:
                raise too_large_for_the_pool(least, pool)
            return 1  # the estimate fuses nothing, so the compiler's count is to decide
        if fits < 1:
            raise UsageError(
                f"One run needs about {format_bytes(cost.group_bytes(1))} of memory, and the "
                f"limit is {format_bytes(self.bytes)}. Make the model or the data smaller, or "
                "raise the limit with --memory-gb."
            )
        return fits

    def runs_at_once(self, cost: Cost) -> int:
        """The most in one sub-group, on each device or core."""
        fits = self.runs_per_device(cost) // self.backend.workers
        worthwhile = self.backend.sub_group_bytes // cost.step_bytes
        if self.runs_per_group and not self.backend.is_bound_by_cache:
            worthwhile = self.runs_per_group
        return max(1, min(fits, worthwhile, _LARGEST_GROUP))

    def apply(self, executor: Executor, cost: Cost) -> None:
        executor.limit(self.runs_at_once(cost), self.bytes, self.runs_per_device(cost))

    def group_size(self, cost: Cost, run_count: int) -> int:
        """The one size for all the groups of a compiled program: the evenest that fits."""
        devices, workers = self.backend.devices, self.backend.workers
        sub_groups = workers * self.backend.sub_groups_per_worker
        usual = devices * min(sub_groups * self.runs_at_once(cost), _LARGEST_GROUP)
        most = min(devices * self.runs_per_device(cost), self.runs_per_group or usual)
        even = math.ceil(run_count / math.ceil(run_count / most))
        none_idle = devices * workers * math.ceil(even / (devices * workers))
        return min(none_idle, most, run_count)
