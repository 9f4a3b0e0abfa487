"""A task's stream on the device, with the next block read while this one trains."""

from concurrent.futures import Future, ThreadPoolExecutor

import jax
from jaxtyping import PyTree

from ..numerics import fixed_numerics
from ..task import Stream


class Blocks:
    """One copy on a device serves all of its runs."""

    def __init__(self, stream: Stream, total_steps: int, sharding: jax.sharding.Sharding) -> None:
        self._sharding = sharding
        self._stream, self._count = stream, -(-total_steps // stream.steps)
        self._reader = ThreadPoolExecutor(1)
        self._pending: dict[int, Future[PyTree]] = {}

    def at(self, step: int) -> PyTree:
        block = min(step // self._stream.steps, self._count - 1)
        self._pending = {
            each: self._pending.get(each) or self._reader.submit(self._load, each)
            for each in range(block, min(block + 2, self._count))
        }
        return self._pending[block].result()

    def end_after(self, step: int) -> int:
        """The first step of the next block."""
        return (step // self._stream.steps + 1) * self._stream.steps

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)

    def _load(self, block: int) -> PyTree:
        with fixed_numerics():  # a new thread begins with the environment's settings
            return jax.device_put(dict(self._stream.load(block)), self._sharding)
