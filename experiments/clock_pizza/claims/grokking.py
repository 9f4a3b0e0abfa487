"""The statements of Nanda et al. (2023) about grokking, judged on runs under their loss."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    claim,
    finished,
    having,
    mean,
    measured,
    paired,
    required,
    share,
    varying,
)

from ..answers import times
from ..ranges import BOUNDS
from ..settings import DECAY, FRACTION, LOSS, PAPERS_LOSS


def _claim(
    id: str, statement: str, quantity: str, evidence: Callable[[mi.Runs], Evidence], **limits: float
) -> mi.Claim:
    def under_their_loss(runs: mi.Runs) -> Evidence:
        table = finished(runs)
        if LOSS not in table or len(having(table, LOSS, PAPERS_LOSS)) == len(table):
            return evidence(runs)
        found = evidence(runs.where({LOSS: PAPERS_LOSS}))
        return found._replace(note=f"Only runs with {LOSS} = {PAPERS_LOSS} count. {found.note}")

    return claim(id, statement, quantity, under_their_loss, **limits)


def _generalised(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    kept = table.dropna(subset=["steps_to_fit", "steps_to_generalize"])
    counts = f"{kept['run_id'].nunique()} of {table['run_id'].nunique()}"
    return kept, f"Uses the {counts} runs that fitted and generalised; the rest are censored."


def _delay(runs: mi.Runs) -> Evidence:
    table, note = _generalised(finished(runs))
    steps = table[["steps_to_fit", "steps_to_generalize"]].clip(lower=1).map(np.log2)
    return mean(table, note, steps["steps_to_generalize"] - steps["steps_to_fit"])


def _without_decay(runs: mi.Runs) -> Evidence:
    table = having(finished(runs), DECAY, 0)
    fitted = table.dropna(subset="steps_to_fit")
    note = f"Uses the {len(fitted)} of {len(table)} runs without decay that fitted."
    return share(fitted, note, fitted["steps_to_generalize"].notna())


def _sooner(runs: mi.Runs, key: str) -> Evidence:
    table = varying(finished(runs), key)
    middle = np.median(table[key].unique())
    kept = table[table[key] != middle]

    def hazard_ratio(rows: pd.DataFrame) -> mi.analysis.Estimate:
        more, less = rows[rows[key] > middle], rows[rows[key] < middle]
        return times(more, "generalize").log_rank(times(less, "generalize")).hazard_ratio

    # A seed has several runs on each side, and the test takes them as independent.
    found, seeds = hazard_ratio(kept), kept["seed"].unique()
    if 0 < found.value < np.inf:
        _, low, high, _ = mi.analysis.over_seeds(
            seeds, seeds, lambda own: np.log(hazard_ratio(kept[kept["seed"].isin(own)]).value)
        )
        found = found._replace(
            low=np.fmin(found.low, np.exp(low)), high=np.fmax(found.high, np.exp(high))
        )
    note = (
        f"Uses the {len(kept)} of {len(table)} runs above or below {middle:g}, of which "
        f"{kept['steps_to_generalize'].isna().sum()} are censored."
    )
    return Evidence(found, len(kept), note)


def _since_fit(runs: mi.Runs, metric: str, log: bool = False) -> Evidence:
    """From the first snapshot at or after the fit, to the last one."""
    table, note = _generalised(measured(runs, "progress"))
    after = table[table["snapshot"] >= table["steps_to_fit"]].groupby("run_id")
    ends = pd.concat([after.head(1).assign(last=False), after.tail(1).assign(last=True)])
    values = ends[metric].clip(lower=1e-12).map(np.log10) if log else ends[metric]
    bounds = None if log else BOUNDS.get(metric)
    return paired(ends.assign(value=values), note, "value", "last", True, False, bounds=bounds)


def _restricted_leads(runs: mi.Runs) -> Evidence:
    table, note = _generalised(measured(runs, "progress"))
    waiting = table["snapshot"].between(table["steps_to_fit"], table["steps_to_generalize"], "left")
    rows = required(table[waiting], "No snapshot lies between a run's fit and its generalisation.")
    controlled = rows.dropna(subset="control_loss")["run_id"].nunique()
    note += f" Of those, {controlled} have such a snapshot, and enough other frequencies."
    return mean(rows, note, rows["restricted_loss"] - rows["control_loss"])


CLAIMS = [
    _claim(
        "generalisation_is_delayed",
        "Generalising takes more than twice as many steps as fitting.",
        "the mean of log2 of the steps to generalise over the steps to fit",
        _delay,
        above=1,
    ),
    _claim(
        "decay_is_needed",
        "Without weight decay, most networks that fit do not generalise.",
        "the share of them that generalise by the last step",
        _without_decay,
        below=0.5,
    ),
    *(
        _claim(
            f"sooner_with_{name}",
            f"With more {words}, networks generalise sooner.",
            f"the log-rank hazard ratio of generalising, with more {words} over less",
            partial(_sooner, key=key),
            above=1,
        )
        for name, words, key in (("decay", "weight decay", DECAY), ("data", "data", FRACTION))
    ),
    _claim(
        "restricted_loss_leads",
        "Before a network generalises, its key frequencies already do better than others.",
        "restricted loss minus that with as many other frequencies, "
        "over snapshots between the fit and generalisation",
        _restricted_leads,
        below=0,
    ),
    _claim(
        "excluded_loss_rises",
        "After the fit, the training loss comes to depend on the key frequencies.",
        "log10 excluded loss at the end minus that at the first snapshot after the fit",
        partial(_since_fit, metric="excluded_loss", log=True),
        above=0,
    ),
    _claim(
        "weights_grow_sparse",
        "After the fit, the neuron-to-logit map grows sparse in the Fourier basis.",
        "its Gini coefficient at the end minus that at the first snapshot after the fit",
        partial(_since_fit, metric="readout_gini"),
        above=0,
    ),
]
