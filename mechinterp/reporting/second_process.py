"""A second process that draws a study's figures from the last, while this one begins at the first.

Drawing is all Python, so a thread would gain nothing. Nobody waits for that process: a figure that
it has not finished in time, for whatever reason, is drawn here.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from ..machine import usable_cores
from ..sweeps.origins.origin import Origin
from ..sweeps.read.results import Results
from ..sweeps.read.runs import Runs, results_of
from ..sweeps.spec.catalog import built_in_studies
from ..sweeps.store.files import read_json, write_json
from ..sweeps.store.folder import Folder
from ..sweeps.store.outputs_record import with_code
from .report.section import runs_origin

_FIGURES_WORTH_A_PROCESS = 5


class SecondProcess:
    """Only for a built-in study, since a user's file must not be run a second time unasked."""

    def __init__(self, runs: Runs, names: Sequence[str], width: float) -> None:
        self._cleanup = contextlib.ExitStack()
        self._scratch: Path | None = None
        if (
            len(names) >= _FIGURES_WORTH_A_PROCESS
            and usable_cores() > 1
            and results_of(runs).sweep.study in built_in_studies()
            and "matplotlib" not in sys.modules  # or its settings may have been changed
        ):
            with contextlib.suppress(OSError):
                self._start(runs.folder, names, width)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def finished(self, name: str, origin: Origin) -> tuple[str, Path] | None:
        """The figure's caption and where its files are, if it is of these runs and this code."""
        if self._scratch is None or not (note := self._scratch / f"{name}.json").exists():
            return None
        drawn = read_json(note)
        return (drawn["caption"], self._scratch) if drawn["origin"] == origin else None

    def _start(self, folder: Path, names: Sequence[str], width: float) -> None:
        self._scratch = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        words = [str(each) for each in (folder, self._scratch, width, *reversed(names))]
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *words],
            env=os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)


def draw_figures(folder: str, scratch: str, width: str, *names: str) -> None:
    """It ends at one that fails, warns or needs JAX, which is for the first process to handle."""
    from .figure_files import save_figure

    results = Results(Folder(folder))
    results.makes_outputs = True
    runs = Runs(results)
    figures, of_runs = (
        {each.__name__: each for each in results.file.study.figures},
        runs_origin(runs),
    )
    origins = {name: with_code(of_runs, figures[name]) for name in names}
    for name in names:
        with warnings.catch_warnings(record=True) as warned:
            caption = save_figure(runs, figures[name], float(width), Path(scratch))
        if warned or "jax" in sys.modules:
            return
        write_json(Path(scratch, f"{name}.json"), {"caption": caption, "origin": origins[name]})


if __name__ == "__main__":
    draw_figures(*sys.argv[1:])
