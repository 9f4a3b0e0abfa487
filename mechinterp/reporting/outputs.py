"""Rebuild a folder's top-level files from its tables. Nothing here trains or reads a checkpoint."""

from collections.abc import Callable, Mapping
from typing import Any

from matplotlib.figure import Figure

from ..errors import Bounds, NoDataError, RunError, unknown_name
from ..sweeps.batch import STATUSES
from ..sweeps.files import replacing, write_json
from ..sweeps.loading import describe
from ..sweeps.runs import Runs
from ..sweeps.study import Study
from ..sweeps.tables import write_runs_csv
from .style import DEFAULT_WIDTH, style

# Without dates, the same results give the same bytes.
_METADATA: dict[str, dict[str, Any]] = {"png": {}, "pdf": {"CreationDate": None}}


def write_outputs(
    runs: Runs, study: Study, *, figure: str | None = None, width: float = DEFAULT_WIDTH
) -> list[Mapping[str, Any]]:
    """Write runs.csv, summary.json, claims.json and the figures. Return the claims."""
    figures = {draw.__name__: draw for draw in study.figures}
    if figure is not None and figure not in figures:
        raise unknown_name("figure", figure, figures)
    Bounds(2, 40).check("The width in inches", width)
    folder = runs._results.folder
    folder.require_writable()

    failures: list[tuple[str, Exception]] = []

    def attempt(what: str, action: Callable[..., Any], *arguments: Any) -> Any:
        """One broken figure or claim must not cost the others."""
        try:
            return action(*arguments)
        except Exception as error:
            failures.append((what, error))
            return None

    with folder.lock():
        write_runs_csv(folder)
        counts = runs.table["status"].value_counts()
        summary = {"runs": len(runs)} | {status: counts.get(status, 0) for status in STATUSES}
        if study.summary:
            summary |= attempt("The summary", _summary, study.summary, runs) or {}
        write_json(folder.path / "summary.json", summary)
        tried = [attempt(f"The claim {getattr(c, 'id', c)}", c, runs) for c in study.claims]
        claims = [claim for claim in tried if claim]
        write_json(folder.path / "claims.json", claims)
        for name, draw in figures.items():
            if figure in (None, name):
                attempt(f"The figure {name}", _save_figure, runs, draw, width)
    if failures:
        lines = [f"{what} failed: {describe(error)}" for what, error in failures]
        raise RunError("\n".join(lines)) from failures[0][1]
    return claims


def _summary(summarize: Callable[[Runs], Mapping[str, Any]], runs: Runs) -> Mapping[str, Any]:
    try:
        return summarize(runs)
    except NoDataError as missing:
        return {"note": str(missing)}


def _save_figure(runs: Runs, draw: Callable[[Runs, Figure], object], width: float) -> None:
    with style():
        figure = Figure(figsize=(width, 0.6 * width), layout="constrained")
        draw(runs, figure)
        if layout := figure.get_layout_engine():  # the slow part: once, not for each format
            layout.execute(figure)
            figure.set_layout_engine(None)
        for suffix, metadata in _METADATA.items():
            with replacing(runs.folder / "figures" / f"{draw.__name__}.{suffix}") as file:
                figure.savefig(file, format=suffix, metadata=metadata)
