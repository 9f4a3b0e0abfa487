"""From the flags of `run` and `launch` to a plan."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UsageError, require_integer
from ..training.seeds import resolve_seeds

if TYPE_CHECKING:
    from ..sweeps.plan.plan import Plan
    from ..sweeps.plan.shards import Shard
    from ..sweeps.spec.loading import StudyFile
    from ..training.devices.memory import MemoryLimit


def planned(
    file: StudyFile, arguments: Namespace, limit: MemoryLimit | None, shard: Shard | None = None
) -> Plan:
    from ..sweeps.plan.plan import Plan
    from ..sweeps.plan.request import Request

    axes = {key: _axis_values(text) for key, text in arguments.sweep.items()}
    points = None if arguments.points is None else Path(arguments.points).expanduser()
    request = Request(arguments.scale, checked_seeds(arguments), arguments.config, axes, points)
    return Plan(file, request, arguments.out, limit, arguments.allow_changed_source, shard)


def checked_seeds(arguments: Namespace) -> Sequence[int] | None:
    if (text := arguments.seeds) is None:
        return None
    if not (match := re.fullmatch(r"(?:(-?\d+):)?(-?\d+)", text.strip())):
        raise UsageError(f"--seeds takes a count N or a range A:B; got {text!r}.")
    if match[1] is None:
        return resolve_seeds(int(match[2]))
    require_integer(f"The number of seeds in {text}", int(match[2]) - int(match[1]), 1, 2**63)
    return resolve_seeds(range(int(match[1]), int(match[2])))


def _axis_values(text: str) -> list[str]:
    """Split at commas, except those inside a tuple's parentheses."""
    inner = text.strip().removeprefix("[").removesuffix("]")
    return [value.strip() for value in re.split(r",(?![^(]*\))", inner) if value.strip()]
