"""A batch's stacked state on disk. The only module that knows Orbax."""

import errno
import functools
import logging
import os
import sys
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from ..errors import RunError
from ..training.stacks import is_key
from ..training.task import State
from .batch import Batch, BatchProgress
from .loading import describe

Leaves = dict[str, np.ndarray]  # by path, such as "params/embed/W_E"


def save(batch: Batch, step: int, state: State) -> None:
    """Save the batch's own runs, without its padding."""
    leaves = {}
    for path, leaf in jax.tree.leaves_with_path(state):
        if leaf.size:  # Orbax refuses an empty array
            array = jax.random.key_data(leaf) if is_key(leaf) else leaf
            leaves[_name(path)] = np.asarray(array)[: len(batch.run_ids)]
    try:
        _checkpointer().save(batch.checkpoint(step), leaves, force=True)
    except ValueError as error:  # TensorStore's, with the system's message inside
        for number in (errno.ENOSPC, errno.EDQUOT):
            if os.strerror(number) in str(error):
                raise OSError(number, os.strerror(number)) from error
        raise
    # Orbax writes the absolute path into its marker, and only looks whether the file is there.
    for marker in batch.checkpoint(step).glob("commit_success.txt"):
        marker.write_bytes(b"")


def load(batch: Batch, step: int, progress: BatchProgress) -> Leaves:
    if not batch.is_whole(step, progress):
        raise RunError(f"{damage_report(batch, step)} The folder's `run` command makes it again.")
    try:
        return dict(_checkpointer().restore(batch.checkpoint(step)))
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise RunError(
            f"The checkpoint batches/{batch.name}/checkpoints/{step} cannot be read: "
            f"{describe(error)}\nIf it is damaged, delete it, and `run` goes on from one before it."
        ) from error


def damage_report(batch: Batch, step: int) -> str:
    return f"The checkpoint batches/{batch.name}/checkpoints/{step} is missing or damaged."


def as_state(leaves: Leaves, shapes: State | None) -> State:
    """Rebuild a state with a leading run axis. Without one run's `shapes`, its parts are dicts."""
    if shapes is None:
        return State(**traverse_util.unflatten_dict(leaves, sep="/"))
    count = len(next(iter(leaves.values())))

    def restore(path: Any, like: Any) -> Any:
        if not like.size:
            return np.zeros((count, *like.shape), like.dtype)
        array = leaves.get(_name(path))
        if array is not None and is_key(like):
            return jax.random.wrap_key_data(jax.numpy.asarray(array), impl="threefry2x32")
        if array is None or array.shape[1:] != like.shape:
            raise RunError(f"The checkpoint's {_name(path)} does not fit the task as it is now.")
        return array

    state: State = jax.tree.map_with_path(restore, shapes)
    return state


def _hush_repeats() -> None:
    """When a save fails, Orbax raises the error, and prints a traceback for each array too."""
    logging.getLogger("absl").addFilter(lambda entry: "_SignalingThread" not in str(entry.msg))
    report = sys.unraisablehook

    def hook(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            report(unraisable)

    sys.unraisablehook = hook


@functools.cache
def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # slow to import, and a dry run has no use for it

    _hush_repeats()
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler())


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
