"""Short names for the content of values, files and arrays."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

_CHUNK = 2**16


def digest(value: object, length: int = 16) -> str:
    """A name for a JSON value that is the same in every process."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def content_digest(path: Path) -> str:
    """A name for what a file or a folder holds, wherever it lies."""
    if path.is_dir():
        visible = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
        return digest([(entry.name, content_digest(entry)) for entry in visible])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def exact_digest(value: Any) -> str:
    array = _on_host(value)
    content = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest([str(array.dtype), array.shape, content.hexdigest()])


def rounded_digest(value: Any) -> str:
    """The same where only the last bits differ, as when two machines compute one data set.

    It is of the norm to four digits, and of three projections to a thousandth of the norm.
    """
    array = _on_host(value)
    if array.dtype.kind != "f" or not array.size:
        return exact_digest(array)
    flat = array.reshape(-1)
    # Chirps, since they are like noise but are the same in every version of NumPy.
    weights = np.cos(np.outer([1.0, 2.0, 3.0], np.arange(1.0, min(flat.size, _CHUNK) + 1) ** 2))
    squares, projections = 0.0, np.zeros(len(weights))
    for number, start in enumerate(range(0, flat.size, _CHUNK)):
        part = np.nan_to_num(flat[start : start + _CHUNK].astype(np.float64), posinf=1, neginf=-1)
        squares += float(part @ part)
        projections += (1 + np.cos(number**2) / 2) * (weights[:, : len(part)] @ part)
    shares = np.round(1000 * projections / (np.sqrt(squares) or 1)).astype(int)
    return digest([array.shape, f"{np.sqrt(squares):.3e}", shares.tolist()])


def _on_host(value: Any) -> np.ndarray:
    if str(getattr(value, "dtype", "")).startswith("key<"):  # NumPy cannot hold a random key
        import jax

        value = jax.random.key_data(value)
    return np.asarray(value)
