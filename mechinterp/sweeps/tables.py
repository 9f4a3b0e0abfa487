"""Tidy tables, derived from the batches' files."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .batch import Batch
from .curves import read_curves
from .files import replacing
from .folder import Folder
from .measure_files import Outputs
from .outputs_record import OutputsRecord
from .sweep import RunSpec, Sweep

if TYPE_CHECKING:
    from .results import Results

IDENTITY_COLUMNS = ("run_id", "seed", "status", "step")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def labels(sweep: Sweep, runs: Iterable[RunSpec]) -> pd.DataFrame:
    """A row a run: its id, its seed and its swept settings."""
    rows = [
        (run.id, run.seed, *(_cell(sweep.setting(run, k)) for k in sweep.swept)) for run in runs
    ]
    return pd.DataFrame(rows, columns=["run_id", "seed", *sweep.swept])


def logged(results: Results, batch: Batch) -> pd.DataFrame:
    """A batch's metrics during training, up to the step at which each run diverged."""
    progress = results.progress[batch.name]
    curves = read_curves(batch, progress)
    steps = curves.pop("step").astype(np.int64)
    last = np.array([progress.diverged.get(name, progress.step) for name in batch.run_ids])
    ours = np.array([results.places[name][0] is batch for name in batch.run_ids])
    evaluation, row = np.nonzero((steps[:, None] <= last) & ours)
    columns = {name: values[evaluation, row] for name, values in curves.items()}
    return pd.DataFrame(
        {"run_id": np.array(batch.run_ids)[row], "step": steps[evaluation], **columns}
    )


def curves(results: Results) -> pd.DataFrame:
    """A row for each run and step at which something was logged or a scalar was measured."""
    parts = [part for batch in results.batches if len(part := logged(results, batch))]
    empty = pd.DataFrame({"run_id": pd.Series(dtype=str), "step": pd.Series(dtype=np.int64)})
    values = pd.concat(parts) if parts else empty
    scalars = [
        {"run_id": run, "step": step} | _scalars(outputs)
        for (run, step), outputs in sorted(
            results.records.items()
        )  # so that packing orders no column
    ]
    if scalars:
        values = values.merge(pd.DataFrame(scalars), how="outer", on=["run_id", "step"])
    return labels(results.sweep, results.sweep.runs).merge(values.sort_values("step"), on="run_id")


def runs_table(results: Results) -> pd.DataFrame:
    """A row a run, with its values at the last step. An unfinished run has none."""
    sweep = results.sweep
    by_batch = {batch.name: results.batch_status(batch) for batch in results.batches}
    statuses, steps = [], []
    for run in sweep.runs:
        progress, place = results.progress_of(run), results.places.get(run.id)
        status = by_batch[place[0].name] if place else "pending"
        statuses.append("diverged" if run.id in progress.diverged else status)
        steps.append(progress.diverged.get(run.id, progress.step))
    table = labels(sweep, sweep.runs)
    table.insert(2, "status", statuses)
    table.insert(3, "step", steps)
    done = table.loc[table["status"] == "done", ["run_id", "step"]]
    final = done.merge(results.curves.drop(columns=["seed", *sweep.swept]), on=["run_id", "step"])
    return table.merge(final.drop(columns="step"), how="left", on="run_id")


def write_runs_csv(folder: Folder) -> None:
    from .results import Results

    with folder.lock():
        table = Results(folder).table
        for name, column in table.items():
            if not pd.api.types.is_numeric_dtype(column):
                table[name] = column.map(_as_text)
        record = OutputsRecord(folder)
        with record.writing({"runs.csv": {}}), replacing(folder.path / "runs.csv") as file:
            file.write(
                table.rename(columns=_as_text).to_csv(index=False, lineterminator="\n").encode()
            )


def _scalars(outputs: Outputs) -> dict[str, Any]:
    return {name: np.asarray(value).item() for name, value in outputs.items() if value.ndim == 0}


def _cell(value: Any) -> Any:
    return tuple(map(_cell, value)) if isinstance(value, list) else value


def _as_text(value: Any) -> Any:
    """A spreadsheet must not take a user's text for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
