"""Which algorithm, and which circles? Shared by every study."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi

if TYPE_CHECKING:
    import pandas as pd

CIRCLES = 6


def adder_of(run: mi.Run) -> mi.analysis.Adder | None:
    """None for a table that is not addition under any names: it has no circles to measure."""
    is_cyclic = mi.analysis.cyclic_order(run.data.labels) is not None
    return mi.analysis.Adder(run.network, run.data) if is_cyclic else None


def algorithm(run: mi.Run) -> dict[str, object]:
    """The paper's metrics, and the verdict that follows from them."""
    found = dataclasses.asdict(mi.analysis.diagnose(run.network, run.data))
    return found | {"key_frequencies": np.array(found["key_frequencies"], int)}


def pictures(run: mi.Run) -> dict[str, object]:
    """The correct logits and the embedding's principal components, for figures."""
    if (adder := adder_of(run)) is None:
        return {}
    return {
        "correct_logits": mi.analysis.correct_logits(adder.logits()).astype(np.float16),
        "component_scores": adder.components.scores[: adder.modulus, :6].astype(np.float16),
        "component_frequencies": adder.components.frequency[:6],
    }


def circle_table(run: mi.Run) -> dict[str, object]:
    """A row for each of the largest circles, isolated by frequency."""
    if (adder := adder_of(run)) is None:
        return {}
    return {"circles": _table(adder, adder.circles(CIRCLES, by="frequency"))}


def circle_pictures(run: mi.Run) -> dict[str, object]:
    """`circle_table`, and each circle's points and correct logits."""
    if (adder := adder_of(run)) is None:
        return {}
    circles = adder.circles(CIRCLES, by="frequency")
    return {
        "circles": _table(adder, circles),
        "circle_points": np.array([plane_points(each.points) for each in circles]),
        "circle_logits": np.array([each.correct_logits for each in circles], np.float16),
    }


def aligned_circles(run: mi.Run) -> dict[str, object]:
    """With separate embeddings, both operands' largest circle in the plane of the first's."""
    if not run.config.task.separate_embeddings or (adder := adder_of(run)) is None:
        return {}
    k = adder.frequencies_by_size[0]
    waves = adder.isolate_frequencies([k]) - adder.isolate_frequencies([])
    plane = mi.analysis.embedding_components(waves[0], adder.modulus, 2).directions
    centred = adder.embeddings - adder.isolate_frequencies([])
    return {
        "aligned_points": np.array([plane_points(each) for each in centred @ plane.T]),
        "aligned_frequency": k,
        "aligned_offset": adder.offset(k),
        "aligned_share": np.sum((waves[1] @ plane.T) ** 2) / np.sum(waves[1] ** 2),
    }


def plane_points(points: np.ndarray) -> np.ndarray:
    """As [token, 2], even where an embedding spans less than a plane."""
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1]))).astype(np.float32)


def _table(adder: mi.analysis.Adder, circles: list[mi.analysis.Circle]) -> pd.DataFrame:
    import pandas as pd

    key_frequencies = adder.key_frequencies
    rows = [
        {
            "frequency": each.frequency,
            "is_key": each.frequency in key_frequencies,
            "accompanies": each.accompanies or 0,
            "circle_accuracy": each.accuracy,
            "circle_irrelevance": each.distance_irrelevance,
            "accompanying": np.nan,
            **each.variance_explained,
        }
        for each in circles
    ]
    return pd.DataFrame(rows)
