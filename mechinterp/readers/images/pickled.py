"""CIFAR's Python version. Its pickles are read with stand-ins for NumPy, so nothing runs."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError
from .sets import Images, checked_labels

_MAX_BYTES = 1_000_000_000
_ARRAY_PARTS = {"_reconstruct", "ndarray", "dtype", "_frombuffer", "scalar"}


class _Inert:
    """Takes whatever a pickle hands it, and does nothing."""

    arguments: tuple[Any, ...] = ()
    state: tuple[Any, ...] = ()

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _ARRAY_PARTS:
            return type(name, (_Inert,), {})
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, _: text.encode("latin-1")
        raise UsageError(f"it would run {module}.{name}, which no CIFAR file needs")


def read_cifar_python(files: Sequence[Path], classes: int) -> Images:
    parts, labels = [], []
    for file in files:
        if file.stat().st_size > _MAX_BYTES:
            raise UsageError(f"{file} is over the limit of 1 GB for a CIFAR batch.")
        try:
            with file.open("rb") as stream:
                content = _Unpickler(stream, encoding="bytes").load()
            fields = {
                key.decode() if isinstance(key, bytes) else key: content[key] for key in content
            }
            rows, found = (
                _array(fields["data"]),
                fields["labels" if classes == 10 else "fine_labels"],
            )
            found = _array(found) if isinstance(found, _Inert) else list(map(_number, found))
            if rows.dtype != np.uint8 or rows.shape[1:] != (3072,):
                raise UsageError(
                    f"its data is {rows.dtype} of shape {rows.shape}, not rows of 3,072 bytes"
                )
        except Exception as error:  # a damaged pickle raises all kinds
            raise UsageError(f"{file} is truncated or is not a CIFAR batch: {error}.") from error
        parts.append(rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
        labels.append(checked_labels(found, len(rows), str(file), classes))
    return Images(parts, np.concatenate(labels))


def _number(stored: Any) -> Any:
    """A list made from an array holds NumPy's scalars."""
    if not isinstance(stored, _Inert):
        return stored
    kind, content = stored.arguments
    return np.frombuffer(content, np.dtype(kind.arguments[0])).item()


def _array(stored: _Inert) -> np.ndarray:
    if stored.state:
        _, shape, kind, is_fortran, content = stored.state
    else:
        content, kind, shape, order = stored.arguments[:4]
        is_fortran = order == "F"
    # frombuffer refuses the kinds that hold Python objects.
    return np.frombuffer(content, np.dtype(kind.arguments[0])).reshape(
        shape, order="F" if is_fortran else "C"
    )
