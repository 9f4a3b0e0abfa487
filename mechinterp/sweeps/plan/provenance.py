"""What a folder records about the code and the machine that filled it."""

import json
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import jax

_PACKAGES = ("mechinterp-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


def provenance(command: str) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    return {
        "command": command,
        "versions": versions | {name: metadata.version(name) for name in _PACKAGES},
        "commit": _commit(),
        "devices": [device.device_kind for device in jax.local_devices()],
    }


def _commit() -> str | None:
    """Of mechinterp itself: from its checkout, or from the git URL that pip installed."""
    checkout = Path(__file__).parents[2]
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
