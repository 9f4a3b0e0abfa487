"""Submit a sweep's unfinished shards to Slurm as job arrays, with a closing job for its figures."""

import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from ..errors import RunError, UsageError
from ..sweeps.origins.digests import digest
from ..sweeps.plan.plan import Plan
from ..sweeps.plan.shards import MAX_SHARDS
from ..sweeps.read.status import Status
from ..sweeps.read.tables import write_runs_csv
from ..sweeps.store.files import read_json, write_json
from .options import whole_number
from .slurm_job import WARNING_SECONDS, Command

_MOST_TIME_OUTS = 50  # of one job, so that one which cannot advance does not requeue for ever
_CLOSING_MINUTES = 60
_NUMBERS = {  # the default, the least and the most
    "minutes": (60, 1, 525_600),
    "gpus": (0, 0, 64),
    "cpus": (0, 1, 4096),
    "jobs": (8, 1, MAX_SHARDS),
    "parallel": (256, 1, MAX_SHARDS),
}
_SET_FOR_YOU = {
    "array",
    "dependency",
    "error",
    "nodes",
    "ntasks",
    "output",
    "signal",
    "time",
    "wrap",
}
_FOR_SHARDS_ONLY = re.compile("gpu|gres|exclusive")
_CLOSING = "closing"  # that job's name in jobs.json


@dataclass(frozen=True)
class Slurm:
    """The `--slurm.KEY` flags. Those that we do not know go to sbatch, which checks them."""

    minutes: int
    gpus: int
    cpus: int
    jobs: int
    parallel: int
    closing_partition: str
    sbatch: dict[str, str]

    @classmethod
    def parse(cls, options: Mapping[str, str]) -> Self:
        numbers = {
            key: whole_number(f"--slurm.{key}", options[key], *limits) if key in options else usual
            for key, (usual, *limits) in _NUMBERS.items()
        }
        sbatch = {key.replace("_", "-"): options[key] for key in options if key not in _NUMBERS}
        for key, value in sbatch.items():
            # They become lines of a shell script.
            if not re.fullmatch(r"[a-z][a-z-]*", key) or not value.isprintable():
                raise UsageError(f"--slurm.{key} must be an sbatch option with a one-line value.")
            if key in _SET_FOR_YOU:
                hint = "Use --slurm.minutes." if key == "time" else "Leave it out."
                raise UsageError(f"The launcher sets sbatch's --{key} itself. {hint}")
        return cls(**numbers, closing_partition=sbatch.pop("closing-partition", ""), sbatch=sbatch)

    def resources(self, *, closing: bool = False) -> dict[str, str]:
        """As sbatch's options."""
        cpus = {"cpus-per-task": str(self.cpus)} if self.cpus else {}
        if closing:
            shared = {k: v for k, v in self.sbatch.items() if not _FOR_SHARDS_ONLY.search(k)}
            shared |= {"partition": self.closing_partition} if self.closing_partition else {}
            return shared | {"time": str(min(self.minutes, _CLOSING_MINUTES))}
        gpus = {"gres": f"gpu:{self.gpus}"} if self.gpus else {}
        return cpus | gpus | self.sbatch | {"time": str(self.minutes)}


def require_slurm(slurm: Slurm) -> None:
    """That it is there, and would take these jobs."""
    if missing := [
        name for name in ("sbatch", "srun", "scontrol", "squeue") if not shutil.which(name)
    ]:
        raise UsageError(
            f"There is no Slurm here: {missing[0]} is not on the PATH. Launch from a cluster's "
            "login node, or use `mechinterp run` to train on this machine."
        )
    if not util.find_spec("submitit"):
        raise UsageError('Launching on Slurm needs submitit: pip install ".[slurm]" in the clone.')
    _ask("sbatch", "--test-only", *_flags(slurm.resources()), "--wrap=true")
    try:
        _ask("sbatch", "--test-only", *_flags(slurm.resources(closing=True)), "--wrap=true")
    except UsageError as error:
        raise UsageError(
            f"{error}\nThat is about the closing job, which has no GPU. Give it a partition with "
            "--slurm.closing_partition=NAME."
        ) from error
    if slurm.gpus and not metadata.entry_points(group="jax_plugins"):
        print("This JAX has no GPU plugin, so the jobs will train on CPUs.", file=sys.stderr)


