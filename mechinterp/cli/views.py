"""What the commands print."""

import shlex
import textwrap

from ..reporting.report.section import Section
from ..sweeps.read.runs import load
from ..sweeps.read.status import Status
from ..sweeps.store.folder import Folder

_WIDTH = 100


def plot_command(folder: Folder) -> str:
    own_study = "" if folder.read_sweep().source is None else " --study=PATH"
    return f"mechinterp plot {shlex.quote(str(folder.shown))}{own_study}"


def shard_outcome(folder: Folder, shard: str) -> str:
    folder.refresh()
    merging = "; merge first if they are on separate disks" if folder.shares_locks else ""
    return (
        f"\n{Status(folder).report(advise=False)}\n\nShard {shard} has finished. When all have, "
        f"`{plot_command(folder)}` draws the figures and claims{merging}."
    )


def outcome(folder: Folder) -> str:
    """What was found, once. The report has the detail."""
    section = Section("", load(folder.path))
    tally = f"{section.tally} {section.lost_runs}" if section.tally else ""
    ending = [("Finding:", section.finding), ("Claims:", tally)]
    lines = ["", Status(folder).report(), ""]
    for label, text in ending:
        # A flag that the text suggests stays in one piece.
        wrapper = textwrap.TextWrapper(_WIDTH, f"{label:<9}", " " * 9, break_on_hyphens=False)
        lines += wrapper.wrap(text)
    return "\n".join([*lines, f"Report:  {folder.shown}/report.html"])
