"""Tables of finished runs, and the paper's filters on them."""

from __future__ import annotations

import pandas as pd

import mechinterp as mi

from .settings import RATE

SYMMETRICITY = "gradient_symmetricity"
IRRELEVANCE = "distance_irrelevance_wrong_logit"  # the variant behind the paper's boundary
CIRCULARITY = "operand_circularity"
LOW, HIGH = 0.1, 0.9  # "little" and "full" attention: the first and last tenth of the rates


class NoDataError(Exception):
    """These runs hold nothing for a figure or a claim. The message says what is missing."""


def finished(runs: mi.Runs) -> pd.DataFrame:
    """A row for each finished run, with a column for every config key, swept or not."""
    table = runs.table[runs.table["status"] == "done"]
    if table.empty:
        raise NoDataError("No run has finished.")
    fixed = {k: v for k, v in runs.config.items() if k not in table and not isinstance(v, list)}
    return table.assign(**fixed)


def solved(table: pd.DataFrame) -> pd.DataFrame:
    """The paper's filter: every test pair right."""
    return table[table["test_accuracy"] == 1]


def circular(table: pd.DataFrame) -> pd.DataFrame:
    return table[table[CIRCULARITY] >= mi.analysis.CIRCULAR]


def measured(runs: mi.Runs, name: str) -> pd.DataFrame:
    """`finished`, joined with an array or a table that was measured at the last step."""
    table = finished(runs)
    if name not in runs.outputs:
        raise NoDataError(f"The measure {name} is undefined for these runs.")
    values = runs.measured(name).drop(columns=["seed", *runs.swept])
    shared = [column for column in values if column in table and column not in ("run_id", "step")]
    return required(table.drop(columns=shared).merge(values), f"No finished run has {name}.")


def little_attention(table: pd.DataFrame) -> pd.DataFrame:
    return required(table[table[RATE] <= LOW], f"No run has an attention rate up to {LOW}.")


def full_attention(table: pd.DataFrame) -> pd.DataFrame:
    return required(table[table[RATE] >= HIGH], f"No run has an attention rate from {HIGH}.")


def having(table: pd.DataFrame, key: str, value: object) -> pd.DataFrame:
    return required(table[table[key] == value], f"No run has {key} = {value}.")


def varying(table: pd.DataFrame, key: str) -> pd.DataFrame:
    if table[key].nunique() < 2:
        raise NoDataError(f"{key} is not swept.")
    return table


def required(table: pd.DataFrame, otherwise: str) -> pd.DataFrame:
    if table.empty:
        raise NoDataError(otherwise)
    return table


def pizza_labels(table: pd.DataFrame) -> dict[str, pd.Series[bool]]:
    """The paper's two separate labels, by metric."""
    return {
        SYMMETRICITY: table[SYMMETRICITY] > mi.analysis.PIZZA_SYMMETRICITY,
        IRRELEVANCE: table[IRRELEVANCE] < mi.analysis.PIZZA_DISTANCE_IRRELEVANCE,
    }
