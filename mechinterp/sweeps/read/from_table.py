"""Results that are given as tables, with no folder behind them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ...errors import UsageError, listing, require_choice, unknown_name
from ...training.outcomes import STATUSES
from ..spec.measure import Measure
from ..spec.sweep import STEPS, Config, RunSpec, Sweep
from ..store.folder import Folder
from .results import Results
from .tables import IDENTITY_COLUMNS

if TYPE_CHECKING:
    import pandas as pd

_TABLE_ONLY = (
    "These runs were made from a table, so they have no folder, weights, model or data. "
    "For those, train them with mechinterp.run, or open a folder with mechinterp.load."
)


class TableResults(Results):
    """What `Runs.from_table` reads. It refuses whatever would take a folder or a study."""

    def __init__(
        self,
        table: pd.DataFrame,
        swept: Sequence[str],
        config: Mapping[str, Any],
        curves: pd.DataFrame | None,
        measured: Mapping[str, pd.DataFrame],
    ) -> None:
        if isinstance(swept, str):
            raise UsageError(f"swept must be a list of columns, as in [{swept!r}].")
        _require_columns("The table", table, ["seed", *swept])
        table = _with_identity(table, config.get(STEPS, 0))
        self.sweep = _sweep_of(table, swept, config)
        self.specs, self.rows = {run.id: run for run in self.sweep.runs}, {}

        # As in a folder, an array is a measured output and no column of the table.
        values = [name for name in table.columns if name not in (*IDENTITY_COLUMNS, *swept)]
        arrays = [name for name in values if _holds_arrays(table[name])]
        self.table = table[[*IDENTITY_COLUMNS, *swept]].join(
            # Also as in a folder, only a finished run has values there.
            table.loc[table["status"] == "done", values].drop(columns=arrays)
        )
        self._measured = {name: table[["run_id", "step", name]].dropna() for name in values}
        for name, rows in measured.items():
            self._measured[name] = self._of_our_runs(f"The measured table {name}", rows)
        if curves is None:
            self.curves = table[self.table.columns].drop(columns="status")
        else:
            _require_columns("The table of curves", curves, ["step"])
            logged = self._of_our_runs("The table of curves", curves).sort_values("step")
            self.curves = table[["run_id", "seed", *swept]].merge(logged, on="run_id")

    def __str__(self) -> str:
        return "a table"

    @property
    def outputs(self) -> list[str]:
        return sorted(self._measured)

    def measured(self, name: str) -> pd.DataFrame:
        if name not in self._measured:
            raise unknown_name("measured output", name, self.outputs)
        return self._measured[name]

    def statuses(self, run_ids: Iterable[str]) -> list[str]:
        return self.table.set_index("run_id").loc[list(run_ids), "status"].tolist()

    def logged(self, run_id: str) -> pd.DataFrame:
        rows = self.curves[self.curves["run_id"] == run_id]
        return rows.drop(columns=["run_id", "seed", *self.sweep.swept]).reset_index(drop=True)

    @cached_property
    def folder(self) -> Folder:  # type: ignore[override]
        raise UsageError(_TABLE_ONLY)

    def compile_group(self, run: RunSpec) -> NoReturn:
        raise UsageError(_TABLE_ONLY)

    def progress_of(self, run_id: str) -> NoReturn:
        raise UsageError(_TABLE_ONLY)

    def require_not_built_in(self, measure: Measure) -> NoReturn:
        raise UsageError(_TABLE_ONLY)

    def _of_our_runs(self, what: str, rows: pd.DataFrame) -> pd.DataFrame:
        """With a `step`, which is by default the run's last, and without the runs' labels."""
        _require_columns(what, rows, ["run_id"])
        rows = rows.astype({"run_id": str})
        if unknown := sorted(set(rows["run_id"]) - self.specs.keys()):
            raise UsageError(f"{what} names runs that the table lacks: {listing(unknown, 5)}.")
        if "step" not in rows:
            rows = self.table[["run_id", "step"]].merge(rows, on="run_id")
        return rows.drop(columns=["seed", *self.sweep.swept], errors="ignore")


def _require_columns(what: str, table: object, columns: Sequence[str]) -> None:
    import pandas as pd

    if not isinstance(table, pd.DataFrame):
        raise UsageError(f"{what} must be a pandas DataFrame; got a {type(table).__name__}.")
    if missing := [name for name in columns if name not in table]:
        raise UsageError(f"{what} needs a column {missing[0]!r}.")


def _with_identity(table: pd.DataFrame, steps: int) -> pd.DataFrame:
    import pandas as pd

    table = table.reset_index(drop=True)
    defaults: dict[str, Any] = {
        "run_id": table.index,
        "status": "done",
        "step": table.get(STEPS, steps),
    }
    table = table.assign(**{name: each for name, each in defaults.items() if name not in table})
    table = table.astype({"run_id": str})
    if not table["run_id"].is_unique:
        raise UsageError("The table must have one row for each run, but a run_id is repeated.")
    if not pd.api.types.is_integer_dtype(table["seed"]):
        raise UsageError("The table's seeds must be whole numbers.")
    for status in table["status"].unique():
        require_choice("A status", status, STATUSES)
    return table


def _sweep_of(table: pd.DataFrame, swept: Sequence[str], config: Mapping[str, Any]) -> Sweep:
    runs, points, indices = [], list[Config](), dict[str, int]()
    for row in table[["run_id", "seed", *swept]].to_dict("records"):
        point = {key: row[key] for key in swept}
        if indices.setdefault(repr(point), len(points)) == len(points):
            points.append(point)
        runs.append(RunSpec(row["run_id"], row["seed"], indices[repr(point)]))
    return Sweep(
        study="",
        scale="quick",
        # A folder's JSON has lists for tuples, and what reads a config counts on that.
        config={k: list(v) if isinstance(v, tuple) else v for k, v in config.items()},
        overridden=[],
        swept=list(swept),
        points=points,
        runs=runs,
        reads_total_steps=False,
        inputs={},
        source=None,
    )


def _holds_arrays(column: pd.Series[Any]) -> bool:
    return column.dtype == object and any(isinstance(cell, np.ndarray) for cell in column)
