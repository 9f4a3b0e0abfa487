"""A batch's saves, written in the background while it trains on."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import jax
import numpy as np

from ..training import stacks
from ..training.placement import Placement
from ..training.task import State
from ..training.timetable import Timetable
from ..training.trainer import HEALTHY, Chunk
from . import checkpoints, curves, interrupts
from .batch import Batch, BatchProgress
from .checksums import checksum, write_arrays
from .files import digest
from .origins.arrays import exact_digest


class Saver:
    """Writes the checkpoint, then the curves, then progress.json, which commits both."""

    def __init__(
        self,
        batch: Batch,
        progress: BatchProgress,
        times: Timetable,
        placement: Placement,
        kept: int,
        step_flops: int,
    ) -> None:
        self._batch, self._progress, self._times, self._placement = (
            batch,
            progress,
            times,
            placement,
        )
        self._kept = kept or 2  # none are kept once it is measured, but until then it must resume
        self._step_flops, self._step_seconds = step_flops, progress.step_seconds
        self._curves = [curves.read_curves(batch, progress)]
        self._began = time.perf_counter() - progress.seconds
        self._writer = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with interrupts.shielded():  # the writer must end before the batch's lock is let go
            self._writer.shutdown()
        self._wait()

    def add(self, chunk: Chunk, first_steps: list[float] | None, *, stopping: bool) -> None:
        count = len(self._batch.run_ids)
        self._step_seconds += chunk.seconds
        metrics = {name: values[:, :count] for name, values in chunk.metrics.items()}
        self._curves.append({"step": chunk.evaluated_steps, **metrics})
        resumable = stopping or self._times.is_checkpoint(chunk.step)
        if resumable or self._times.is_snapshot(chunk.step):
            self._wait()  # one at a time, so that copies do not pile up behind a slow disk
            state = chunk.carry.state if resumable else chunk.carry.state._replace(optimizer=None)
            self._curves = [curves.concatenate(self._curves)]
            self._record(chunk, resumable)
            self._progress.first_steps = first_steps or self._progress.first_steps
            self._pending = self._writer.submit(
                self._write, chunk.step, stacks.take(state, np.arange(count)), self._curves[0]
            )

    def _wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.result()

    def _record(self, chunk: Chunk, resumable: bool) -> None:
        progress, placement, ids = self._progress, self._placement, self._batch.run_ids
        progress.step = chunk.step
        progress.checkpoints += [chunk.step] * resumable
        progress.snapshots += [chunk.step] * self._times.is_snapshot(chunk.step)
        steps = zip(ids, np.asarray(chunk.carry.diverged_at).tolist(), strict=False)
        progress.diverged = {name: step for name, step in steps if step != HEALTHY}
        progress.seconds = time.perf_counter() - self._began
        progress.step_seconds = self._step_seconds
        progress.flops = self._step_flops * chunk.step * len(ids)
        progress.memory_bytes = placement.compiled_bytes
        progress.devices = [d.device_kind for d in jax.local_devices()[: placement.layout.devices]]
        progress.runs_that_fit = placement.runs_that_fit

    def _write(self, step: int, state: State, logged: curves.Curves) -> None:
        batch, progress = self._batch, self._progress
        checkpoints.save(batch, step, state)
        write_arrays(batch.curves_file, logged)
        progress.sizes[str(step)] = batch.checkpoint_bytes(step)
        progress.checksums[str(step)] = checksum(batch.checkpoint(step))
        if step in progress.snapshots:
            leaves = jax.tree.leaves(state._replace(optimizer=None))
            progress.weights[str(step)] = digest(list(map(exact_digest, leaves)))
        progress.retain(self._kept)
        batch.commit(progress)
