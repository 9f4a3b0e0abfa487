"""When something first happens in training, such as grokking."""

import pandas as pd

from ..errors import UsageError, unknown_name


def steps_to_reach(curves: pd.DataFrame, metric: str, level: float) -> float:
    """The first evaluated step of one run's curves with `metric` ≥ `level`. NaN if there is none.

    The time to grok is `steps_to_reach(run.curves, "test_accuracy", 0.99)`. A NaN is a censored
    time, not a missing one: a mean that skips it is too short.
    """
    for column in ("step", metric):
        if column not in curves:
            raise unknown_name("column", column, curves.columns)
    if not curves["step"].is_unique:
        raise UsageError("These are the curves of several runs. Give one run's at a time.")
    return float(curves["step"][curves[metric] >= level].min())
