"""The `launch` command: the same words as `run`, for other machines."""

from argparse import Namespace
from pathlib import Path

from ..errors import UsageError
from .planning import checked_seeds, planned


def launch(arguments: Namespace) -> None:
    if bool(arguments.slurm) == bool(arguments.tpu):
        raise UsageError(
            "Say where to launch: --slurm.partition=NAME, or --tpu.name=NAME --tpu.zone=ZONE."
        )
    checked_seeds(arguments)
    (_on_slurm if arguments.slurm else _on_tpu)(arguments)


def _on_tpu(arguments: Namespace) -> None:
    """Nothing is planned here, since the study and its data may exist only on the hosts."""
    from ..launching import tpu

    stem = arguments.study.removesuffix(".py").rpartition("configs/")[2].replace("/", "-")
    out = arguments.out or f"runs/{stem.strip('.-~')}-{arguments.scale}"
    tpu.launch(tpu.Tpu.parse(arguments.tpu), _run_words(arguments), out, dry_run=arguments.dry_run)


def _on_slurm(arguments: Namespace) -> None:
    import jax

    from ..launching import slurm
    from ..sweeps.spec.loading import load_study
    from ..training.devices.memory import MemoryLimit

    options = slurm.Slurm.parse(arguments.slurm)
    MemoryLimit(arguments.memory_gb, arguments.runs_per_batch)  # checks them
    slurm.require_slurm(options)
    jax.config.update("jax_platforms", "cpu")  # a login node's accelerators are not ours to take
    plan = planned(load_study(arguments.study), arguments, limit=None)
    for note in plan.notes:
        print(note)
    run_words = [*_run_words(arguments), f"--out={plan.folder.path}"]
    plot_words = [str(plan.folder.path)]
    if plan.file.source is not None:
        plot_words.append(f"--study={Path(arguments.study).expanduser()}")
    slurm.launch(options, plan, run_words, plot_words, dry_run=arguments.dry_run)


def _run_words(arguments: Namespace) -> list[str]:
    """What follows `mechinterp run`, without the folder and the shard."""
    names = ("scale", "seeds", "points", "memory_gb", "runs_per_batch", "tensorboard")
    flags = {name.replace("_", "-"): getattr(arguments, name) for name in names}
    for kind in ("config", "sweep"):
        flags |= {f"{kind}.{key}": value for key, value in getattr(arguments, kind).items()}
    words = [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    if arguments.allow_changed_source:
        words.append("--allow-changed-source")
    return [arguments.study, *words]
