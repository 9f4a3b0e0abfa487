"""The `report` command."""

import os
import warnings
from argparse import Namespace
from pathlib import Path

from ..errors import UsageError
from ..reporting.report.page import is_report, write_report
from ..reporting.report.section import Section
from ..sweeps.read.runs import Runs, load, results_of
from .views import plot_command


def report(arguments: Namespace) -> None:
    folders = list({runs.folder: runs for runs in map(load, arguments.folders)}.values())
    default = Path(arguments.folders[0], "report.html") if len(folders) == 1 else "comparison.html"
    out = Path(arguments.out or default).expanduser()
    nearest = next(path for path in out.absolute().parents if path.exists())
    if out.suffix != ".html" or out.is_dir():
        raise UsageError(f"--out takes the name of an .html file; got {out}.")
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write to {out}. Choose another file with --out.")
    if out.exists() and not is_report(out):
        raise UsageError(f"{out} exists and is not a report. Choose another file with --out.")
    write_report(folders, out)
    for runs in folders:
        warn_if_verdicts_lag(runs)
    print(f"Report:  {out}")


def warn_if_verdicts_lag(runs: Runs) -> None:
    if not Section("", runs).is_current:
        command = plot_command(results_of(runs).folder)
        warnings.warn(f"The verdicts lag behind the runs. `{command}` remakes them.", stacklevel=1)
