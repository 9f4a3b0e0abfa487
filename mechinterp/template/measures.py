"""Measures: functions of one finished run. A number becomes a column of runs.csv."""

import numpy as np

import mechinterp as mi


def relevant_share(run: mi.Run) -> float:
    """Σ W² over the rows of the relevant bits, over Σ W², for the first layer's weights W."""
    squares = np.square(run.params["hidden"]["kernel"])
    return float(squares[: run.config.task.relevant_bits].sum() / squares.sum())
