"""The paper's filters and labels, on tables of finished runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import mechinterp as mi
from mechinterp.evidence import filtered, required

from .settings import ATTENTION_RATE

if TYPE_CHECKING:
    import pandas as pd

SYMMETRICITY = "gradient_symmetricity"
IRRELEVANCE = "distance_irrelevance_wrong_logit"  # the variant behind the paper's boundary
CIRCULARITY = "operand_circularity"
LOW, HIGH = 0.1, 0.9  # "little" and "full" attention: the first and last tenth of the rates


def solved(table: pd.DataFrame) -> pd.DataFrame:
    """The paper's filter: every test pair right."""
    return table[table["test_accuracy"] == 1]


def circular(table: pd.DataFrame) -> pd.DataFrame:
    return table[table[CIRCULARITY] >= mi.analysis.CIRCULAR]


def little_attention(table: pd.DataFrame) -> pd.DataFrame:
    return required(
        table[table[ATTENTION_RATE] <= LOW], f"No run has an attention rate up to {LOW}."
    )


def full_attention(table: pd.DataFrame) -> pd.DataFrame:
    return required(
        table[table[ATTENTION_RATE] >= HIGH], f"No run has an attention rate from {HIGH}."
    )


def pizza_labels(table: pd.DataFrame) -> dict[str, pd.Series[bool]]:
    """The paper's two separate labels, by metric."""
    return {
        SYMMETRICITY: table[SYMMETRICITY] > mi.analysis.PIZZA_SYMMETRICITY,
        IRRELEVANCE: table[IRRELEVANCE] < mi.analysis.PIZZA_DISTANCE_IRRELEVANCE,
    }


def only_solved(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The paper's filter, and a note of its counts."""
    return filtered(table, table["test_accuracy"] == 1, "reached 100% test accuracy")
