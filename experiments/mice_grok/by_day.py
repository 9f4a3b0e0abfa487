"""The stored scores of a cohort, as tables by session, with their trends and baselines."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import NoDataError, finished, required

# Each measure's name, and the sign of a change for the better.
MEASURES = {
    "similarity": ("similarity across classes", -1),
    "fisher": ("Fisher discriminant, unbiased", 1),
    "decoding": ("LDA accuracy, balanced", 1),
    "margin_5": ("SVM margin, closest 5%", 1),
}
_FOLLOWED = (*MEASURES, "probe_accuracy", "first_accuracy")


class ByDay:
    """`sessions` has a row for each. `draws(version)` has one for each session and seed."""

    def __init__(self, runs: mi.Runs) -> None:
        table = finished(runs)
        if table["seed"].duplicated().any():
            raise NoDataError("This takes one setting a folder. runs.csv has these runs' values.")
        self.settings, self.seeds = table.iloc[0], len(table)
        self.is_simulated = bool(self.settings["simulated"])
        self.classes = runs.config["data.classes"] or ["target", "nontarget"]
        stored = runs.measured("sessions")
        self.listed = stored[stored["run_id"] == self.settings["run_id"]]
        self.sessions: pd.DataFrame = self.listed.loc[self.listed["session"] >= 0, "session":]
        self._scores = runs.measured("scores")

    def draws(self, version: str) -> pd.DataFrame:
        return self.sessions.merge(self._scores[self._scores["version"] == version], on="session")

    def means(self, version: str) -> pd.DataFrame:
        """Over seeds."""
        own = self._scores.loc[self._scores["version"] == version, "session":].drop(
            columns="version"
        )
        return self.sessions.merge(own.groupby("session").mean().reset_index(), on="session")

    def late(self, table: pd.DataFrame) -> pd.DataFrame:
        """The sessions that the trends are taken over."""
        start = self.settings["analysis.from_day"]
        return table if pd.isna(start) else table[table["day"] >= start]

    def trend(
        self, metric: str, version: str = "matched", *, correlated: bool = True
    ) -> mi.analysis.Trend:
        table = self.late(self.means(version))
        return mi.analysis.trend_test(
            table[metric], table["day"], table["subject"], correlated=correlated
        )

    def baseline(self, metric: str, null: str) -> tuple[float, float]:
        """The mean over sessions less the null's, and its one-sided p-value."""
        draws = required(self.draws(null), "The Poisson null needs values that are not negative.")
        by_seed = draws.pivot_table(metric, "seed", "session").dropna(axis=1)
        observed = self.means("observed").set_index("session")[metric].dropna()
        shared, sign = by_seed.columns.intersection(observed.index), MEASURES[metric][1]
        found, chance = observed[shared].mean(), by_seed[shared].mean(axis=1)
        return found - chance.mean(), mi.analysis.null_p_value(sign * found, sign * chance)


def summary(runs: mi.Runs) -> dict[str, Any]:
    by_day = ByDay(runs)
    observed, matched = (by_day.means(version) for version in ("observed", "matched"))
    nulls = {null: by_day.draws(null) for null in mi.analysis.NULLS}
    sessions = []
    for row, equal in zip(observed.to_dict("records"), matched.to_dict("records"), strict=True):
        own = {null: draws[draws["session"] == row["session"]] for null, draws in nulls.items()}
        sessions.append(
            {key: value for key, value in row.items() if key not in ("session", "problem")}
            | {"at_equal_counts": {key: equal[key] for key in ("neurons", "trials", *_FOLLOWED)}}
            | {"baselines": {null: _against(row, draws) for null, draws in own.items()}}
        )
    problems = by_day.listed[by_day.listed["problem"] != ""]
    return {
        "simulated": by_day.is_simulated,
        "sessions_analysed": len(sessions),
        "not_analysed": dict(zip(problems["name"], problems["problem"], strict=True)),
        "no_svm_boundary": observed.loc[observed["margin_5"].isna(), "name"].tolist(),
        "trends": {
            version: {metric: by_day.trend(metric, version)._asdict() for metric in _FOLLOWED}
            for version in ("matched", "observed")
        },
        "sessions": sessions,
    }


def _against(row: dict[Any, Any], draws: pd.DataFrame) -> dict[str, Any]:
    return {
        metric: {
            "excess": row[metric] - draws[metric].mean(),
            "p": mi.analysis.null_p_value(sign * row[metric], sign * np.asarray(draws[metric])),
        }
        for metric, (_, sign) in MEASURES.items()
    }
