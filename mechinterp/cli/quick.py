"""`list` and `status`, which need neither JAX nor pandas."""

from argparse import Namespace

from ..sweeps.bucket.opening import open_folder
from ..sweeps.read.status import Status
from ..sweeps.spec.about import scale_notes, unmarked
from ..sweeps.spec.catalog import built_in_studies, headline
from ..sweeps.spec.loading import load_study
from ..training.grids import Grid

_WIDEST_SETTING = 40


def status(arguments: Namespace) -> None:
    print(Status(open_folder(arguments.folder)).report())


def list_studies(arguments: Namespace) -> None:
    if arguments.study is not None:
        _list_keys(arguments.study, arguments.scale)
        return
    studies = built_in_studies()
    for name, file in studies.items():
        print(f"{name:<{max(map(len, studies))}}  {headline(file)}")


def _list_keys(study: str, scale: str) -> None:
    from ..sweeps.spec.config import StudyConfig  # here, since ml_collections is slow to import

    file = load_study(study)
    config = StudyConfig(file, scale)
    about, costs = file.about, scale_notes(file.header)
    lines = [f"{file.name}: {about.question}".removesuffix(": ")]
    if about.title:
        lines.append(f"After {', '.join(filter(None, [about.title, about.authors, about.url]))}")
    if costs:
        lines += ["", "Scales:", *(f"  {name:<7}{cost}" for name, cost in costs.items())]
    lines += ["", f"At {scale} scale:", f"seeds = {config.seeds}"]
    for grid in config.sweep:
        for axis in Grid.parse(grid, lambda _, value: value).axes:
            shown = [row[0] if len(row) == 1 else row for row in axis.rows[:12]]
            more = f" and {len(axis.rows) - 12:,} more" if len(axis.rows) > 12 else ""
            lines.append(f"sweep {', '.join(axis.keys)} over {shown}{more}")
    settings = {key: f"{key} = {value!r}" for key, value in config.values().items()}
    width = min(max(map(len, settings.values()), default=0), _WIDEST_SETTING)
    for key, setting in settings.items():
        meaning = unmarked(about.keys.get(key, ""))
        lines.append(f"{setting:<{width}}  # {meaning}" if meaning else setting)
    print(*lines, sep="\n")
