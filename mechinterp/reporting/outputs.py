"""Rebuild a folder's top-level files from its tables. Nothing here trains or reads a checkpoint."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..errors import Bounds, NoDataError, RunError, unknown_name
from ..progress import Progress
from ..sweeps.origins.origin import Origin, changes
from ..sweeps.origins.source import source_of
from ..sweeps.read.runs import Runs, results_of
from ..sweeps.read.tables import write_runs_csv
from ..sweeps.spec.loading import describe
from ..sweeps.spec.study import Study
from ..sweeps.store.damage import require_whole_results
from ..sweeps.store.files import read_json, replacing, write_json
from ..sweeps.store.outputs_record import OutputsRecord
from ..training.numerics import fixed_draws
from ..training.outcomes import STATUSES
from .plot.lost import note_on_figure
from .report.page import write_report
from .report.section import progress_digest, runs_origin
from .style import DEFAULT_WIDTH, style

_OUT_OF_DATE = "Out of date: the runs or the code have changed since this was drawn. "

# Without dates, the same results give the same bytes.
_METADATA: dict[str, dict[str, Any]] = {"png": {}, "pdf": {"CreationDate": None}}


def write_outputs(
    runs: Runs,
    study: Study,
    *,
    figure: str | None = None,
    width: float = DEFAULT_WIDTH,
    show_progress: bool,
) -> None:
    """Write runs.csv, summary.json, claims.json, the figures and the report.

    With one `figure`, the summary and the claims are kept if they are current.
    """
    figures = {draw.__name__: draw for draw in study.figures}
    if figure is not None and figure not in figures:
        raise unknown_name("figure", figure, figures)
    Bounds(2, 40).check("The width in inches", width)
    folder = results_of(runs).folder
    folder.require_writable()

    require_whole_results(folder, results_of(runs).counted)  # or a claim gets the blame

    record, of_runs = OutputsRecord(folder), runs_origin(runs)
    results_of(runs).makes_outputs = True
    of_claims = _with_code(of_runs, [study.claims, study.summary])
    of_figures = {name: _with_code(of_runs, draw) for name, draw in figures.items()}
    verdict_files = dict.fromkeys(("claims.json", "summary.json"), of_claims)
    chosen = [figure] if figure else list(figures)
    judges = figure is None or not all(record.is_current(*each) for each in verdict_files.items())
    bar = Progress(
        "Drawing",
        len(chosen) + judges * (len(study.claims) + bool(study.summary)),
        show=show_progress,
    )
    failures: list[tuple[str, Exception]] = []

    def attempt(what: str, action: Callable[..., Any], *arguments: Any) -> Any:
        """One broken figure or claim must not cost the others."""
        try:
            with fixed_draws():
                return action(*arguments)
        except Exception as error:
            failures.append((what, error))
            return None
        finally:
            bar.advance(1)

    def redraw(name: str) -> str:
        with record.writing(dict.fromkeys(_files_of(name), of_figures[name])):
            return _save_figure(runs, figures[name], width)

    with folder.lock(), bar:
        write_runs_csv(folder)
        if judges:
            counts = runs.table["status"].value_counts()
            summary = {"runs": len(runs)} | {status: counts.get(status, 0) for status in STATUSES}
            if study.summary:
                summary |= attempt("The summary", _summary, study.summary, runs) or {}
            # One that cannot be judged here, as in an export without weights, may still be current.
            is_current = record.is_current("claims.json", of_claims)
            stored = (
                {each["id"]: each for each in read_json(folder.path / "claims.json")}
                if is_current
                else {}
            )
            ids = [getattr(claim, "id", claim) for claim in study.claims]
            tried = [
                attempt(f"The claim {name}", claim, runs) or stored.get(name)
                for name, claim in zip(ids, study.claims, strict=True)
            ]
            with record.writing(verdict_files):
                write_json(folder.path / "claims.json", [claim for claim in tried if claim])
                write_json(
                    folder.path / "summary.json", summary | {"progress": progress_digest(runs)}
                )
        captions = _stored_captions(record, folder.path)
        for name in chosen:
            if (caption := attempt(f"The figure {name}", redraw, name)) is not None:
                captions[name] = caption
        for name in captions.keys() - figures.keys():
            with record.writing({file: {} for file in _files_of(name)}):
                for file in _files_of(name):
                    (folder.path / file).unlink(missing_ok=True)
        _list_figures(record, folder.path, captions, of_figures)
        write_report([runs], folder.path / "report.html")
    if failures:
        lines = [f"{what} failed: {describe(error)}" for what, error in failures]
        if not (runs.table["status"] == "done").any():
            lines.append("No run has finished, which may be the cause.")
        raise RunError("\n".join(lines)) from failures[0][1]


def _summary(summarize: Callable[[Runs], Mapping[str, Any]], runs: Runs) -> Mapping[str, Any]:
    try:
        return summarize(runs)
    except NoDataError as missing:
        return {"note": str(missing)}


def _with_code(origin: Origin, code: object) -> Origin:
    return {**origin, "the code": {"source": [source_of(code).text_and_data]}}


def _files_of(figure: str) -> list[str]:
    return [f"figures/{figure}.png", f"figures/{figure}.pdf"]


def _list_figures(
    record: OutputsRecord,
    folder: Path,
    captions: Mapping[str, str | None],
    origins: Mapping[str, Origin],
) -> None:
    """Write figures.json. A figure that was left as it was may be out of date."""
    entries, stored = [], record.origins()
    for name, origin in origins.items():
        if (caption := captions.get(name)) is None:
            continue
        if changes(stored.get(_files_of(name)[0], {}), origin):
            warnings.warn(f"The figure {name} is out of date. `plot` redraws it.", stacklevel=1)
            caption = _OUT_OF_DATE + caption
        entries.append({"name": name, "caption": caption})
    with record.writing({"figures.json": {}}):
        write_json(folder / "figures.json", entries)


def _stored_captions(record: OutputsRecord, folder: Path) -> dict[str, str]:
    file = folder / "figures.json"
    if not file.exists() or file.name in record.damaged():
        return {}
    entries = [entry for entry in read_json(file) if entry["name"].isidentifier()]
    return {entry["name"]: entry["caption"].removeprefix(_OUT_OF_DATE) for entry in entries}


def _save_figure(runs: Runs, draw: Callable[[Runs, Figure], object], width: float) -> str:
    """Return its caption: its title, and the first paragraph of its function's docstring."""
    with style():
        figure = Figure(figsize=(width, 0.6 * width), layout="constrained")
        draw(runs, figure)
        note_on_figure(figure, runs)
        if layout := figure.get_layout_engine():  # the slow part: once, not for each format
            layout.execute(figure)
            figure.set_layout_engine(None)
        for suffix, metadata in _METADATA.items():
            with replacing(runs.folder / "figures" / f"{draw.__name__}.{suffix}") as file:
                figure.savefig(file, format=suffix, metadata=metadata)
    about = (inspect.getdoc(draw) or "").partition("\n\n")[0].replace("\n", " ")
    lines = [*figure.get_suptitle().replace(r"\$", "$").splitlines(), about]
    return " ".join(line if line[-1] in ".?!" else f"{line}." for line in lines if line)
