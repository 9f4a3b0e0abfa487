"""Tidy tables, derived from the groups' files.

pandas is imported where it is used, here and in all that `run` imports, since training needs none.
"""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...training.outcomes import curve_rows
from ..spec.sweep import RunSpec, Sweep
from ..store.contents import Contents
from ..store.files import replacing
from ..store.folder import Folder
from ..store.group import RunGroup
from ..store.measure_files import Outputs, Records, current_records
from ..store.outputs_record import OutputsRecord

if TYPE_CHECKING:
    import pandas as pd

IDENTITY_COLUMNS = ("run_id", "seed", "status", "step")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def labels(sweep: Sweep, runs: Iterable[RunSpec]) -> pd.DataFrame:
    """A row a run: its id, its seed and its swept settings."""
    import pandas as pd

    rows = [(run.id, run.seed, *_settings(sweep, run)) for run in runs]
    return pd.DataFrame(rows, columns=["run_id", "seed", *sweep.swept])


def logged(contents: Contents, group: RunGroup) -> pd.DataFrame:
    """A group's metrics during training."""
    import pandas as pd

    metrics = contents.curves_of(group)
    steps, own = metrics.pop("step").astype(np.int64), np.array(contents.counts_in(group))
    names = np.array(group.run_ids)[own]
    return curve_rows(
        pd.DataFrame({"run_id": names}),
        steps,
        {metric: values[:, own] for metric, values in metrics.items()},
        np.array([contents.ended_at(name) for name in names]),
    )


def measured(contents: Contents) -> Records:
    """Every current value of every measure, from before its run diverged."""
    merged: Records = {}
    for name, version in sorted(contents.folder.measures().versions.items()):
        for (run, step), outputs in current_records(contents, name, version).items():
            if not 0 <= contents.diverged_at(run) <= step:
                merged.setdefault((run, step), {}).update(outputs)
    return merged


def tidy(records: Records, columns: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each run and step, or for each row of a measured table."""
    import pandas as pd

    rows: list[dict[Any, Any]] = []
    for (run, step), outputs in sorted(records.items()):
        arrays = {k: v for k, v in outputs.items() if isinstance(v, np.ndarray)}
        row = {k: v.item() if v.ndim == 0 else v for k, v in arrays.items()}
        row |= {"run_id": run, "step": step}
        frames = [value for value in outputs.values() if isinstance(value, pd.DataFrame)]
        for frame in frames:  # `to_dict` takes several times as long on a small table
            names = frame.columns.tolist()
            rows += [dict(zip(names, cells, strict=True)) | row for cells in frame.to_numpy(object)]
        if not frames:
            rows.append(row)
    values = pd.DataFrame(rows) if rows else pd.DataFrame(columns=["run_id", "step", *columns])
    values.insert(0, "step", values.pop("step"))
    return values


def curves(contents: Contents, records: Records) -> pd.DataFrame:
    """A row for each run and step at which something was logged or a scalar was measured."""
    import pandas as pd

    parts = [part for group in contents.progress if len(part := logged(contents, group))]
    empty = pd.DataFrame({"run_id": pd.Series(dtype=str), "step": pd.Series(dtype=np.int64)})
    values = pd.concat(parts) if parts else empty
    # In order, so that the order of the columns does not depend on the packing.
    scalars = [
        {"run_id": run, "step": step} | _scalars(records[run, step])
        for run, step in sorted(records)
    ]
    if scalars:
        values = values.merge(pd.DataFrame(scalars), how="outer", on=["run_id", "step"])
    sweep = contents.sweep
    return labels(sweep, sweep.runs).merge(values.sort_values("step"), on="run_id")


def runs_table(contents: Contents, curves: pd.DataFrame) -> pd.DataFrame:
    """A row a run, with its values at the last step. An unfinished run has none."""
    sweep = contents.sweep
    progress = {name: contents.progress_of(name) for name in contents.specs}
    table = labels(sweep, sweep.runs)
    table.insert(2, "status", contents.statuses(contents.specs))
    steps = [p.diverged.get(name, p.reached(name, p.step)) for name, p in progress.items()]
    table.insert(3, "step", steps)
    done = table.loc[table["status"] == "done", ["run_id", "step"]]
    final = done.merge(curves.drop(columns=["seed", *sweep.swept]), on=["run_id", "step"])
    return table.merge(final.drop(columns="step"), how="left", on="run_id")


def write_runs_csv(folder: Folder) -> None:
    import pandas as pd

    with folder.lock():
        contents = Contents(folder)  # afresh, since other processes may have added to it
        table = runs_table(contents, curves(contents, measured(contents)))
        for name, column in table.items():
            if not pd.api.types.is_numeric_dtype(column):
                table[name] = column.map(_as_text)
        text = table.rename(columns=_as_text).to_csv(index=False, lineterminator="\n")
        _write_table(folder, text)


def write_first_runs_csv(folder: Folder) -> None:
    """Before training. A sweep that has not begun has no values, so it need not wait for pandas."""
    with folder.lock():
        contents = Contents(folder)
        if any(each.has_begun or each.error for each in contents.progress.values()):
            write_runs_csv(folder)
            return
        sweep = contents.sweep
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow(map(_as_text, [*IDENTITY_COLUMNS, *sweep.swept]))
        for run in sweep.runs:
            writer.writerow(map(_as_text, [run.id, run.seed, "pending", 0, *_settings(sweep, run)]))
        _write_table(folder, text.getvalue())


def _write_table(folder: Folder, text: str) -> None:
    record = OutputsRecord(folder)
    with record.writing({"runs.csv": {}}), replacing(folder.path / "runs.csv") as file:
        file.write(text.encode())


def _settings(sweep: Sweep, run: RunSpec) -> list[Any]:
    return [_cell(sweep.setting(run, key)) for key in sweep.swept]


def _scalars(outputs: Outputs) -> dict[str, Any]:
    return {name: np.asarray(value).item() for name, value in outputs.items() if value.ndim == 0}


def _cell(value: Any) -> Any:
    return tuple(map(_cell, value)) if isinstance(value, list) else value


def _as_text(value: Any) -> Any:
    """A spreadsheet must not take a user's text for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
