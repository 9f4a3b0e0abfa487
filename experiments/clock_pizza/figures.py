"""The figures of the attention-rate study. Every finished run is shown, solved or not."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import mechinterp as mi

from .measures import (
    CIRCULAR,
    PIZZA_DISTANCE_IRRELEVANCE,
    PIZZA_SYMMETRICITY,
    RATE,
    solved,
    table_with_rates,
)

_PANELS = (  # metric, axis label, the paper's threshold, and what it marks
    ("gradient_symmetricity", "gradient symmetricity", PIZZA_SYMMETRICITY, "Pizza above"),
    ("distance_irrelevance", "distance irrelevance\n(correct logit)", None, ""),
    (
        "distance_irrelevance_wrong_logit",
        "distance irrelevance\n(top wrong logit)",
        PIZZA_DISTANCE_IRRELEVANCE,
        "Pizza below",
    ),
    ("circularity", "circularity", CIRCULAR, "circular from"),
)
_EXAMPLE_RATES = 5


def transition(runs: mi.Runs, figure: Figure) -> None:
    """The paper's metrics against the attention rate."""
    if not _begin(runs, figure, "From Pizza to Clock as attention is turned on", aspect=0.75):
        return
    table = table_with_rates(runs.where({"status": "done"}))
    unsolved = table[table["test_accuracy"] < 1]
    axes = figure.subplots(2, 2).ravel()
    for ax, (metric, name, threshold, meaning) in zip(axes, _PANELS, strict=True):
        mi.plot.phase(table, metric, x=RATE, legend=False, ax=ax)
        ax.scatter(
            unsolved[RATE], unsolved[metric], s=40, facecolors="none", edgecolors="#D55E00",
            label="below 100% test accuracy",
        )  # fmt: skip
        if threshold:
            ax.axhline(threshold, color="grey", ls="--", lw=0.8, label="the paper's threshold")
            ax.set_title(f"{meaning} {threshold}", loc="right", color="dimgrey")
        ax.set(ylabel=name, ylim=(0, 1.05), xlim=(-0.05, 1.05), xscale="linear")
    columns = 4 if figure.get_figwidth() >= 7.5 else 2
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=columns)


def learning_curves(runs: mi.Runs, figure: Figure) -> None:
    """Loss and accuracy over training, by attention rate."""
    if not _begin(runs, figure, "Learning curves", aspect=0.42):
        return
    axes = figure.subplots(1, 3)
    for ax, metric in zip(axes, ("train_loss", "test_loss", "test_accuracy"), strict=True):
        mi.plot.curves(runs, metric, by=RATE, log_x=True, legend=ax is axes[-1], ax=ax)
    axes[-1].get_legend().set(loc="upper left", bbox_to_anchor=(1, 1))


def embedding_circles(runs: mi.Runs, figure: Figure) -> None:
    """The token embedding in its first two principal components, and in its leading circle's plane.

    PCA mixes circles of similar radius. The second view turns the first six components to the plane
    in which the first one's frequency lies.
    """
    title = "Token embeddings: principal components (PC), and one frequency's plane within PC 1-6"
    for (upper, lower), run in _examples(runs, figure, title, seeds=1, views=2):
        scores, frequency = _array(run, "component_scores"), _array(run, "component_frequencies")
        angle = 2 * np.pi * frequency[0] * np.arange(len(scores)) / len(scores)
        plane, _ = np.linalg.qr(scores.T @ np.stack([np.cos(angle), np.sin(angle)], axis=1))
        for ax, points in ((upper, scores[:, :2]), (lower, scores @ plane)):
            mi.plot.circle(points, annotate=ax is lower and len(scores) < 40, ax=ax)
            ax.set(xticks=[], yticks=[])
        upper.set(xlabel="PC 1", ylabel="PC 2")
        lower.set(xlabel=f"cosine, k = {frequency[0]}", ylabel="sine")


def correct_logits(runs: mi.Runs, figure: Figure) -> None:
    """The correct logit by sum and difference. A Pizza shows horizontal stripes."""
    title = "The correct logit (colour). Horizontal stripes, a dependence on a − b, mark a Pizza"
    for (ax,), run in _examples(runs, figure, title, seeds=2, views=1):
        logit = _array(run, "correct_logits")
        modulus = len(logit)
        a, b = np.indices(logit.shape)
        if modulus % 2:
            table = np.empty_like(logit)
            table[(a + b) % modulus, (a - b) % modulus] = logit
        else:  # a + b and a − b do not determine the pair
            table = logit[a, (a - b) % modulus]
        spec = ax.get_subplotspec()
        x, y = "a + b" if modulus % 2 else "a", "a − b" if spec and spec.is_first_col() else ""
        mi.plot.heatmap(table, x=x, y=y, ax=ax)


def _begin(runs: mi.Runs, figure: Figure, title: str, aspect: float) -> bool:
    """Size and title the figure. Return whether there is anything to draw."""
    config, done = runs.config, len(runs.where({"status": "done"}))
    names = {"task.modulus": "p =", "model.width": "width", "train.steps": "step"}
    facts = [f"{name} {config[key]:,}" for key, name in names.items() if key in config]
    if pooled := [key for key in runs.swept if key != RATE and key not in config]:
        facts.append(f"pooled over {', '.join(pooled)}")
    counts = f"{done} of {len(runs)} runs finished, {len(solved(runs))} at 100% test accuracy"
    figure.suptitle(f"{title}\n{', '.join(facts)}; {counts}", wrap=True)
    figure.set_figheight(0.5 + aspect * figure.get_figwidth())
    return done > 0


def _examples(
    runs: mi.Runs, figure: Figure, title: str, *, seeds: int, views: int
) -> Iterator[tuple[list[Axes], mi.Runs]]:
    """`views` panels for each of the lowest seeds at evenly spaced rates, whatever they show."""
    table = table_with_rates(runs.where({"status": "done"})).sort_values("seed", kind="stable")
    rates = np.unique(table[RATE])
    count = min(len(rates), _EXAMPLE_RATES)
    chosen = rates[np.linspace(0, len(rates) - 1, count).round().astype(int)]
    columns = [table[table[RATE] == rate].head(seeds) for rate in chosen]
    rows = views * max(map(len, columns), default=1)
    if not _begin(runs, figure, title, aspect=1.05 * rows / max(count, 3)):
        return
    grid = figure.add_gridspec(rows, count)
    for column, examples in enumerate(columns):
        for row, example in enumerate(examples.to_dict("records")):
            axes = [figure.add_subplot(grid[views * row + view, column]) for view in range(views)]
            axes[0].set_title(f"rate {example[RATE]:.2g}, seed {example['seed']}")
            yield axes, runs.where({"run_id": example["run_id"]})


def _array(run: mi.Runs, name: str) -> np.ndarray:
    return np.asarray(run.measured(name)[name].iloc[-1])
