"""Delayed generalisation, and the progress measures of Nanda et al. (2023)."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import mechinterp as mi

from .. import answers
from ..selection import finished, measured
from ..settings import DECAY, FRACTION
from .frame import GUIDE, coloured, first_seed, legend_below, spaced, titled

_CHOICE = "of the settings in which most runs generalise, the one with the longest wait"


@titled("Fitting comes first; generalising comes later, or never", aspect=0.55)
def delayed_generalisation(runs: mi.Runs, figure: Figure) -> None:
    table = finished(runs)
    curves = runs.curves[["run_id", "step", "train_accuracy", "test_accuracy"]].query("step > 0")
    key = "model.init_scale" if "model.init_scale" in runs.swept else DECAY
    groups = spaced(list(table.groupby(FRACTION)), 5)
    axes = figure.subplots(2, len(groups), sharex=True, sharey=True, squeeze=False)
    for column, (fraction, cell) in zip(axes.T, groups, strict=True):
        for value, rows, colour in coloured(cell, key):
            for _, one in curves[curves["run_id"].isin(rows["run_id"])].groupby("run_id"):
                for ax, metric in zip(column, ("train_accuracy", "test_accuracy"), strict=True):
                    ax.plot(one["step"], one[metric], color=colour, lw=0.7, label=f"{value:g}")
        column[0].set(title=f"train fraction {fraction:g}", xscale="log")
        column[1].set_xlabel("step")
    axes[0, 0].set_ylabel("training accuracy")
    axes[1, 0].set_ylabel("test accuracy")
    name = key.rpartition(".")[2].replace("_", " ")
    legend_below(figure, *axes[0], columns=6, title=f"A line for each run, by {name}")


@titled("Median steps to 99% accuracy. Grey: half or more never got there", aspect=0.42)
def phase_diagram(runs: mi.Runs, figure: Figure) -> None:
    table = finished(runs)
    decays, fractions = (sorted(set(table[key])) for key in (DECAY, FRACTION))
    cells = {
        (decays.index(d), fractions.index(f)): answers.timing(rows)
        for (d, f), rows in table.groupby([DECAY, FRACTION])
    }
    scale = LogNorm(max(table["steps_to_fit"].fillna(1).min(), 1), table["step"].max() + 1)
    axes = figure.subplots(1, 2, sharey=True)
    for ax, event, name in zip(axes, ("fit", "generalize"), ("training", "test"), strict=True):
        medians = np.full((len(decays), len(fractions)), np.nan)
        for (y, x), cell in cells.items():
            medians[y, x] = median = cell[f"median_steps_to_{event}"]
            reached = cell["runs"] - cell[f"{event}_censored"]
            is_dark = np.isfinite(median) and scale(max(median, 1)) < 0.6
            text = f"{median:,.0f}" if np.isfinite(median) else "censored"
            ax.text(
                x,
                y,
                f"{text}\n{reached} of {cell['runs']}",
                ha="center",
                va="center",
                fontsize=7,
                color="white" if is_dark else "black",
            )
        image = ax.imshow(np.ma.masked_invalid(medians), norm=scale, origin="lower", aspect="auto")
        ax.set_xticks(range(len(fractions)), [f"{value:g}" for value in fractions])
        ax.set_yticks(range(len(decays)), [f"{value:g}" for value in decays])
        ax.set(
            title=f"on {name} pairs, and the runs that got there",
            xlabel="train fraction",
            facecolor="lightgrey",
        )
    axes[0].set_ylabel("weight decay")
    figure.colorbar(image, ax=axes, label="steps")


@titled("Progress measures, with the key frequencies of the last step", aspect=0.62)
def progress_measures(runs: mi.Runs, figure: Figure) -> None:
    table = _longest_wait(measured(runs, "progress"))
    logged = runs.curves[["run_id", "step", "train_loss", "test_loss"]]
    table = table.drop(columns=["train_loss", "test_loss"]).merge(
        logged.rename(columns={"step": "snapshot"})
    )
    panels = [
        ("loss", "log", {"test_loss": "test loss", "restricted_loss": "restricted loss"}),
        ("loss", "log", {"train_loss": "training loss", "excluded_loss": "excluded loss"}),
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
        ax.legend()
    figure.supxlabel(f"A line for each run. {_setting(table)}", wrap=True)


@titled("Fourier spectra at the last step", aspect=0.34)
def spectra(runs: mi.Runs, figure: Figure) -> None:
    table = _longest_wait(measured(runs, "spectra"))
    run, axes = first_seed(table), figure.subplots(1, 2)
    for ax, norms, name in zip(
        axes, run["spectra"], ("embedding", "neuron-to-logit map"), strict=True
    ):
        ax.bar(range(1, len(norms)), norms[1:])
        ax.set(title=name, xlabel="frequency k", ylabel="norm")
        ax.locator_params(axis="x", integer=True)
    axes[1].axhline(0.1 * run["spectra"][1, 1:].max(), **GUIDE, label="key above")
    axes[1].legend(loc="upper right", bbox_to_anchor=(1, 1.15))
    figure.supxlabel(f"Seed {run['seed']}. {_setting(table)}", wrap=True)


def _longest_wait(table: pd.DataFrame) -> pd.DataFrame:
    """The clearest case of grokking, or the first setting if there is none."""

    def wait(rows: pd.DataFrame) -> float:
        median = answers.timing(rows.drop_duplicates("run_id"))["median_steps_to_generalize"]
        return float(median) if np.isfinite(median) else -1

    return max((rows for _, rows in table.groupby([DECAY, FRACTION])), key=wait)


def _setting(table: pd.DataFrame) -> str:
    decay, fraction = table[[DECAY, FRACTION]].iloc[0]
    return f"Weight decay {decay:g}, train fraction {fraction:g}: {_CHOICE}."
