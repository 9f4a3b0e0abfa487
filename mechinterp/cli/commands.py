"""What each command does. Each imports what it needs, so the quick ones stay quick."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from .. import interrupts
from ..errors import RunError, UsageError, unknown_name
from ..sweeps.read.status import Status
from ..sweeps.spec.catalog import built_in_studies, headline
from ..sweeps.store.folder import Folder
from .planning import checked_seeds, planned


def list_studies(arguments: Namespace) -> None:
    if arguments.study is None:
        studies = built_in_studies()
        for name, file in studies.items():
            print(f"{name:<{max(map(len, studies))}}  {headline(file)}")
        return
    from ..sweeps.spec.loading import load_study
    from .views import study_keys

    print(study_keys(load_study(arguments.study), arguments.scale))


def run(arguments: Namespace) -> None:
    # From the very start: an exception raised by a signal in the middle of an import can be lost.
    with interrupts.deferred():
        from ..sweeps.plan.shards import Shard
        from ..sweeps.spec.loading import load_study

        checked_seeds(arguments)  # these three fail before the slow imports
        shard = None if arguments.shard is None else Shard.parse(arguments.shard)
        file = load_study(arguments.study)
        from ..pipeline import run_plan
        from ..reporting.tensorboard import tensorboard
        from ..sweeps.plan.summary import summarize
        from ..training.devices.memory import MemoryLimit
        from .views import outcome, shard_outcome

        callback = None if arguments.tensorboard is None else tensorboard(arguments.tensorboard)
        plan = planned(
            file, arguments, MemoryLimit(arguments.memory_gb, arguments.runs_per_batch), shard
        )
        print(summarize(plan), flush=True)
        if not arguments.dry_run:
            run_plan(plan, callback, progress=True)
            print(shard_outcome(plan.folder, str(shard)) if shard else outcome(plan.folder))


def launch(arguments: Namespace) -> None:
    from . import launching

    launching.launch(arguments)


def status(arguments: Namespace) -> None:
    print(Status(Folder(arguments.folder)).report())


def merge(arguments: Namespace) -> None:
    from ..sweeps.store import merge as stage
    from .views import plot_command

    destination = Folder(arguments.destination)
    stage.merge(destination, [Folder(path) for path in arguments.folders])
    _finish_copy(destination)
    print(Status(destination).report())
    print(f"`{plot_command(destination)}` draws the figures and claims.")


def analyze(arguments: Namespace) -> None:
    from ..sweeps.read import measuring
    from ..sweeps.read.results import Results
    from ..sweeps.read.tables import write_runs_csv
    from ..sweeps.spec.loading import describe, import_user_file, load_study
    from ..sweeps.spec.measure import as_measure
    from ..sweeps.store.measure_versions import record_unchanged, require_renewable
    from .views import plot_command

    file = None if arguments.study is None else load_study(arguments.study)
    results = Results(Folder(arguments.folder), file)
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
    if with_study:
        results.folder.set_study_measures(study_names)
        record_unchanged(results, results.file)
        require_renewable(results, results.file)
    try:
        count = measuring.analyze(results, measures, results.specs, show_progress=True)
    except (UsageError, RunError):
        raise
    except Exception as error:
        raise RunError(f"A measure raised {describe(error)}") from error
    if (with_study and measuring.finish_trained_groups(results)) or count:
        write_runs_csv(results.folder)
    if count:
        print(f"Computed {count:,} values. `{plot_command(results.folder)}` redraws with them.")
    else:
        print("All measures are current.")


def plot(arguments: Namespace) -> None:
    from ..reporting.outputs import write_outputs
    from ..reporting.style import DEFAULT_WIDTH
    from ..sweeps.read.runs import load, results_of
    from .views import outcome

    runs = load(arguments.folder, arguments.study)
    width = DEFAULT_WIDTH if arguments.width is None else arguments.width
    results = results_of(runs)
    if arguments.study is None:  # else `load` has
        results.warn_of_outdated_measures()
    write_outputs(
        runs, results.file.study, figure=arguments.figure, width=width, show_progress=True
    )
    print(outcome(results.folder))


def report(arguments: Namespace) -> None:
    from . import reporting

    reporting.report(arguments)


def export(arguments: Namespace) -> None:
    from ..reporting.report.page import write_report
    from ..sweeps.read.runs import load
    from ..sweeps.store import export as stage
    from .reporting import warn_if_verdicts_lag

    destination = Folder(arguments.destination)
    stage.export(Folder(arguments.folder), destination)
    _finish_copy(destination)
    write_report([load(destination.path)], destination.path / "report.html")
    warn_if_verdicts_lag(load(arguments.folder))
    print(f"Exported to {arguments.destination}")


def inspect(arguments: Namespace) -> None:
    from .inspecting import inspect_checkpoint

    inspect_checkpoint(arguments)


def new(arguments: Namespace) -> None:
    from .scaffold import new_experiment

    new_experiment(arguments.folder)


def _finish_copy(folder: Folder) -> None:
    from ..sweeps.read.tables import write_runs_csv

    write_runs_csv(folder)
    if folder.read_sweep().exported:
        folder.remove_working_files()


BY_NAME: dict[str, Callable[[Namespace], None]] = {
    "list": list_studies,
    "run": run,
    "launch": launch,
    "status": status,
    "merge": merge,
    "analyze": analyze,
    "plot": plot,
    "report": report,
    "export": export,
    "inspect": inspect,
    "new": new,
}
