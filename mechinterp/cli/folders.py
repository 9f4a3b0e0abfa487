"""The commands that work on folders which have been run."""

import os
import warnings
from argparse import Namespace
from pathlib import Path

from ..errors import RunError, UsageError, is_address, require_local, unknown_name
from ..reporting.outputs import DEFAULT_WIDTH, write_outputs
from ..reporting.report.page import is_report, write_report
from ..reporting.report.section import Section
from ..sweeps.bucket.opening import open_folder
from ..sweeps.read import measuring
from ..sweeps.read.results import Results
from ..sweeps.read.runs import Runs, load, results_of
from ..sweeps.read.status import Status
from ..sweeps.read.tables import write_runs_csv
from ..sweeps.spec.loading import describe, import_user_file, load_study
from ..sweeps.spec.measure import Measure, as_measure
from ..sweeps.store.export import export as export_folder
from ..sweeps.store.folder import Folder
from ..sweeps.store.measure_versions import record_unchanged, require_renewable
from ..sweeps.store.merge import merge as merge_folders
from .views import outcome, plot_command


def analyze(arguments: Namespace) -> None:
    file = None if arguments.study is None else load_study(arguments.study)
    results = Results(open_folder(arguments.folder), file)
    results.warn_of_damage()
    with_study = results.has_study or not arguments.measure
    measures = results.file.study.named_measures if with_study else []
    study_names = [measure.name for measure in measures]
    for reference in arguments.measure:
        path, _, name = reference.rpartition(":")
        if not path.endswith(".py"):
            raise UsageError(f"--measure takes FILE.py:NAME; got {reference!r}.")
        names = vars(import_user_file(Path(path))[0])
        if name not in names:
            raise unknown_name(f"name in {path}:", name, [n for n in names if n[0] != "_"])
        measures.append(as_measure(names[name], name=getattr(names[name], "name", name)))
        results.require_not_built_in(measures[-1])
    with results.folder.uploading():
        count = _measure(results, measures, study_names if with_study else None)
    if count:
        print(f"Computed {count:,} values. `{plot_command(results.folder)}` redraws with them.")
    else:
        print("All measures are current.")


def _measure(results: Results, measures: list[Measure], study_names: list[str] | None) -> int:
    if study_names is not None:
        results.folder.set_study_measures(study_names)
        record_unchanged(results, results.file)
        require_renewable(results, results.file)
    try:
        count = measuring.analyze(results, measures, results.specs, show_progress=True)
    except (UsageError, RunError):
        raise
    except Exception as error:
        raise RunError(f"A measure raised {describe(error)}") from error
    if (study_names is not None and measuring.finish_trained_groups(results)) or count:
        write_runs_csv(results.folder)
    return count


def plot(arguments: Namespace) -> None:
    runs = load(arguments.folder, arguments.study)
    width = DEFAULT_WIDTH if arguments.width is None else arguments.width
    results = results_of(runs)
    if arguments.study is None:  # else `load` has
        results.warn_of_outdated_measures()
    with results.folder.uploading():
        write_outputs(runs, results.file, figure=arguments.figure, width=width, show_progress=True)
    print(outcome(results.folder))


def report(arguments: Namespace) -> None:
    folders = list({runs.folder: runs for runs in map(load, arguments.folders)}.values())
    require_local("--out", arguments.out)
    default = Path(arguments.folders[0], "report.html") if len(folders) == 1 else "comparison.html"
    if is_address(default):
        default = "report.html"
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
        _warn_if_verdicts_lag(runs)
    print(f"Report:  {out}")


def export(arguments: Namespace) -> None:
    destination = Folder(arguments.destination)
    export_folder(open_folder(arguments.folder), destination)
    _finish_copy(destination)
    write_report([load(destination.path)], destination.path / "report.html")
    _warn_if_verdicts_lag(load(arguments.folder))
    print(f"Exported to {arguments.destination}")


def merge(arguments: Namespace) -> None:
    destination = open_folder(arguments.destination)
    sources = [open_folder(path) for path in arguments.folders]
    with destination.uploading():
        merge_folders(destination, sources)
        _finish_copy(destination)
    print(Status(destination).report())
    print(f"`{plot_command(destination)}` draws the figures and claims.")


def _finish_copy(folder: Folder) -> None:
    write_runs_csv(folder)
    if folder.read_sweep().exported:
        folder.remove_working_files()


def _warn_if_verdicts_lag(runs: Runs) -> None:
    if not Section("", runs).is_current:
        command = plot_command(results_of(runs).folder)
        warnings.warn(f"The verdicts lag behind the runs. `{command}` remakes them.", stacklevel=1)
