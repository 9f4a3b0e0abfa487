"""Method against method, in the median seed, and only where both have learned.

Accuracies are the rescaled probe's, or else the plain probe's, or else kNN's. Their mean would take
about 80 seeds for a valid interval within 5 points, and their median takes ten.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import Evidence, NoDataError, claim, median, paired_median, required

from ..settings import DECAY
from ..variants import by_variant, images, only

Select = Callable[[pd.DataFrame], pd.DataFrame]

EQUAL = 0.02
GAIN = "its kNN accuracy minus that before training, in the median seed"


def accuracy_column(table: pd.DataFrame) -> str:
    probes = [name for name in ("rescaled_probe_accuracy", "probe_accuracy") if name in table]
    return probes[0] if probes else "knn_accuracy"


def in_words(metric: str) -> str:
    return metric.replace("_", " ").replace("knn", "kNN")


def best_decay(table: pd.DataFrame) -> pd.DataFrame:
    """Each variant at the decay that suits it best."""
    means = table.groupby(["variant", DECAY])[accuracy_column(table)].transform("mean")
    return table[means == means.groupby(table["variant"]).transform("max")]


def on(kind: str) -> Select:
    def select(table: pd.DataFrame) -> pd.DataFrame:
        missing = f"It takes {kind}: see the paper scale."
        return best_decay(required(table[table["images"] == kind], missing))

    return select


def gain(runs: mi.Runs, name: str, select: Select = best_decay) -> Evidence:
    """Over the untrained encoder. Where classes come in turn, that is within tasks."""
    table = only(select(by_variant(runs)), name)
    metric = "average_accuracy" if "average_accuracy" in table else "knn_accuracy"
    return median(table, f"On {images(runs)}.", table[metric] - table[f"{metric}_untrained"])


def require_learning(runs: mi.Runs, *names: str) -> None:
    """At its best decay, since a failure at another may be the very thing that is claimed."""
    for name in names:
        value, low, _, _ = gain(runs, name).estimate
        if (value if np.isnan(low) else low) <= 0:
            raise NoDataError(
                f"{name} is not shown to beat its untrained self: it gains {value:.1%}."
            )


def lead(table: pd.DataFrame, note: str, metric: str, first: str, second: str) -> Evidence:
    """Of one variant over another."""
    return paired_median(only(table, first, second), note, metric, "variant", first, second)


def gap(
    runs: mi.Runs, first: str, second: str, select: Select = best_decay, metric: str = ""
) -> Evidence:
    table = only(select(by_variant(runs)), first, second)
    require_learning(runs, first, second)
    metric = metric or accuracy_column(table)
    decays = " against ".join(
        "/".join(f"{decay:.2g}" for decay in table.loc[table["variant"] == name, DECAY].unique())
        for name in (first, second)
    )
    was_chosen = select is best_decay and by_variant(runs)[DECAY].nunique() > 1
    chosen = ", each chosen on these same accuracies" if was_chosen else ""
    note = f"By {in_words(metric)}, at a decay of {decays}{chosen}, on {images(runs)}."
    return lead(table, note, metric, first, second)


def gap_claim(
    name: str,
    statement: str,
    sides: tuple[str, str],
    *,
    select: Select = best_decay,
    metric: str = "",
    **limits: float,
) -> mi.Claim:
    first, second = sides
    measured = metric.replace("_", " ") or "accuracy"
    quantity = f"the {measured} of {first} minus that of {second}, in the median seed"
    evidence = partial(gap, first=first, second=second, select=select, metric=metric)
    return claim(name, statement, quantity, evidence, **limits)


def knn_curves(runs: mi.Runs, table: pd.DataFrame) -> np.ndarray:
    """A row for each of these runs, and a column for each evaluation."""
    return runs.curves.pivot_table("knn_accuracy", "run_id", "step").loc[table["run_id"]].to_numpy()


def lead_through_training(runs: mi.Runs) -> Evidence:
    """PhiNet's over SimSiam, in kNN accuracy averaged over the evaluations after step 0."""
    table = only(best_decay(by_variant(runs)), "PhiNet", "SimSiam")
    require_learning(runs, "PhiNet", "SimSiam")
    curves = knn_curves(runs, table)[:, 1:]
    note = f"Over {curves.shape[1]} evaluations, on {images(runs)}."
    return lead(table.assign(through=curves.mean(axis=1)), note, "through", "PhiNet", "SimSiam")


AT_BEST_DECAY = [
    *(
        gap_claim(
            f"{name.lower().replace('-', '_')}_equals_simsiam",
            f"{name} is within 2 points of SimSiam.",
            (name, "SimSiam"),
            above=-EQUAL,
            below=EQUAL,
        )
        for name in ("PhiNet", "X-PhiNet")
    ),
    gap_claim(
        "rm_simsiam_is_worse", "RM-SimSiam is below SimSiam.", ("RM-SimSiam", "SimSiam"), below=0
    ),
]
