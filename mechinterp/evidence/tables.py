"""Tables of finished runs. All but `filtered` raise `NoDataError` rather than return nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..errors import NoDataError
from ..sweeps.read.runs import Runs, plain, remembered
from ..words import key_in_words

if TYPE_CHECKING:
    import pandas as pd

_SOME_ARE_LOST = "some runs did not finish"  # a key of a table's attrs, which selections keep


def finished(runs: Runs) -> pd.DataFrame:
    """A row for each finished run, with a column for every config key, swept or not.

    It raises `NoDataError` if no run has finished.
    """
    return remembered(runs, _finished)


def _finished(runs: Runs) -> pd.DataFrame:
    import pandas as pd

    table = runs.table[runs.table["status"] == "done"]
    if table.empty:
        raise NoDataError("No run has finished.")
    fixed = {k: v for k, v in runs.config.items() if k not in table and not isinstance(v, list)}
    table = pd.concat([table, pd.DataFrame(fixed, index=table.index)], axis=1)
    if len(table) < len(runs.table):
        table.attrs[_SOME_ARE_LOST] = True
    return table


def measured(runs: Runs, name: str) -> pd.DataFrame:
    """`finished`, joined with an array or a table that was measured at the last step.

    Args:
        name: that of the measure's output, one of `runs.outputs`.
    """
    table = finished(runs)
    if name not in runs.outputs:
        raise NoDataError(f"The measure {key_in_words(name)} is undefined for these runs.")
    values = plain(runs).measured(name).drop(columns=["seed", *runs.swept])
    shared = [column for column in values if column in table and column not in ("run_id", "step")]
    joined = table.drop(columns=shared).merge(values)
    joined.attrs = table.attrs
    return required(joined, f"No finished run has {key_in_words(name)}.")


def filtered(table: pd.DataFrame, keep: pd.Series[bool], that: str) -> tuple[pd.DataFrame, str]:
    """Some rows of a table, and a note of their counts: "Uses the 3 of 4 runs that …".

    Where some runs did not finish, it says "finished runs". A claim adds what became of the others.

    Args:
        keep: true for each row to keep.
        that: the words that finish the note, such as "solved the task".
    """
    kept = table[keep]
    used, offered = kept["run_id"].nunique(), table["run_id"].nunique()
    counts = f"{used:,} of {offered:,}"
    if table.attrs.get(_SOME_ARE_LOST):
        counts = f"{used:,} finished" if used == offered else f"{counts} finished"
    return kept, f"Uses the {counts} runs that {that}."


def having(table: pd.DataFrame, key: str, value: object) -> pd.DataFrame:
    """The rows with one value of a key. It raises `NoDataError` if there are none.

    Args:
        key: the column to look in.
        value: what it must equal.
    """
    return required(table[table[key] == value], f"No run has {key_in_words(key)} = {value}.")


def varying(table: pd.DataFrame, key: str) -> pd.DataFrame:
    """The table as it is. It raises `NoDataError` unless a key has several values in it.

    Args:
        key: the column that must vary.
    """
    if table[key].nunique() < 2:
        flag = f", as with --sweep.{key}=A,B" if "." in key else ""  # `step`, say, is no config key
        raise NoDataError(f"It takes several values of {key_in_words(key)}{flag}.")
    return table


def required(table: pd.DataFrame, otherwise: str) -> pd.DataFrame:
    """The table as it is. It raises `NoDataError` if that has no rows.

    Args:
        otherwise: the error's message, which says what is missing.
    """
    if table.empty:
        raise NoDataError(otherwise)
    return table
