"""What is read off a finished run's curves and weights."""

from __future__ import annotations

import jax
import numpy as np
from jaxtyping import Float

import mechinterp as mi

from .feeding import image_set
from .networks import ENCODER


def diagnostics(run: mi.Run) -> dict[str, object]:
    """The untrained baseline, the predictors' stable ranks, and the slow encoder's lag."""
    first, params = run.curves.iloc[0], run.params
    found: dict[str, object] = {
        "images": image_set(run.config.data).kind,
        "knn_accuracy_untrained": first["knn_accuracy"],
        "effective_rank_untrained": first["effective_rank"],
    }
    for name in sorted({"h", "g"} & set(params)):
        inner, outer = (params[name][f"Linear_{index}"]["kernel"] for index in (0, 1))
        matrices = {"first": inner, "second": outer, "product": inner @ outer}
        found |= {
            f"{name}_{part}_stable_rank": mi.analysis.stable_rank(W) for part, W in matrices.items()
        }
    if "slow" in run.extras:
        trees = ({name: params[name] for name in ENCODER}, run.extras["slow"]["params"])
        fast, slow = (
            np.concatenate([*map(np.ravel, jax.tree.leaves(tree))], dtype=float) for tree in trees
        )
        found["slow_cosine"] = fast @ slow / (np.linalg.norm(fast) * np.linalg.norm(slow))
        found["slow_distance"] = np.linalg.norm(fast - slow)
    return found


def continual(run: mi.Run) -> dict[str, object]:
    """A(t, i), the kNN accuracy within task i after training on task t. Row 0 is untrained."""
    tasks, curves = run.config.task.count, run.curves.set_index("step")
    ends = run.config.train.steps // tasks * np.arange(tasks + 1)
    matrix = curves.loc[ends, [f"task_accuracy_{task}" for task in range(tasks)]].to_numpy(float)
    return {
        "accuracy_matrix": matrix,
        "average_accuracy": matrix[-1].mean(),
        "average_accuracy_untrained": matrix[0].mean(),
        "forgetting": forgetting(matrix[1:]),
    }


def forgetting(matrix: Float[np.ndarray, "trained tested"]) -> float:
    """The mean over all tasks but the last of max_{t ≥ i} A(t, i) − A(T, i)."""
    return float(
        np.mean([matrix[task:, task].max() - matrix[-1, task] for task in range(len(matrix) - 1)])
    )
