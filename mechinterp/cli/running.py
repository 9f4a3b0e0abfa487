"""`run`, and `launch`, which takes the same words to other machines.

What needs JAX is imported late, so that a mistake in the flags is reported at once.
"""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .. import interrupts
from ..errors import UsageError, is_address, require_integer
from ..launching import tpu
from ..launching.gpu import require_gpu
from ..sweeps.plan.shards import Shard
from ..sweeps.spec.loading import StudyFile, load_study
from ..training.seeds import resolve_seeds
from . import garbage
from .parser import OF_THE_SWEEP

if TYPE_CHECKING:
    from ..sweeps.plan.plan import Plan
    from ..training.devices.memory import MemoryLimit


def run(arguments: Namespace) -> None:
    # From the very start: an exception raised by a signal in the middle of an import can be lost.
    with interrupts.deferred():
        _checked_seeds(arguments)
        shard = None if arguments.shard is None else Shard.parse(arguments.shard)
        with garbage.importing():
            file = load_study(arguments.study)
            from ..pipeline import run_plan
            from ..reporting.tensorboard import tensorboard
            from ..sweeps.plan.summary import summarize
            from ..training.devices.memory import MemoryLimit
            from .views import outcome, shard_outcome

        callback = None if arguments.tensorboard is None else tensorboard(arguments.tensorboard)
        limit = MemoryLimit(arguments.memory_gb, arguments.runs_per_batch)
        if arguments.require_gpu:
            require_gpu()
        plan = _planned(file, arguments, limit, shard)
        print(summarize(plan), flush=True)
        if not arguments.dry_run:
            run_plan(plan, callback, progress=True)
            print(shard_outcome(plan.folder, str(shard)) if shard else outcome(plan.folder))


def launch(arguments: Namespace) -> None:
    if bool(arguments.slurm) == bool(arguments.tpu):
        raise UsageError(
            "Say where to launch: --slurm.partition=NAME, or --tpu.name=NAME --tpu.zone=ZONE."
        )
    _checked_seeds(arguments)
    (_on_slurm if arguments.slurm else _on_tpu)(arguments)


def _on_tpu(arguments: Namespace) -> None:
    """Nothing is planned here, since the study and its data may exist only on the hosts."""
    stem = arguments.study.removesuffix(".py").rpartition("configs/")[2].replace("/", "-")
    out = arguments.out or f"runs/{stem.strip('.-~')}-{arguments.scale}"
    tpu.launch(tpu.Tpu.parse(arguments.tpu), _run_words(arguments), out, dry_run=arguments.dry_run)


def _on_slurm(arguments: Namespace) -> None:
    import jax

    from ..launching import slurm
    from ..launching.slurm_options import Slurm
    from ..reporting.tensorboard import tensorboard
    from ..training.devices.memory import MemoryLimit

    options = Slurm.parse(arguments.slurm)
    MemoryLimit(arguments.memory_gb, arguments.runs_per_batch)  # checks them
    if arguments.tensorboard is not None:
        tensorboard(arguments.tensorboard)  # likewise
    address = arguments.out if is_address(arguments.out or "") else None
    with slurm.outside_any_allocation():
        slurm.require_slurm(options)
        jax.config.update("jax_platforms", "cpu")  # a login node's accelerators are not ours
        plan = _planned(load_study(arguments.study), arguments, limit=None)
        for note in plan.notes:
            print(note)
        study = (
            [] if plan.file.source is None else [f"--study={Path(arguments.study).expanduser()}"]
        )
        slurm.launch(
            options, plan, address, _run_words(arguments), study, dry_run=arguments.dry_run
        )


def _planned(
    file: StudyFile, arguments: Namespace, limit: MemoryLimit | None, shard: Shard | None = None
) -> Plan:
    from ..sweeps.plan.plan import Plan
    from ..sweeps.plan.request import Request

    axes, where = (
        {key: _axis_values(text) for key, text in given.items()}
        for given in (arguments.sweep, arguments.where)
    )
    points = None if arguments.points is None else Path(arguments.points).expanduser()
    seeds = _checked_seeds(arguments)
    request = Request(arguments.scale, seeds, arguments.config, axes, points, where=where)
    return Plan(file, request, arguments.out, limit, arguments.allow_changed_source, shard)


def _checked_seeds(arguments: Namespace) -> Sequence[int] | None:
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


def _run_words(arguments: Namespace) -> list[str]:
    """What follows `mechinterp run`, without the folder and the shard."""
    names = ("scale", "seeds", "points", "memory_gb", "runs_per_batch", "tensorboard")
    flags = {name.replace("_", "-"): getattr(arguments, name) for name in names}
    for kind in OF_THE_SWEEP:
        flags |= {f"{kind}.{key}": value for key, value in getattr(arguments, kind).items()}
    words = [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    if arguments.allow_changed_source:
        words.append("--allow-changed-source")
    return [arguments.study, *words]
