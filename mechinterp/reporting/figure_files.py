"""A folder's figures, and figures.json, which lists them with their captions."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..errors import UsageError
from ..sweeps.origins.origin import Origin, changes
from ..sweeps.read.runs import Runs, results_of
from ..sweeps.store.files import read_json, replacing, write_json
from ..sweeps.store.outputs_record import OutputsRecord, with_code
from .plot.lost import note_on_figure
from .style import style

_OUT_OF_DATE = "Out of date: the runs or the code have changed since this was drawn. "

# Without dates, the same results give the same bytes.
_METADATA: dict[str, dict[str, Any]] = {"png": {}, "pdf": {"CreationDate": None}}

_Finished = Callable[[str, Origin], tuple[str, Path] | None]


class FigureFiles:
    """One that is not redrawn stays as it is, and is marked if it is out of date."""

    def __init__(
        self, runs: Runs, figures: Mapping[str, Callable[[Runs, Figure], object]], of_runs: Origin
    ) -> None:
        self._runs, self._figures = runs, figures
        self._origins = {name: with_code(of_runs, draw) for name, draw in figures.items()}
        self._record = OutputsRecord(results_of(runs).folder)
        self._list = runs.folder / "figures.json"
        self._captions = {} if self._list.name in self._record.damaged() else _captions(self._list)

    def redraw(self, name: str, width: float, finished: _Finished) -> None:
        """`finished` gives its caption and the folder of its files, if another has drawn it."""
        origin, folder = self._origins[name], self._runs.folder
        with self._record.writing(dict.fromkeys(_files_of(name), origin)):
            if drawn := finished(name, origin):
                caption, source = drawn
                for file in _files_of(name):
                    with replacing(folder / file) as copy:
                        copy.write((source / file).read_bytes())
            else:
                caption = save_figure(self._runs, self._figures[name], width, folder)
            self._captions[name] = caption

    def write_list(self) -> None:
        """Also remove the figures that the study no longer has."""
        dropped = [
            file for name in self._captions.keys() - self._figures for file in _files_of(name)
        ]
        entries, stored = [], self._record.origins()
        for name in [name for name in self._figures if name in self._captions]:
            caption = self._captions[name]
            if changes(stored.get(_files_of(name)[0], {}), self._origins[name]):
                warnings.warn(f"The figure {name} is out of date. `plot` redraws it.", stacklevel=1)
                caption = _OUT_OF_DATE + caption
            entries.append({"name": name, "caption": caption})
        with self._record.writing({file: {} for file in (self._list.name, *dropped)}):
            write_json(self._list, entries)
            for file in dropped:
                (self._runs.folder / file).unlink(missing_ok=True)


def _captions(file: Path) -> dict[str, str]:
    """A name must be no path, since its files may be removed."""
    try:
        entries = [entry for entry in read_json(file) if entry["name"].isidentifier()]
        return {entry["name"]: entry["caption"].removeprefix(_OUT_OF_DATE) for entry in entries}
    except (UsageError, KeyError):  # it is missing, or damaged along with its checksum
        return {}


def _files_of(figure: str) -> list[str]:
    return [f"figures/{figure}.png", f"figures/{figure}.pdf"]


def save_figure(
    runs: Runs, draw: Callable[[Runs, Figure], object], width: float, folder: Path
) -> str:
    """Return its caption: its title, its docstring's first paragraph, and any text it returns."""
    with style():
        figure = Figure(figsize=(width, 0.6 * width), layout="constrained")
        returned = draw(runs, figure)
        note_on_figure(figure, runs)
        if layout := figure.get_layout_engine():  # the slow part: once, not for each format
            layout.execute(figure)
            figure.set_layout_engine(None)
        for suffix, metadata in _METADATA.items():
            with replacing(folder / "figures" / f"{draw.__name__}.{suffix}") as file:
                figure.savefig(file, format=suffix, metadata=metadata)
    about = (inspect.getdoc(draw) or "").partition("\n\n")[0].replace("\n", " ")
    text = "\n".join([figure.get_suptitle(), about, returned if isinstance(returned, str) else ""])
    lines = [line.strip() for line in text.replace(r"\$", "$").splitlines() if line.strip()]
    return " ".join(line if line[-1] in ".?!" else f"{line}." for line in lines)
