"""What the commands print."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from ..progress import format_seconds
from ..sweeps.batch import STATUSES
from ..sweeps.files import read_json
from ..sweeps.folder import Folder

if TYPE_CHECKING:
    from ..sweeps.loading import StudyFile

_MOST_LINES = 10


def folder_status(folder: Folder) -> str:
    batches, sweep = folder.batches(), folder.read_sweep()
    steps = {run.id: sweep.steps_of(run) for run in sweep.runs}
    statuses, reached = dict.fromkeys(steps, "pending"), dict.fromkeys(steps, 0)
    running, failed, diverged, seconds, flops = [], [], [], 0.0, 0.0
    for batch in batches:
        progress, total = batch.read_progress(), steps[batch.run_ids[0]]
        status = batch.status(progress, total)
        statuses |= dict.fromkeys(batch.run_ids, status) | dict.fromkeys(
            progress.diverged, "diverged"
        )
        reached |= dict.fromkeys(batch.run_ids, progress.step)
        seconds, flops = seconds + progress.seconds, flops + (progress.flops or 0)
        diverged += [f"{name} diverged by step {at:,}" for name, at in progress.diverged.items()]
        if status == "running":
            running.append(
                f"batch {batch.name} is running, saved at {progress.step:,} of {total:,}"
            )
        elif status == "failed":
            failed.append(f"batch {batch.name} failed: {progress.error}")

    counts = Counter(statuses.values())
    lines = [
        f"{sweep.study} at {sweep.scale} scale{' (an export)' * sweep.exported}",
        f"{len(steps):,} runs: " + ", ".join(f"{counts[s]:,} {s}" for s in STATUSES if counts[s]),
    ]
    if total := sum(steps.values()):
        share = 100 * sum(reached.values()) // total
        cost = f"{format_seconds(seconds)} of training" + f" ({flops:.1e} FLOP)" * bool(flops)
        lines.append(f"{share}% of all steps saved, in {cost}")
    for details in (running, failed, diverged):
        lines += details[:_MOST_LINES]
        if len(details) > _MOST_LINES:
            lines.append(f"and {len(details) - _MOST_LINES:,} more")
    if not running and not sweep.exported and counts["pending"] + counts["failed"]:
        lines.append("Nothing is running. The command that began it, given again, resumes it.")
    return "\n".join(lines)


def outcome(folder: Folder) -> str:
    claims = read_json(folder.path / "claims.json")
    lines = ["", folder_status(folder), ""]
    for claim in claims:
        lines.append(f"{claim['verdict']:<13}{claim['statement']}")
        lines.append(f"{'':<13}{_evidence(claim)}")
    lines += [""] * bool(claims)
    lines.append(f"Table:   {folder.shown / 'runs.csv'}")
    lines += [f"Figure:  {folder.shown / 'figures' / file.name}" for file in _figures(folder)]
    return "\n".join(lines)


def study_keys(file: StudyFile, scale: str) -> str:
    from ..sweeps.axes import Grid
    from ..sweeps.config import StudyConfig

    config = StudyConfig(file, scale)
    lines = [f"{file.name} at {scale} scale", f"seeds = {config.seeds}"]
    for grid in config.sweep:
        for axis in Grid.parse(grid, lambda _, value: value).axes:
            shown = [row[0] if len(row) == 1 else row for row in axis.rows[:12]]
            more = f" and {len(axis.rows) - 12:,} more" * (len(axis.rows) > 12)
            lines.append(f"sweep {', '.join(axis.keys)} over {shown}{more}")
    return "\n".join(lines + [f"{key} = {value!r}" for key, value in config.values().items()])


def _figures(folder: Folder) -> list[Any]:
    return sorted(folder.path.glob("figures/*.png"))


def _evidence(claim: dict[str, Any]) -> str:
    if claim["estimate"] is None:
        return str(claim["note"])
    text = _number(claim["estimate"])
    if claim["interval"]:
        text += " (95% interval {} to {})".format(*map(_number, claim["interval"]))
    return f"{text}. {claim['note']}".strip()


def _number(value: float) -> str:
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1000 else f"{value:.3g}"
