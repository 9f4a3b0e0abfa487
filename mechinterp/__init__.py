"""Train populations of small networks in JAX, and find out what they learned.

The names below are the whole public interface. Each is imported on first use, so that commands
which only read files never pay for JAX.
"""

import importlib
from typing import TYPE_CHECKING

from .version import __version__ as __version__

if TYPE_CHECKING:
    from . import analysis as analysis
    from . import evidence as evidence
    from .analysis import interventions as interventions
    from .data.dataset import Dataset as Dataset
    from .data.downloads import download as download
    from .data.images.reading import public_images as public_images
    from .data.images.reading import read_images as read_images
    from .data.images.sets import Images as Images
    from .data.images.sets import ImageSet as ImageSet
    from .data.modular import modular_arithmetic as modular_arithmetic
    from .data.modular import operation_table as operation_table
    from .data.recordings.reading import read_recordings as read_recordings
    from .data.recordings.session import Recordings as Recordings
    from .data.recordings.session import Session as Session
    from .data.stamps import file_stamp as file_stamp
    from .data.tables.table import Table as Table
    from .data.tables.table import read_table as read_table
    from .errors import Bounds as Bounds
    from .errors import RunError as RunError
    from .errors import UsageError as UsageError
    from .inspection import inspect as inspect
    from .inspection import load_network as load_network
    from .models import vision as vision
    from .models.mlp import MLP as MLP
    from .models.network import Network as Network
    from .models.sites import no_sites as no_sites
    from .models.transformer import Transformer as Transformer
    from .pipeline import run as run
    from .reporting import plot as plot
    from .reporting.claims import Claim as Claim
    from .reporting.claims import Finding as Finding
    from .reporting.comparison import compare as compare
    from .reporting.mirror import tensorboard as tensorboard
    from .sweeps.axes import sample as sample
    from .sweeps.measure import Measure as Measure
    from .sweeps.run import Run as Run
    from .sweeps.runs import Runs as Runs
    from .sweeps.runs import load as load
    from .sweeps.study import Study as Study
    from .training.in_memory import train as train
    from .training.losses import accuracy as accuracy
    from .training.losses import cross_entropy as cross_entropy
    from .training.optimizers import Optimizer as Optimizer
    from .training.shuffling import shuffled as shuffled
    from .training.supervised import supervised as supervised
    from .training.task import Context as Context
    from .training.task import Phase as Phase
    from .training.task import State as State
    from .training.task import Stream as Stream
    from .training.task import Task as Task

_MODULES = {
    "analysis": ".analysis",
    "evidence": ".evidence",
    "interventions": ".analysis.interventions",
    "plot": ".reporting.plot",
    "vision": ".models.vision",
}
_NAMES = {
    ".data.dataset": ("Dataset",),
    ".data.downloads": ("download",),
    ".data.images.reading": ("public_images", "read_images"),
    ".data.images.sets": ("ImageSet", "Images"),
    ".data.modular": ("modular_arithmetic", "operation_table"),
    ".data.recordings.reading": ("read_recordings",),
    ".data.recordings.session": ("Recordings", "Session"),
    ".data.stamps": ("file_stamp",),
    ".data.tables.table": ("Table", "read_table"),
    ".errors": ("Bounds", "RunError", "UsageError"),
    ".inspection": ("inspect", "load_network"),
    ".models.mlp": ("MLP",),
    ".models.network": ("Network",),
    ".models.sites": ("no_sites",),
    ".models.transformer": ("Transformer",),
    ".pipeline": ("run",),
    ".reporting.claims": ("Claim", "Finding"),
    ".reporting.comparison": ("compare",),
    ".reporting.mirror": ("tensorboard",),
    ".sweeps.axes": ("sample",),
    ".sweeps.measure": ("Measure",),
    ".sweeps.run": ("Run",),
    ".sweeps.runs": ("Runs", "load"),
    ".sweeps.study": ("Study",),
    ".training.in_memory": ("train",),
    ".training.losses": ("accuracy", "cross_entropy"),
    ".training.optimizers": ("Optimizer",),
    ".training.shuffling": ("shuffled",),
    ".training.supervised": ("supervised",),
    ".training.task": ("Context", "Phase", "State", "Stream", "Task"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

__all__ = [*_MODULES, *_HOMES]

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(_MODULES[name], __name__)
        if name in _HOMES:
            return getattr(importlib.import_module(_HOMES[name], __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)
