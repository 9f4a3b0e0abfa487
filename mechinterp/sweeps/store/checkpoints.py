"""A group's stacked state on disk. The only module that knows Orbax."""

import contextlib
import errno
import functools
import gc
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ...errors import RunError
from ...models.weights import by_path, map_weights, nested_by_path
from ...training.stacks import is_key
from ...training.task import State
from ..origins.digests import digest, exact_digest
from ..spec.loading import describe
from .checksums import checksum
from .group import GroupProgress, RunGroup


def save(group: RunGroup, step: int, state: State, progress: GroupProgress) -> None:
    """And note it in `progress`, which the caller commits."""
    leaves = {}
    for path, leaf in by_path(state).items():
        if leaf.size:  # Orbax refuses an empty array
            leaves[path] = np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)
    if number := _write(group.checkpoint(step), leaves):
        raise OSError(number, os.strerror(number))
    # Orbax writes the absolute path into its marker, and only looks whether the file is there.
    for marker in group.checkpoint(step).glob("commit_success.txt"):
        marker.write_bytes(b"")
    progress.sizes[str(step)] = group.checkpoint_bytes(step)
    progress.checksums[str(step)] = checksum(group.checkpoint(step))
    if step in progress.snapshots:
        weights = jax.tree.leaves(state._replace(optimizer=None))
        progress.weights[str(step)] = digest(list(map(exact_digest, weights)))


def load(group: RunGroup, step: int, progress: GroupProgress, shapes: State | None) -> State:
    """With a leading run axis. Without one run's `shapes`, its parts are dicts."""
    group.fetch([step], progress)
    if not group.is_whole(step, progress):
        raise RunError(f"{damage_report(group, step)} The folder's `run` command makes it again.")
    try:
        leaves = dict(_checkpointer().restore(group.checkpoint(step)))
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise RunError(
            f"The checkpoint batches/{group.name}/checkpoints/{step} cannot be read: "
            f"{describe(error)}\nIf it is damaged, delete it, and `run` goes on from one before it."
        ) from error
    for array in leaves.values():
        array.setflags(write=False)  # runs hand out views of these
    if shapes is None:
        return State(**nested_by_path(leaves))
    return _shaped_like(shapes, leaves)


def damage_report(group: RunGroup, step: int) -> str:
    return f"The checkpoint batches/{group.name}/checkpoints/{step} is missing or damaged."


def _shaped_like(shapes: State, leaves: dict[str, np.ndarray]) -> State:
    count = len(next(iter(leaves.values())))

    def restore(path: str, like: Any) -> Any:
        if not like.size:
            return np.zeros((count, *like.shape), like.dtype)
        array = leaves.get(path)
        if array is not None and is_key(like):
            return jax.random.wrap_key_data(jax.numpy.asarray(array), impl="threefry2x32")
        if array is None or array.shape[1:] != like.shape:
            raise RunError(f"The checkpoint's {path} does not fit the task as it is now.")
        return array

    return State(*map_weights(restore, shapes, "*"))


def _write(path: Path, leaves: dict[str, np.ndarray]) -> int | None:
    """The system's error number, if the disk is full."""
    with _without_repeats():
        try:
            _checkpointer().save(path, leaves, force=True)
            return None
        except ValueError as error:  # TensorStore's, with the system's message inside
            if not (number := _full_disk_number(str(error))):
                raise
            # This one stays, since an abandoned write may be collected as late as the exit.
            logging.getLogger("asyncio").addFilter(_is_no_abandoned_write)
        gc.collect()  # the writes that it abandoned complain as they are collected
        return number


def _full_disk_number(message: str) -> int | None:
    return next((n for n in (errno.ENOSPC, errno.EDQUOT) if os.strerror(n) in message), None)


def _is_no_abandoned_write(entry: logging.LogRecord) -> bool:
    error = entry.exc_info[1] if entry.exc_info else None
    return not (isinstance(error, ValueError) and _full_disk_number(str(error)))


@contextlib.contextmanager
def _without_repeats() -> Iterator[None]:
    """When a save fails, Orbax raises the error, and prints a traceback for each array too."""
    logger, report = logging.getLogger("absl"), sys.unraisablehook

    def is_news(entry: logging.LogRecord) -> bool:
        return "_SignalingThread" not in str(entry.msg)

    def report_others(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            report(unraisable)

    logger.addFilter(is_news)
    sys.unraisablehook = report_others
    try:
        yield
    finally:
        sys.unraisablehook = report
        logger.removeFilter(is_news)


@functools.cache
def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # slow to import, and a dry run has no use for it

    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler())
