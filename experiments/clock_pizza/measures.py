"""What is measured on each trained network."""

from __future__ import annotations

import numpy as np
import pandas as pd

import mechinterp as mi

RATE = "model.attention_rate"

# The paper's thresholds.
PIZZA_SYMMETRICITY = 0.98
PIZZA_DISTANCE_IRRELEVANCE = 0.6
CIRCULAR = 0.995


def algorithm(run: mi.Run) -> dict[str, object]:
    """The paper's metrics, and the arrays that its figures show."""
    modulus, inputs = run.config.task.modulus, run.data.inputs
    logits, embedding = run.network(inputs), run.params["embed"]["W_E"]
    correct = mi.analysis.correct_logits(logits)
    wrong = mi.analysis.top_wrong_logits(logits)
    components = mi.analysis.embedding_components(embedding, modulus, count=6)
    return {
        "gradient_symmetricity": mi.analysis.gradient_symmetricity(run.network, inputs),
        "distance_irrelevance": mi.analysis.distance_irrelevance(correct),
        "distance_irrelevance_wrong_logit": mi.analysis.distance_irrelevance(wrong),
        "circularity": mi.analysis.circularity(embedding, modulus),
        "correct_logits": correct,
        "component_scores": components.scores[:modulus].astype(np.float32),
        "component_frequencies": components.frequency,
    }


def solved(runs: mi.Runs) -> mi.Runs:
    """The paper's filter: finished runs with every test pair right."""
    done = runs.where({"status": "done"})
    return done.where({"test_accuracy": 1.0}) if len(done) else done


def table_with_rates(runs: mi.Runs) -> pd.DataFrame:
    """`runs.table`, with a column of attention rates even where the rate is pinned."""
    table = runs.table
    return table if RATE in table else table.assign(**{RATE: runs.config[RATE]})


def summary(runs: mi.Runs) -> dict[str, int]:
    kept = solved(runs)
    circular = kept.where({"circularity": lambda score: score >= CIRCULAR}) if len(kept) else kept
    return {"solved": len(kept), "solved_and_circular": len(circular)}
