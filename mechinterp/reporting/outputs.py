"""Rebuild a folder's top-level files from its tables. Nothing here trains or reads a checkpoint."""

from collections.abc import Callable, Mapping
from typing import Any

from ..errors import Bounds, NoDataError, RunError, unknown_name
from ..progress import Progress
from ..sweeps.origins.origin import Origin
from ..sweeps.read.runs import Runs, results_of
from ..sweeps.read.tables import write_runs_csv
from ..sweeps.spec.loading import StudyFile, describe
from ..sweeps.spec.study import Study
from ..sweeps.store.damage import require_whole_results
from ..sweeps.store.files import read_json, write_json
from ..sweeps.store.outputs_record import OutputsRecord, with_code
from ..training.numerics import fixed_draws
from ..training.outcomes import STATUSES
from .context import context
from .report.section import progress_digest, runs_origin
from .second_process import SecondProcess

DEFAULT_WIDTH = 8.0  # inches

_Attempt = Callable[..., Any]


def write_outputs(
    runs: Runs,
    file: StudyFile,
    *,
    figure: str | None = None,
    width: float = DEFAULT_WIDTH,
    show_progress: bool,
) -> None:
    """Write runs.csv, summary.json, claims.json, about.json, the figures and the report.

    With one `figure`, the summary and the claims are kept if they are current.
    """
    study = file.study
    figures = {draw.__name__: draw for draw in study.figures}
    if figure is not None and figure not in figures:
        raise unknown_name("figure", figure, figures)
    Bounds(2, 40).check("The width in inches", width)
    results = results_of(runs)
    folder, record = results.folder, OutputsRecord(results.folder)
    folder.require_writable()
    require_whole_results(folder, results.counted)  # or a claim would get the blame
    results.makes_outputs = True

    of_runs = runs_origin(runs)
    of_claims = with_code(of_runs, [study.claims, study.summary])
    current = _current_claims(record, runs, of_claims)
    is_judged = record.is_current("summary.json", of_claims) and len(current) == len(study.claims)
    judges = figure is None or not is_judged
    chosen = [figure] if figure else list(figures)
    verdict_count = len(study.claims) + bool(study.summary) if judges else 0
    bar = Progress("Drawing", len(chosen) + verdict_count + 1, show=show_progress)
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

    with folder.lock(), bar, SecondProcess(runs, chosen, width) as second:
        write_runs_csv(folder)
        if judges:
            summary, claims = _judge(runs, study, attempt, current)
            with record.writing(dict.fromkeys(("claims.json", "summary.json"), of_claims)):
                write_json(folder.path / "claims.json", claims)
                write_json(folder.path / "summary.json", summary)
        if about := attempt("The finding", context, runs, file):
            with record.writing({"about.json": {}}):
                write_json(folder.path / "about.json", about)
        # Here, so that training need not wait for matplotlib and Jinja.
        from .figure_files import FigureFiles
        from .report.page import write_report

        files = FigureFiles(runs, figures, of_runs)
        for name in chosen:
            attempt(f"The figure {name}", files.redraw, name, width, second.finished)
        files.write_list()
        write_report([runs], folder.path / "report.html")
    if failures:
        lines = [f"{what} failed: {describe(error)}" for what, error in failures]
        if not (runs.table["status"] == "done").any():
            lines.append("No run has finished, which may be the cause.")
        raise RunError("\n".join(lines)) from failures[0][1]


def _judge(
    runs: Runs, study: Study, attempt: _Attempt, current: Mapping[str, Any]
) -> tuple[dict[str, Any], list[Any]]:
    """A claim that cannot be judged here, as in an export, keeps its verdict if that is current."""
    counts = runs.table["status"].value_counts()
    summary = {"runs": len(runs)} | {status: counts.get(status, 0) for status in STATUSES}
    if study.summary:
        summary |= attempt("The summary", _summary, study.summary, runs) or {}
    claims = []
    for claim in study.claims:
        name = str(getattr(claim, "id", claim))
        if entry := attempt(f"The claim {name}", claim, runs) or current.get(name):
            claims.append(entry)
    return summary | {"progress": progress_digest(runs)}, claims


def _summary(summarize: Callable[[Runs], Mapping[str, Any]], runs: Runs) -> Mapping[str, Any]:
    try:
        return summarize(runs)
    except NoDataError as missing:
        return {"note": str(missing)}


def _current_claims(record: OutputsRecord, runs: Runs, origin: Origin) -> dict[str, Any]:
    if not record.is_current("claims.json", origin):
        return {}
    return {entry["id"]: entry for entry in read_json(runs.folder / "claims.json")}
