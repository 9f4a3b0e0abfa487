"""Delayed generalisation, and the progress measures of Nanda et al. (2023)."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure, SubFigure

import mechinterp as mi
from mechinterp.evidence import finished, measured

from .. import answers
from ..settings import DECAY, FRACTION, LOSS
from .frame import GUIDE, counted, first_seed, first_seed_rule, setting, spaced, titled

_CHOICE = "Of the settings in which at least half of the runs generalise, this has the longest wait"
_NO_CHOICE = "This is the first setting, since in none do half of the runs generalise"


@titled("Training and test accuracy, by train fraction and weight decay", aspect=0.55)
def delayed_generalisation(runs: mi.Runs, figure: Figure) -> str:
    """A line is a run, coloured by its weight decay. A column is a share of the pairs that is
    trained on, with the accuracy on those pairs above and on the others below.
    """
    curves = runs.curves[["run_id", "step", "train_accuracy", "test_accuracy"]].query("step > 0")
    shown = []
    for part, table in _parts(runs, figure):
        groups = spaced(list(table.groupby(FRACTION)), 5)
        shown += [cell for _, cell in groups]
        axes = part.subplots(2, len(groups), sharex=True, sharey=True, squeeze=False)
        for column, (fraction, cell) in zip(axes.T, groups, strict=True):
            for decay, rows, colour in mi.plot.coloured(cell, DECAY):
                for _, one in curves[curves["run_id"].isin(rows["run_id"])].groupby("run_id"):
                    for ax, metric in zip(column, ("train_accuracy", "test_accuracy"), strict=True):
                        ax.plot(one["step"], one[metric], color=colour, lw=0.7, label=f"{decay:g}")
            column[0].set(title=f"train fraction {fraction:g}", xscale="log")
            column[1].set_xlabel("step")
        axes[0, 0].set_ylabel("training accuracy")
        axes[1, 0].set_ylabel("test accuracy")
    mi.plot.legend_below(figure, *axes[0], columns=6, title="weight decay")
    return counted(runs, pd.concat(shown), "finished runs at these settings")


@titled("Steps to 99% accuracy", aspect=0.42)
def phase_diagram(runs: mi.Runs, figure: Figure) -> str:
    """A cell is a train fraction and a weight decay. It gives the median step at which its runs
    reach 99%, and how many of them do. It is grey if fewer than half do.
    """
    everything = finished(runs)
    scale = LogNorm(np.fmax(everything["steps_to_fit"].min(), 1), everything["step"].max() + 1)
    parts = _parts(runs, figure)
    for part, table in parts:
        left, right = axes = part.subplots(1, 2, sharey=True)
        _medians(left, table, "fit", scale)
        _medians(right, table, "generalize", scale)
        left.set(title="on training pairs", ylabel="weight decay")
        right.set(title="on test pairs")
        part.colorbar(right.images[0], ax=axes, label="steps")
    return counted(runs, pd.concat(rows for _, rows in parts), "finished runs at these settings")


@titled("Progress measures through training", aspect=0.7)
def progress_measures(runs: mi.Runs, figure: Figure) -> str:
    """A line is a run. The restricted loss keeps only the last step's key frequencies in the
    logits, and the excluded loss removes them. As a control, the logits are also restricted to as
    many other frequencies. Below are the sparsity of the weights in the Fourier basis, and their
    size.
    """
    table, where = _longest_wait(runs, "progress")
    logged = runs.curves[["run_id", "step", "train_loss", "test_loss"]]
    logged = logged.rename(columns={"step": "snapshot"})
    table = table.drop(columns=["train_loss", "test_loss"]).merge(logged)
    is_squared = table.iloc[0].get(LOSS) == "squared_error"
    own = "squared error" if is_squared else "loss"
    axis = "cross-entropy, or squared error" if is_squared else "cross-entropy"
    panels = [
        (
            axis,
            "log",
            {
                "test_loss": f"test {own}",
                "restricted_loss": "restricted loss",
                "control_loss": "restricted to other frequencies",
            },
        ),
        (axis, "log", {"train_loss": f"training {own}", "excluded_loss": "excluded loss"}),
        (
            "Gini in the Fourier basis",
            "linear",
            {"embedding_gini": "embedding", "readout_gini": "neuron-to-logit map"},
        ),
        ("sum of squared weights", "linear", {"squared_weights": "all weights"}),
    ]
    for ax, (name, scale, lines) in zip(figure.subplots(2, 2).ravel(), panels, strict=True):
        for (column, label), colour in zip(lines.items(), mi.plot.PALETTE, strict=False):
            for index, (_, one) in enumerate(table.groupby("run_id")):
                ax.plot(
                    one["snapshot"],
                    one[column].clip(lower=1e-12),
                    color=colour,
                    lw=0.9,
                    label=None if index else label,
                )
        ax.set(xlabel="step", ylabel=name, yscale=scale)
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    used = table["run_id"].nunique()
    return f"It has {used:,} of the {len(runs):,} runs, at {where} {setting(runs)}"


@titled("Fourier spectra at the last step", aspect=0.34)
def spectra(runs: mi.Runs, figure: Figure) -> str:
    """A bar is the norm of one frequency in one network's embedding (left), or in its map from
    neurons to logits (right). Key frequencies rise above the dashed line, a tenth of the largest.
    """
    table, where = _longest_wait(runs, "spectra")
    run, axes = first_seed(table), figure.subplots(1, 2)
    for ax, norms, name in zip(
        axes, run["spectra"], ("embedding", "neuron-to-logit map"), strict=True
    ):
        ax.bar(range(1, len(norms)), norms[1:])
        ax.set(title=name, xlabel="frequency k", ylabel="norm")
        ax.locator_params(axis="x", integer=True)
    axes[1].axhline(
        0.1 * run["spectra"][1, 1:].max(), **GUIDE, label="threshold for a key frequency"
    )
    mi.plot.legend_below(figure, axes[1])
    return f"It is {first_seed_rule(run)}, at {where} {setting(runs)}"


def _parts(runs: mi.Runs, figure: Figure) -> list[tuple[SubFigure, pd.DataFrame]]:
    """A band of the figure for each value of any further swept keys, such as the initial scale."""
    table, others = finished(runs), answers.settings_of(runs)[2:]
    groups = spaced([rows for _, rows in table.groupby(others)], 6) if others else [table]
    figure.set_figheight(len(groups) * figure.get_figheight())
    parts = figure.subfigures(len(groups), squeeze=False)[:, 0]
    for part, rows in zip(parts, groups, strict=True):
        if others:
            part.suptitle(_described(rows, others), parse_math=False)
    return list(zip(parts, groups, strict=True))


def _medians(ax: Axes, table: pd.DataFrame, event: str, scale: LogNorm) -> None:
    decays, fractions = (sorted(set(table[key])) for key in (DECAY, FRACTION))
    medians = np.full((len(decays), len(fractions)), np.nan)
    for (decay, fraction), rows in table.groupby([DECAY, FRACTION]):
        y, x, cell = decays.index(decay), fractions.index(fraction), answers.timing(rows)
        medians[y, x] = median = cell[f"median_steps_to_{event}"]
        text = f"{median:,.0f}" if np.isfinite(median) else "–"
        text += f"\n{len(rows) - cell[f'{event}_censored']} of {len(rows)}"
        colour = "white" if np.isfinite(median) and scale(max(median, 1)) < 0.6 else "black"
        ax.text(x, y, text, ha="center", va="center", fontsize=7, color=colour)
    ax.imshow(np.ma.masked_invalid(medians), norm=scale, origin="lower", aspect="auto")
    ax.set_xticks(range(len(fractions)), [f"{value:g}" for value in fractions])
    ax.set_yticks(range(len(decays)), [f"{value:g}" for value in decays])
    ax.set(xlabel="train fraction", facecolor="lightgrey")


def _longest_wait(runs: mi.Runs, name: str) -> tuple[pd.DataFrame, str]:
    """A measure in the clearest case of grokking, or in the first setting if there is none."""

    def wait(rows: pd.DataFrame) -> float:
        median = answers.timing(rows.drop_duplicates("run_id"))["median_steps_to_generalize"]
        return float(median) if np.isfinite(median) else -1

    keys = answers.settings_of(runs)
    table = max((rows for _, rows in measured(runs, name).groupby(keys)), key=wait)
    return table, f"{_described(table, keys)}. {_CHOICE if wait(table) >= 0 else _NO_CHOICE}."


def _described(rows: pd.DataFrame, keys: list[str]) -> str:
    names = {key: key.rpartition(".")[2].replace("_", " ") for key in keys}
    return ", ".join(f"{name} {rows[key].iloc[0]}" for key, name in names.items())
