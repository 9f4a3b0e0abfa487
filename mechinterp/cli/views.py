"""What the commands print."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Any

from ..evidence.provisional import mark, with_seeds
from ..reporting.numbers import format_number
from ..sweeps.read.status import Status
from ..sweeps.store.files import read_json
from ..sweeps.store.folder import Folder

if TYPE_CHECKING:
    from ..sweeps.spec.loading import StudyFile


def plot_command(folder: Folder) -> str:
    own_study = "" if folder.read_sweep().source is None else " --study=PATH"
    return f"mechinterp plot {shlex.quote(str(folder.shown))}{own_study}"


def shard_outcome(folder: Folder, shard: str) -> str:
    return (
        f"\n{Status(folder).report(advise=False)}\n\nShard {shard} has finished. When all have, "
        f"`{plot_command(folder)}` draws the figures and claims; merge first if they are "
        "on separate disks."
    )


def outcome(folder: Folder) -> str:
    claims = read_json(folder.path / "claims.json")
    if not all("provisional" in claim for claim in claims):  # stored by an earlier release
        from ..sweeps.read.runs import load

        table = load(folder.path).table
        claims = [with_seeds(claim, table) for claim in claims]
    lines = ["", Status(folder).report(), ""]
    for claim in claims:
        caution = f" ({mark(claim)})" if claim["provisional"] else ""
        lines.append(f"{claim['verdict']:<13}{claim['statement']}{caution}")
        lines.append(f"{'':<13}{_evidence(claim)}")
    if claims:
        lines.append("")
    lines.append(f"Table:   {folder.shown / 'runs.csv'}")
    figures = read_json(folder.path / "figures.json")
    lines += [f"Figure:  {folder.shown / 'figures' / each['name']}.png" for each in figures]
    lines.append(f"Report:  {folder.shown / 'report.html'}")
    return "\n".join(lines)


def study_keys(file: StudyFile, scale: str) -> str:
    from ..sweeps.spec.config import StudyConfig
    from ..training.grids import Grid

    config = StudyConfig(file, scale)
    lines = [f"{file.name} at {scale} scale", f"seeds = {config.seeds}"]
    for grid in config.sweep:
        for axis in Grid.parse(grid, lambda _, value: value).axes:
            shown = [row[0] if len(row) == 1 else row for row in axis.rows[:12]]
            more = f" and {len(axis.rows) - 12:,} more" if len(axis.rows) > 12 else ""
            lines.append(f"sweep {', '.join(axis.keys)} over {shown}{more}")
    return "\n".join(lines + [f"{key} = {value!r}" for key, value in config.values().items()])


def _evidence(claim: dict[str, Any]) -> str:
    if claim["estimate"] is None:
        return str(claim["note"])
    text = format_number(claim["estimate"])
    if claim["interval"]:
        text += " (95% interval {} to {})".format(*map(format_number, claim["interval"]))
    return f"{text}. {claim['note']}".strip()
