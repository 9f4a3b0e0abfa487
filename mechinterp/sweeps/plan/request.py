"""What the user asked to run, and what a folder records about it."""

import functools
import json
import platform
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import jax

from ...training.grids import GridSpec
from ..read.runs import Runs
from .selection import as_list

_PACKAGES = ("mechinterp-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


@dataclass(frozen=True)
class Request:
    scale: str = "quick"
    seeds: Sequence[int] | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    sweep: GridSpec = field(default_factory=dict)
    points: Path | None = None
    init_from: Runs | None = None
    where: Mapping[str, Any] = field(default_factory=dict)

    def command(self, study: str) -> str:
        """The command that asks for the same, or the Python call where no command can."""
        seeds = self.seeds
        is_span = seeds is None or list(seeds) == list(range(seeds[0], seeds[0] + len(seeds)))
        has_tied_keys = not all(isinstance(key, str) for key in self.sweep)
        if self.init_from is not None or not is_span or has_tied_keys:
            names = ("scale", "seeds", "config", "sweep", "where")
            given = {name: getattr(self, name) for name in names}
            arguments = [f"{name}={value!r}" for name, value in given.items() if value]
            arguments += [f"points={self.points.name!r}"] if self.points else []
            arguments += ["init_from=..."] if self.init_from is not None else []
            return f"mechinterp.run({study!r}, {', '.join(arguments)})"
        words = ["mechinterp", "run", study, f"--scale={self.scale}"]
        words += [f"--seeds={seeds[0]}:{seeds[-1] + 1}"] if seeds else []
        words += [f"--config.{key}={value}" for key, value in self.config.items()]
        words += [f"--sweep.{key}={','.join(map(str, axis))}" for key, axis in self.sweep.items()]
        for key, wanted in self.where.items():
            words.append(f"--where.{key}={','.join(map(str, as_list(wanted)))}")
        words += [f"--points={self.points.name}"] if self.points else []
        return shlex.join(words)


def provenance(command: str) -> dict[str, Any]:
    """With the code and the machine that carry it out."""
    devices = [device.device_kind for device in jax.local_devices()]
    return {"command": command, **_installation(), "devices": devices}


@functools.cache
def _installation() -> dict[str, Any]:
    versions = {name: metadata.version(name) for name in _PACKAGES}
    return {"versions": {"python": platform.python_version()} | versions, "commit": _commit()}


def _commit() -> str | None:
    """Of mechinterp itself: from its checkout, or from the git URL that pip installed."""
    checkout = Path(__file__).parents[3]
    try:
        if (checkout / ".git").exists():
            describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.check_output(
                describe, cwd=checkout, text=True, stderr=subprocess.DEVNULL
            ).strip()
        origin = metadata.distribution("mechinterp-jax").read_text("direct_url.json")
        return str(json.loads(origin or "{}")["vcs_info"]["commit_id"])
    except (OSError, KeyError, subprocess.SubprocessError, metadata.PackageNotFoundError):
        return None
