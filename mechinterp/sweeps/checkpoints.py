"""A batch's stacked state on disk. The only module that knows Orbax."""

import functools
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import PyTree

from ..errors import RunError
from ..training.task import State
from .batch import Batch

Leaves = dict[str, np.ndarray]  # by path, such as "params/embed/W_E"


def save(batch: Batch, step: int, state: State) -> None:
    """Save the batch's own runs, without its padding."""
    leaves = {}
    for path, leaf in jax.tree.leaves_with_path(state):
        if leaf.size:  # Orbax refuses an empty array
            array = jax.random.key_data(leaf) if _is_key(leaf) else leaf
            leaves[_name(path)] = np.asarray(array)[: len(batch.run_ids)]
    _checkpointer().save(_directory(batch, step), leaves, force=True)
    # Orbax writes the absolute path into its marker, and only looks whether the file is there.
    for marker in _directory(batch, step).glob("commit_success.txt"):
        marker.write_bytes(b"")


def load(batch: Batch, step: int) -> Leaves:
    try:
        return dict(_checkpointer().restore(_directory(batch, step)))
    except Exception as error:  # Orbax and TensorStore raise many kinds
        place = f"batches/{batch.name}/checkpoints/{step}"
        raise RunError(f"The checkpoint {place} is missing or damaged.") from error


def as_state(leaves: Leaves, shapes: State | None) -> State:
    """Rebuild a state with a leading run axis. Without one run's `shapes`, its parts are dicts."""
    if shapes is None:
        return State(**traverse_util.unflatten_dict(leaves, sep="/"))
    count = len(next(iter(leaves.values())))

    def restore(path: Any, like: Any) -> Any:
        if not like.size:
            return np.zeros((count, *like.shape), like.dtype)
        array = leaves.get(_name(path))
        if array is not None and _is_key(like):
            return jax.random.wrap_key_data(jax.numpy.asarray(array), impl="threefry2x32")
        if array is None or array.shape[1:] != like.shape:
            raise RunError(f"The checkpoint's {_name(path)} does not fit the task as it is now.")
        return array

    state: State = jax.tree.map_with_path(restore, shapes)
    return state


def keep_only(batch: Batch, steps: Collection[int]) -> None:
    """Remove retired checkpoints, and whatever a killed save left behind."""
    names = set(map(str, steps))
    for entry in (batch.path / "checkpoints").glob("*"):
        if entry.name not in names and entry.name[0].isdigit():
            shutil.rmtree(entry)


@functools.cache
def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # slow to import, and a dry run has no use for it

    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler())


def _directory(batch: Batch, step: int) -> Path:
    return batch.path / "checkpoints" / str(step)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _is_key(leaf: PyTree) -> bool:
    return bool(jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key))
