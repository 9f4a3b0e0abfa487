"""The runs that have learned their group, with the counts of those that have not."""

from __future__ import annotations

import functools

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import filtered, finished, measured, required

SOLVED = 0.99


def is_solved(table: pd.DataFrame) -> pd.Series[bool]:
    """By the test pairs, or by the training pairs of a run that had them all."""
    held_out = table.get("test_accuracy", table["train_accuracy"])
    return held_out.fillna(table["train_accuracy"]) >= SOLVED


def solved(runs: mi.Runs, name: str | None = None) -> tuple[pd.DataFrame, str]:
    """A row for each solved run, or for each row of its measured table, and a note of counts."""
    table = measured(runs, name) if name else finished(runs)
    table, note = filtered(table, is_solved(table), "reached 99% accuracy")
    return required(table, note), note


def by_order(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each group's name and rows, from the smallest group."""
    groups = table.sort_values("order", kind="stable").groupby("group", sort=False)
    return [(str(name), rows) for name, rows in groups]


def _facts(runs: mi.Runs) -> str:
    """Most figures show the solved runs alone."""
    count = is_solved(finished(runs)).sum()
    return f"It has the runs that reached 99% accuracy, {count:,} of {len(runs):,}"


titled = functools.partial(mi.evidence.titled, facts=_facts)
