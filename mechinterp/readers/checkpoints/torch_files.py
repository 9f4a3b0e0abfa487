"""Read what `torch.save` wrote, without running any code that the file names.

PyTorch's restricted unpickler does the reading. Each class or function that it would refuse is
answered with a stand-in of ours, which only keeps what it is given. Nothing is imported by name.
"""

import pickle
import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError

# The format from before PyTorch 1.6 cannot be searched for names, so these are tried.
_USUAL = ["argparse.Namespace", "collections.defaultdict", "numpy.dtype", "numpy.ndarray"]
_USUAL += [
    f"numpy.{core}.multiarray.{name}"
    for core in ("core", "_core")
    for name in ("scalar", "_reconstruct")
]


class StandIn:
    """In place of an object in a pickle: its class's name, its arguments, and its state."""

    name = "object"
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any) -> Any:
        instance = super().__new__(cls)
        instance.arguments = arguments
        return instance

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __repr__(self) -> str:
        return f"the Python object {self.name}"


class _Array(StandIn):
    """NumPy's own unpickling can be made to take bytes for pointers. `frombuffer` cannot."""

    name = "numpy.ndarray"

    def __setstate__(self, state: Any) -> None:
        _, shape, dtype, is_fortran, content = state
        if (values := _numbers(dtype, content)) is not None:
            self.values = values.reshape(shape, order="F" if is_fortran else "C")
            self.shape = self.values.shape

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.values, dtype)


def read_torch(path: Path) -> Any:
    try:
        import torch
    except ImportError as error:
        raise UsageError(
            f'Reading {path.name} needs PyTorch: pip install ".[torch]" in the clone.'
        ) from error
    is_zip = zipfile.is_zipfile(path)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else _USUAL
    allowed = [StandIn, *((_stand_in(name), name) for name in names)]
    try:
        with torch.serialization.safe_globals(allowed):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if named := re.search(r"GLOBAL (\S+)|but got <class '\S*?([^.\s]+)'>", str(error)):
            raise not_weights(str(path), named[1] or named[2]) from error
        raise pickle.UnpicklingError("it cannot be unpickled") from error


def not_weights(holder: str, name: str) -> UsageError:
    return UsageError(
        f"{holder} holds the Python object {name}, and only weights are ever loaded. "
        "Save them alone: torch.save(model.state_dict(), path)."
    )


def _stand_in(name: str) -> Any:
    if name.endswith(".multiarray.scalar"):
        return _scalar
    if name.endswith(".multiarray._reconstruct"):
        return _Array
    if name == "builtins.getattr":  # a method, which the pickle may go on to call
        return lambda *_: StandIn
    fields: dict[str, Any] = {"name": name}
    # The unpickler puts items into plain containers only.
    if name.lower().endswith("dict"):
        fields["__new__"] = lambda *_: OrderedDict()
    elif name.lower().endswith(("deque", "list")):
        fields["__new__"] = lambda *_: []
    return type(name, (StandIn,), fields)


def _scalar(dtype: StandIn, content: Any) -> Any:
    values = _numbers(dtype, content)
    return None if values is None else values.item()


def _numbers(dtype: StandIn, content: Any) -> np.ndarray | None:
    """None for text, objects and records."""
    code, byte_order = dtype.arguments[0], dtype.state[1]
    if not re.fullmatch(r"[biuf]\d", code):
        return None
    return np.frombuffer(content or b"", np.dtype(code).newbyteorder(byte_order))
