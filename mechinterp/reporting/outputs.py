"""Rebuild a folder's top-level files from its tables. Nothing here trains or reads a checkpoint."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..errors import Bounds, NoDataError, RunError, unknown_name
from ..progress import Progress
from ..sweeps.batch import STATUSES
from ..sweeps.files import read_json, replacing, write_json
from ..sweeps.loading import describe
from ..sweeps.runs import Runs
from ..sweeps.study import Study
from ..sweeps.tables import write_runs_csv
from .report.page import write_report
from .report.section import Section, progress_digest
from .style import DEFAULT_WIDTH, style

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
    folder = runs._results.folder
    folder.require_writable()

    chosen = [figure] if figure else list(figures)
    judges = figure is None or not Section("", runs).is_current
    bar = Progress(
        "Drawing",
        len(chosen) + judges * (len(study.claims) + bool(study.summary)),
        show=show_progress,
    )
    failures: list[tuple[str, Exception]] = []

    def attempt(what: str, action: Callable[..., Any], *arguments: Any) -> Any:
        """One broken figure or claim must not cost the others."""
        try:
            return action(*arguments)
        except Exception as error:
            failures.append((what, error))
            return None
        finally:
            bar.advance(1)

    with folder.lock(), bar:
        write_runs_csv(folder)
        if judges:
            counts = runs.table["status"].value_counts()
            summary = {"runs": len(runs)} | {status: counts.get(status, 0) for status in STATUSES}
            if study.summary:
                summary |= attempt("The summary", _summary, study.summary, runs) or {}
            tried = [attempt(f"The claim {getattr(c, 'id', c)}", c, runs) for c in study.claims]
            write_json(folder.path / "claims.json", [claim for claim in tried if claim])
            write_json(folder.path / "summary.json", summary | {"progress": progress_digest(runs)})
        captions = _stored_captions(folder.path / "figures.json") if figure else {}
        for name in chosen:
            captions[name] = attempt(f"The figure {name}", _save_figure, runs, figures[name], width)
        drawn = [name for name in figures if captions.get(name) is not None]
        entries = [{"name": name, "caption": captions[name]} for name in drawn]
        write_json(folder.path / "figures.json", entries)
        write_report([runs], folder.path / "report.html")
    if failures:
        lines = [f"{what} failed: {describe(error)}" for what, error in failures]
        raise RunError("\n".join(lines)) from failures[0][1]


def _summary(summarize: Callable[[Runs], Mapping[str, Any]], runs: Runs) -> Mapping[str, Any]:
    try:
        return summarize(runs)
    except NoDataError as missing:
        return {"note": str(missing)}


def _stored_captions(file: Path) -> dict[str, str]:
    return {entry["name"]: entry["caption"] for entry in read_json(file)} if file.exists() else {}


def _save_figure(runs: Runs, draw: Callable[[Runs, Figure], object], width: float) -> str:
    """Return its caption: its title, and the first paragraph of its function's docstring."""
    with style():
        figure = Figure(figsize=(width, 0.6 * width), layout="constrained")
        draw(runs, figure)
        if layout := figure.get_layout_engine():  # the slow part: once, not for each format
            layout.execute(figure)
            figure.set_layout_engine(None)
        for suffix, metadata in _METADATA.items():
            with replacing(runs.folder / "figures" / f"{draw.__name__}.{suffix}") as file:
                figure.savefig(file, format=suffix, metadata=metadata)
    about = (inspect.getdoc(draw) or "").partition("\n\n")[0].replace("\n", " ")
    lines = [*figure.get_suptitle().replace(r"\$", "$").splitlines(), about]
    return " ".join(line if line[-1] in ".?!" else f"{line}." for line in lines if line)
