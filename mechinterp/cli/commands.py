"""What each command does. Each imports what it needs, so the quick ones stay quick."""

import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import RunError, UsageError, require_integer, unknown_name
from ..sweeps import interrupts
from ..sweeps.catalog import built_in_studies, headline
from ..training.seeds import resolve_seeds


def list_studies(arguments: Namespace) -> None:
    if arguments.study is None:
        studies = built_in_studies()
        for name, file in studies.items():
            print(f"{name:<{max(map(len, studies))}}  {headline(file)}")
        return
    from ..sweeps.loading import load_study
    from .views import study_keys

    print(study_keys(load_study(arguments.study), arguments.scale))


def run(arguments: Namespace) -> None:
    # From the very start: an exception raised by a signal in the middle of an import can be lost.
    with interrupts.deferred():
        seeds = None if arguments.seeds is None else _seeds(arguments.seeds)
        from ..sweeps.loading import load_study

        file = load_study(arguments.study)
        from ..pipeline import carry_out
        from ..sweeps.plan import Plan
        from ..sweeps.request import Request
        from ..training.packing import Budget
        from .views import outcome

        axes = {key: _axis_values(text) for key, text in arguments.sweep.items()}
        points = None if arguments.points is None else Path(arguments.points).expanduser()
        request = Request(arguments.scale, seeds, arguments.config, axes, points)
        budget = Budget(arguments.memory_gb, arguments.runs_per_batch)
        plan = Plan(file, request, arguments.out, budget, arguments.allow_changed_source)
        print(plan.describe(), flush=True)
        if not arguments.dry_run:
            carry_out(plan, progress=True)
            print(outcome(plan.folder))


def status(arguments: Namespace) -> None:
    from ..sweeps.folder import Folder
    from .views import folder_status

    print(folder_status(Folder(arguments.folder)))


def analyze(arguments: Namespace) -> None:
    from ..sweeps import analyze as stage
    from ..sweeps.loading import describe, import_user_file
    from ..sweeps.measure import as_measure
    from ..sweeps.runs import load
    from ..sweeps.tables import write_runs_csv

    results = load(arguments.folder, arguments.study)._results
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
    try:
        count = stage.analyze(results, measures, results.specs, show_progress=True)
    except (UsageError, RunError):
        raise
    except Exception as error:
        raise RunError(f"A measure raised {describe(error)}") from error
    if (with_study and stage.finish_trained_batches(results)) or count:
        write_runs_csv(results.folder)
    print(
        f"Computed {count:,} values, now in the tables." if count else "All measures are current."
    )


def plot(arguments: Namespace) -> None:
    from ..reporting.outputs import write_outputs
    from ..reporting.style import DEFAULT_WIDTH
    from ..sweeps.runs import load
    from .views import outcome

    runs = load(arguments.folder, arguments.study)
    width = DEFAULT_WIDTH if arguments.width is None else arguments.width
    write_outputs(runs, runs._results.file.study, figure=arguments.figure, width=width)
    print(outcome(runs._results.folder))


def export(arguments: Namespace) -> None:
    from ..sweeps import export as stage
    from ..sweeps.folder import Folder

    stage.export(Folder(arguments.folder), Folder(arguments.destination))
    print(f"Exported to {arguments.destination}")


def inspect(arguments: Namespace) -> None:
    from .inspecting import inspect_checkpoint

    inspect_checkpoint(arguments)


BY_NAME: dict[str, Callable[[Namespace], None]] = {
    "list": list_studies,
    "run": run,
    "status": status,
    "analyze": analyze,
    "plot": plot,
    "export": export,
    "inspect": inspect,
}


def _seeds(text: str) -> Sequence[int]:
    if not (match := re.fullmatch(r"(?:(-?\d+):)?(-?\d+)", text.strip())):
        raise UsageError(f"--seeds takes a count N or a range A:B; got {text!r}.")
    if match[1] is None:
        return resolve_seeds(int(match[2]))
    require_integer(f"The number of seeds in {text}", int(match[2]) - int(match[1]), 1, 2**63)
    return resolve_seeds(range(int(match[1]), int(match[2])))


def _axis_values(text: str) -> list[str]:
    """Split at commas, except those inside a tuple's parentheses."""
    inner = text.strip().removeprefix("[").removesuffix("]")
    return [value.strip() for value in re.split(r",(?![^(]*\))", inner) if value.strip()]