def launch(
    slurm: Slurm, plan: Plan, run_words: Sequence[str], plot_words: Sequence[str], *, dry_run: bool
) -> None:
    folder = plan.folder
    logs = folder.path.with_name(f"{folder.path.name}.slurm")  # outside, as it holds pickles
    if "%" in str(logs) or not str(logs).isprintable():
        raise UsageError(f"Slurm cannot log to {str(logs)!r}. Choose a plainer path for --out.")
    shards = plan.runs_by_shard(count := min(slurm.jobs, len(plan.wanted.runs)))
    names = [digest([plan.wanted.steps_of(runs[0]), *(run.id for run in runs)]) for runs in shards]
    size = _array_limit()
    if others := [
        job for name, job in _still_queued(logs).items() if name not in (*names, _CLOSING)
    ]:
        raise UsageError(
            f"Job {others[0]} of an earlier launch is in the queue, with other runs or shards. "
            "Wait for that launch to end, or cancel it with scancel; what it saved is kept."
        )

    def outstanding() -> tuple[list[int], dict[str, str]]:
        """The shards to submit, and the earlier jobs that are still in the queue."""
        queued, status = _still_queued(logs), Status(folder, plan.sweep)
        unfinished = [
            n for n, runs in enumerate(shards) if not all(status.is_finished(r.id) for r in runs)
        ]
        due = [number for number in unfinished if names[number] not in queued]
        print(
            f"{len(plan.wanted.runs):,} runs in {count:,} shards, for {folder.shown}: "
            f"{count - len(unfinished):,} finished, {len(unfinished) - len(due):,} in the queue, "
            f"{len(due):,} to submit."
        )
        return due, queued

    if dry_run:
        if due := outstanding()[0]:
            flags = " ".join(_flags(slurm.resources()))
            print(f"That takes {-(-len(due) // size):,} arrays with {flags}, and a closing job.")
        return
    plan.commit()
    write_runs_csv(folder)
    logs.mkdir(exist_ok=True)
    with FileLock(logs / ".lock"):
        due, queued = outstanding()
        had_closing_job = queued.pop(_CLOSING, None)
        warning = min(WARNING_SECONDS, 30 * slurm.minutes)
        for first in range(0, len(due), size):
            numbers = due[first : first + size]
            words = [["run", *run_words, f"--shard={number}/{count}"] for number in numbers]
            commands = [Command(each, seconds_to_save=2 * warning / 3) for each in words]
            ids = _submit(logs, commands, slurm.resources(), slurm.parallel, warning)
            queued |= {names[number]: job for number, job in zip(numbers, ids, strict=True)}
            write_json(logs / "jobs.json", queued)
            print(f"Submitted job {ids[0].partition('_')[0]}, of {len(ids):,} shards.")
        if due or (queued and not had_closing_job):
            arrays = dict.fromkeys(job.partition("_")[0] for job in queued.values())
            after = slurm.resources(closing=True) | {"dependency": f"afterany:{':'.join(arrays)}"}
            (job,) = _submit(logs, [Command(["plot", *plot_words])], after, 1, warning)
            write_json(logs / "jobs.json", queued | {_CLOSING: job})
            print(f"Job {job} will then draw the tables and figures. Logs go to {logs}.")
        elif not queued and not had_closing_job:
            print(f"`mechinterp plot {shlex.join(plot_words)}` draws the figures and claims.")
    print(f"Follow it with `mechinterp status {folder.shown}`.")


def _flags(options: Mapping[str, str]) -> list[str]:
    return [f"--{key}={value}" if value else f"--{key}" for key, value in options.items()]


def _submit(
    logs: Path, commands: Sequence[Command], options: dict[str, str], parallel: int, warning: int
) -> list[str]:
    import submitit

    executor: Any = submitit.SlurmExecutor(logs, max_num_timeout=_MOST_TIME_OUTS)
    others = {key: value or True for key, value in options.items() if key != "time"}
    executor.update_parameters(
        job_name="mechinterp",
        time=int(options["time"]),
        signal_delay_s=warning,
        array_parallelism=parallel,
        stderr_to_stdout=True,
        additional_parameters=others | {"requeue": True},
    )
    try:
        return [job.job_id for job in executor.submit_array(commands)]
    except submitit.core.utils.FailedJobError as error:
        raise RunError(
            f"Slurm refused a job: {str(error).strip()}\nThe same command submits what is left."
        ) from error


def _array_limit() -> int:
    limits = re.findall(
        r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", _ask("scontrol", "show", "config")
    )
    return max(1, min(map(int, limits), default=1000))  # 0 forbids arrays


def _still_queued(logs: Path) -> dict[str, str]:
    """The job of each shard that an earlier launch submitted, if it is waiting or running."""
    if not (logs / "jobs.json").exists():
        return {}
    alive = set(_ask("squeue", "--noheader", "--array", "--all", "--format=%i").split())
    return {name: job for name, job in read_json(logs / "jobs.json").items() if job in alive}


def _ask(*command: str) -> str:
    answer = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if answer.returncode:
        raise UsageError(f"Slurm's {command[0]} says: {(answer.stderr or answer.stdout).strip()}")
    return answer.stdout
