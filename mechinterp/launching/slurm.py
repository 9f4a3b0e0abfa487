"""Submit a sweep's unfinished shards to Slurm as job arrays, with a closing job for its figures."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib import util
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..errors import RunError, UsageError
from ..sweeps.origins.digests import digest
from ..sweeps.plan.plan import Plan
from ..sweeps.read.status import Status
from ..sweeps.read.tables import write_runs_csv
from ..sweeps.store.files import read_json, write_json
from .gpu import require_gpu_plugin
from .options import log_stem
from .slurm_job import WARNING_SECONDS, Command
from .slurm_options import Slurm, as_flags, asks_for_gpu

_MOST_TIME_OUTS = 50  # of one job, so that one which cannot advance does not requeue for ever
_CLOSING = "closing"  # that job's name in jobs.json
_OF_AN_ALLOCATION = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_")
_TO_REACH_THE_CLUSTER = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"}


@contextlib.contextmanager
def outside_any_allocation() -> Iterator[None]:
    """Jobs inherit our variables, and with them an interactive job's binding to its CPUs.

    submitit's `clean_env` would also take SLURM_CONF, and a user's own SBATCH_ACCOUNT.
    """
    hidden = {}
    if "SLURM_JOB_ID" in os.environ:
        for name in os.environ.keys() - _TO_REACH_THE_CLUSTER:
            if name.startswith(_OF_AN_ALLOCATION):
                hidden[name] = os.environ.pop(name)
    try:
        yield
    finally:
        os.environ.update(hidden)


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
    _ask("sbatch", "--test-only", *as_flags(slurm.shard), "--wrap=true")
    try:
        _ask("sbatch", "--test-only", *as_flags(slurm.closing), "--wrap=true")
    except UsageError as error:
        raise UsageError(
            f"{error}\nThat is about the closing job, which asks for "
            f"{shlex.join(as_flags(slurm.closing))}. Place it with --slurm.closing_partition=NAME, "
            "or any other --slurm.closing_KEY=VALUE."
        ) from error
    if asks_for_gpu(slurm.shard):
        require_gpu_plugin()
        if not slurm.shard.keys() & {"mem", "mem-per-cpu", "mem-per-gpu"}:
            print(
                "Each save passes through the host's memory, of which the cluster's default may be "
                "too little. Ask for it as --slurm.mem=32G.",
                file=sys.stderr,
            )


def launch(
    slurm: Slurm,
    plan: Plan,
    address: str | None,
    run_words: Sequence[str],
    plot_words: Sequence[str],
    *,
    dry_run: bool,
) -> None:
    """With a bucket's `address`, the plan has checked it, and the jobs record the sweep."""
    folder = plan.folder
    out, shown = address or str(folder.path), address or str(folder.shown)
    logs = Path(f"{log_stem(address) if address else out}.slurm").absolute()  # it holds pickles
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
        queued, unfinished = _still_queued(logs), list(range(count))
        if not address:  # in a bucket, a shard may also take over the rest of another's group
            status = Status(folder, plan.sweep)
            unfinished = [
                n for n in unfinished if not all(status.is_finished(r.id) for r in shards[n])
            ]
        finished = "" if address else f"{count - len(unfinished):,} finished, "
        due = [number for number in unfinished if names[number] not in queued]
        print(
            f"{len(plan.wanted.runs):,} runs in {count:,} shards, for {shown}: {finished}"
            f"{len(unfinished) - len(due):,} in the queue, {len(due):,} to submit."
        )
        return due, queued

    if dry_run:
        if due := outstanding()[0]:
            flags = " ".join(as_flags(slurm.shard))
            print(f"That takes {-(-len(due) // size):,} arrays with {flags}, and a closing job.")
        return
    if not address:
        plan.commit()
        write_runs_csv(folder)
    logs.mkdir(parents=True, exist_ok=True)
    run = ["run", *run_words, f"--out={out}"]
    if asks_for_gpu(slurm.shard):
        run.append("--require-gpu")
    plot = ["plot", out, *plot_words]
    with FileLock(logs / ".lock"):
        due, queued = outstanding()
        had_closing_job = queued.pop(_CLOSING, None)
        for first in range(0, len(due), size):
            numbers = due[first : first + size]
            commands = [[*run, f"--shard={number}/{count}"] for number in numbers]
            ids = _submit(logs, commands, slurm.shard, slurm.parallel, _platforms(slurm.shard))
            queued |= {names[number]: job for number, job in zip(numbers, ids, strict=True)}
            write_json(logs / "jobs.json", queued)
            print(f"Submitted job {ids[0].partition('_')[0]}, of {len(ids):,} shards.")
        if due or (queued and not had_closing_job):
            arrays = dict.fromkeys(job.partition("_")[0] for job in queued.values())
            after = slurm.closing | {"dependency": f"afterany:{':'.join(arrays)}"}
            (job,) = _submit(logs, [plot], after, 1, ["export JAX_PLATFORMS=cpu"])
            write_json(logs / "jobs.json", queued | {_CLOSING: job})
            print(f"Job {job} will then draw the tables and figures. Logs go to {logs}.")
        elif not queued and not had_closing_job:
            print(f"`mechinterp {shlex.join(plot)}` draws the figures and claims.")
    print(f"Follow it with `mechinterp status {shlex.quote(shown)}`.")


def _platforms(options: dict[str, str]) -> list[str]:
    """A line for the job's script: what keeps JAX off a login node's GPU is not meant for it."""
    if asks_for_gpu(options) and os.environ.get("JAX_PLATFORMS") == "cpu":
        return ["unset JAX_PLATFORMS"]
    return []


def _submit(
    logs: Path,
    commands: Sequence[list[str]],
    options: dict[str, str],
    parallel: int,
    setup: list[str],
) -> list[str]:
    import submitit

    warning = min(WARNING_SECONDS, 30 * int(options["time"]))
    jobs = [Command(words, seconds_to_save=2 * warning / 3) for words in commands]
    executor: Any = submitit.SlurmExecutor(logs, max_num_timeout=_MOST_TIME_OUTS)
    others = {key: value or True for key, value in options.items() if key != "time"}
    executor.update_parameters(
        job_name="mechinterp",
        time=int(options["time"]),
        signal_delay_s=warning,
        array_parallelism=parallel,
        stderr_to_stdout=True,
        setup=setup,
        additional_parameters=others | {"requeue": True},
    )
    try:
        return [job.job_id for job in executor.submit_array(jobs)]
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
