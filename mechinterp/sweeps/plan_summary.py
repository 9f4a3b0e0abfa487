"""A plan in words: what a dry run prints."""

import math
import shutil

import jax

from ..machine import format_bytes
from ..training.placement import lanes
from .plan import Job, Plan
from .programs import Program, timetable
from .sweep import KEEP_CHECKPOINTS

_BYTES_OF_METADATA = 5_000  # about what Orbax adds to a checkpoint of a few arrays


def summarize(plan: Plan) -> str:
    sweep, jobs = plan.wanted, plan.jobs
    seeds = len({run.seed for run in sweep.runs})
    lines = {
        "study": f"{sweep.study} at {sweep.scale} scale",
        "folder": str(plan.folder.shown),
        "runs": f"{len(sweep.runs):,} (points: {len(sweep.points):,}, seeds: {seeds:,})",
    }
    if plan.shard:
        lines["shard"] = f"{plan.shard}, with {len(plan.share):,} of them"
    lines["to do"] = f"{sum(len(job.runs) for job in jobs):,} runs; batches: {len(jobs):,}"
    trained = [(job, job.program) for job in jobs if job.program]
    programs = {(program, job.batch.width) for job, program in trained}
    lines["compiled programs"] = f"{len(programs):,}"
    if trained:
        lines["devices"] = f"{jax.local_device_count()} × {jax.local_devices()[0].device_kind}"
        memory = max(_device_bytes(plan, program, width) for program, width in programs)
        lines["memory"] = (
            f"about {format_bytes(memory)} a device for the largest batch, "
            f"of a budget of {format_bytes(plan.budget.bytes)}"
        )
        lines["runs per batch"] = f"up to {max(width for _, width in programs):,}"
        lines["disk"] = _disk(plan, trained)
        flops = sum(program.cost.step_flops * job.steps * len(job.runs) for job, program in trained)
        lines |= {"arithmetic": f"{flops:.1e} FLOP, from step 0"} if flops else {}
    facts = [f"{name + ':':<19}{text}" for name, text in lines.items()]
    return "\n".join([*plan.notes, *[""] * bool(plan.notes), *facts])


def _device_bytes(plan: Plan, program: Program, width: int) -> int:
    share = math.ceil(width / jax.local_device_count())
    return program.cost.batch_bytes(min(share, lanes() * plan.budget.runs_at_once(program.cost)))


def _disk(plan: Plan, trained: list[tuple[Job, Program]]) -> str:
    """Batches train one at a time, so the peak is what all keep plus what one needs meanwhile."""
    kept = plan.sweep.config[KEEP_CHECKPOINTS]
    at_rest = [_saved_bytes(plan, job, program, kept) if kept else 0 for job, program in trained]
    busy = [_saved_bytes(plan, job, program, (kept or 2) + 1) for job, program in trained]
    peak = sum(at_rest) + max(during - after for during, after in zip(busy, at_rest, strict=True))
    nearest = next(path for path in (plan.folder.path, *plan.folder.path.parents) if path.exists())
    free = shutil.disk_usage(nearest).free
    text = (
        f"about {format_bytes(sum(at_rest))} of checkpoints, and {format_bytes(peak)} at the peak"
    )
    return text + f". Only {format_bytes(free)} is free: lower {KEEP_CHECKPOINTS}" * (peak > free)


def _saved_bytes(plan: Plan, job: Job, program: Program, kept: int) -> int:
    """Of a batch's snapshots and its last `kept` checkpoints, before compression."""
    times, cost = timetable(plan.sweep.config_of(job.runs[0])), program.cost
    periodic = range(times.checkpoint_every, times.steps, times.checkpoint_every)
    latest = periodic[max(0, len(periodic) + 1 - kept) :]
    snapshots = [step for step in times.snapshot_steps if step < times.steps and step not in latest]
    saves = 1 + len(latest) + len(snapshots)
    weights_only = sum(not times.is_checkpoint(step) for step in snapshots)
    run_bytes = saves * cost.state_bytes - weights_only * cost.optimizer_bytes
    return len(job.runs) * run_bytes + saves * _BYTES_OF_METADATA
