"""`read_recordings`: any of the formats, as sessions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import Bounds, UsageError, require_local
from ..names import find_name
from ..refusals import require_count
from ..tables.table import table_files
from .nwb import read_nwb
from .rasters import read_rasters
from .session import UNNAMED, Recordings, Settings
from .trial_table import read_trial_table

_MAX_FILES = 20_000
_READERS = {".nwb": read_nwb, ".mat": read_rasters}
_UNUSED = {".nwb": ("subject", "day"), ".mat": ("neurons", "trials"), "table": ("event", "window")}


def read_recordings(
    path: str | Path,
    *,
    event: str = "",
    window: Sequence[float] = (),
    subject: str = "",
    day: str = "",
    neurons: Sequence[str] = (),
    not_neurons: Sequence[str] = (),
    trials: str = "",
    **table_options: Any,
) -> Recordings:
    """Read a folder of NWB files or of MAT rasters, with its subfolders, or one table of trials.

    A file or a session that cannot be read is listed in `skipped`, and the others go on.

    Args:
        path: the folder, one such file, or the table.
        event: what spikes are aligned to. For NWB, a column of the trials or a sum of columns. For
            rasters, its bin from 0, which by default is the file's own.
        window: seconds from the event. The first edge is included, and the second is not. By
            default 0.1 to 0.6, or to the end of a raster that is shorter.
        subject: the field of a raster or the column of a table that names the animal. By default
            one with a usual name, such as "mouse".
        day: the field or the column that holds the day. By default one with a usual name, such as
            "date".
        neurons: a table's columns that are neurons, as patterns such as "unit_*". For NWB,
            conditions on the units, such as "quality=good".
        not_neurons: columns of a table that are no neurons, though they may hold numbers.
        trials: which table of trials, if an NWB file or a folder has several.
        table_options: passed on to `read_table`, such as `sheet`.
    """
    for edge in window:
        Bounds(-60, 60).check("Each edge of the window, in seconds,", edge)
    if len(window) and (len(window) != 2 or window[0] >= window[1]):
        raise UsageError(f"The window must be two rising times in seconds; got {tuple(window)}.")
    require_local("The recordings' path", path)
    source = Path(path).expanduser()
    if not source.exists():
        raise UsageError(f"Cannot read {path}: there is no such file or folder.")
    settings = Settings(
        str(event), tuple(window), subject, day, neurons, not_neurons, table_options, trials
    )
    files = [source] if source.is_file() else _files(source, trials)
    kind = files[0].suffix.lower() if files[0].suffix.lower() in _READERS else "table"
    if trials and kind == "table" and source.is_file():
        raise UsageError("data.trials has no meaning for one table. For a sheet, set data.sheet.")
    for key in _UNUSED[kind]:
        if getattr(settings, key):
            raise UsageError(f"data.{key} has no meaning for a {kind} file. Leave it out.")
    found = (
        read_trial_table(files[0], settings) if kind == "table" else _READERS[kind](files, settings)
    )
    if any(session.subject == UNNAMED for session in found.sessions):
        found.note("Sessions that name no subject are taken as ONE animal's. See data.subject.")
    if not found.sessions:
        reasons = [f"{name}: {reason}" for name, reason in list(found.skipped.items())[:5]]
        raise UsageError("\n".join([f"No session could be read from {path}.", *reasons]))
    found.sessions.sort(key=lambda session: (session.subject, session.day))
    return found


def _files(folder: Path, trials: str) -> list[Path]:
    files = []
    for file in folder.rglob("*"):
        is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if file.suffix.lower() in _READERS and not is_hidden:
            files.append(file)
            require_count(len(files), _MAX_FILES, f"The files in {folder}")
    kinds = {file.suffix.lower() for file in files}
    if not kinds and (tables := [file.name for file in table_files(folder)]):
        if not trials:
            raise UsageError(
                f"{folder} has no .nwb or .mat files. Name a folder that has, or choose a table of "
                f"trials with data.trials: {', '.join(tables)}."
            )
        return [folder / find_name(trials, tables, "table of trials")]
    if len(kinds) != 1:
        raise UsageError(
            f"{folder} has {'both .nwb and' if kinds else 'no .nwb or'} .mat files. Name a folder "
            "of one kind, or the file of a table."
        )
    return sorted(files)
