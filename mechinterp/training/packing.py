"""How many runs go in a batch."""

import math
from dataclasses import dataclass

import jax

from ..errors import Bounds, UsageError, require_integer
from ..machine import format_bytes, host_memory
from .costs import Cost
from .placement import Placement, lanes

# Past these, more runs at once gain nothing, or outgrow a CPU's caches: see docs/performance.md.
_CPU_SLICE_BYTES = 4_000_000
_ACCELERATOR_SLICE_BYTES = 8_000_000_000
_SLICES_A_CORE = 4  # in one batch, so that they share the cost of a save
_MAX_WIDTH = 4096


@dataclass(frozen=True)
class Budget:
    """A user's limits on one batch. Without them, they follow from the devices."""

    memory_gb: float | None = None
    runs_per_batch: int | None = None

    def __post_init__(self) -> None:
        if self.memory_gb is not None:
            Bounds(0).check("The memory budget in GB", self.memory_gb)
        if self.runs_per_batch is not None:
            require_integer("The number of runs per batch", self.runs_per_batch, 1)

    @property
    def bytes(self) -> int:
        """For each device."""
        if self.memory_gb is not None:
            return int(self.memory_gb * 1e9)
        limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
        return int(0.8 * limit) if limit else host_memory() // 2 // jax.local_device_count()

    def runs_per_device(self, cost: Cost) -> int:
        """The most that fit in its memory, by the estimate."""
        fits = (self.bytes - cost.shared_bytes) // cost.run_bytes
        if fits < 1:
            raise UsageError(
                f"One run needs about {format_bytes(cost.batch_bytes(1))} of memory, and the "
                f"budget is {format_bytes(self.bytes)}. Make the model or the data smaller, or "
                "raise the budget with --memory-gb."
            )
        return fits

    def runs_at_once(self, cost: Cost) -> int:
        """The most in one slice, on each device or core."""
        fits = max(1, self.runs_per_device(cost) // lanes())
        if jax.default_backend() == "cpu":
            return min(fits, _MAX_WIDTH, max(1, _CPU_SLICE_BYTES // cost.step_bytes))
        worthwhile = self.runs_per_batch or _ACCELERATOR_SLICE_BYTES // cost.step_bytes
        return min(fits, _MAX_WIDTH, max(1, worthwhile))

    def apply(self, placement: Placement, cost: Cost) -> None:
        placement.limit(self.runs_at_once(cost), self.bytes, self.runs_per_device(cost))

    def width(self, cost: Cost, run_count: int) -> int:
        """The one width for all the batches of a program: the evenest that fits."""
        devices = jax.local_device_count()
        slices = lanes() * _SLICES_A_CORE if jax.default_backend() == "cpu" else 1
        wanted = self.runs_per_batch or devices * min(slices * self.runs_at_once(cost), _MAX_WIDTH)
        most = min(devices * self.runs_per_device(cost), wanted)
        even, workers = math.ceil(run_count / math.ceil(run_count / most)), devices * lanes()
        return min(workers * math.ceil(even / workers), most, run_count)  # none stands idle
