"""The transition, the circuit that it leaves, and where each kind of head acts."""

from __future__ import annotations

import functools

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import mechinterp as mi
from mechinterp.evidence import finished, measured

from .measures import ROLES, THRESHOLD, map_distance
from .task import DEPTH, guessing_loss
from .transition import gain_lost, learners, with_times

_BROKEN = {
    "loss_without_induction": "ablate induction heads",
    "loss_without_previous_token": "ablate previous-token heads",
    "loss_without_other": "ablate all other heads",
    "loss_via_k": "patch the path to their keys",
    "loss_via_q": "to their queries",
    "loss_via_v": "to their values",
}


def _facts(runs: mi.Runs) -> str:
    counts = finished(runs)[DEPTH].value_counts().sort_index(ascending=False)
    return "It has " + " and ".join(f"{n:,} runs of depth {depth}" for depth, n in counts.items())


def _counted(runs: mi.Runs, table: pd.DataFrame) -> str:
    offered = (finished(runs)[DEPTH] == 2).sum()
    return (
        f"It has the runs of depth 2 that end below half the guessing loss, {len(table):,} of "
        f"{offered:,}"
    )


_titled = functools.partial(mi.evidence.titled, facts=_facts)


@_titled("The loss on repeats, and the heads that form as it drops", aspect=0.4)
def transition(runs: mi.Runs, figure: Figure) -> None:
    """Left: a line is one run's loss on repeated tokens, and the dotted line is the loss of
    guessing how far back to copy from. Middle: the share of two-layer runs that have dropped below
    half of that. Right: the best head's scores in the runs that drop, as a median in a band from
    10% to 90%, with each run's steps divided by that of its own drop.
    """
    losses, arrived, aligned = figure.subplots(1, 3)
    table, blue = finished(runs), mi.plot.PALETTE[0]
    for depth, rows, colour in mi.plot.coloured(table.assign(depth=-table[DEPTH]), "depth"):
        own = runs.curves[runs.curves["run_id"].isin(rows["run_id"])]
        losses.plot(own.pivot_table("test_loss", "step", "run_id"), color=colour, lw=0.5, alpha=0.4)
        losses.plot([], color=colour, label=f"depth {-depth}")
    guess = guessing_loss(table.iloc[0].to_dict())
    losses.axhline(guess, color="black", ls=":", lw=1, label="guessing the distance")
    losses.set(xlabel="step", ylabel="loss on repeats", title="Every run", ylim=(0, None))

    arrived.set(xlabel="step", ylabel="runs below half the guessing loss", ylim=(-0.02, 1.02))
    arrived.yaxis.set_major_formatter(PercentFormatter(1))
    arrived.set_title("When it drops, at depth 2")
    aligned.set(xlabel="step, over that of the drop", ylabel="best score of any head", ylim=(0, 1))
    aligned.set_title("The heads, around the drop")
    if (table[DEPTH] == 2).any():
        times = with_times(runs, 2)[0].set_index("run_id")["falls_at"]
        steps = np.unique(runs.curves["step"])
        arrived.step(steps, [np.mean(times <= step) for step in steps], where="post", color=blue)
        for role, colour in zip(ROLES[:2], mi.plot.PALETTE[2:], strict=False):
            clock, scores = _aligned(runs, f"best_{role}", times[np.isfinite(times)])
            if len(scores):
                mi.plot.quantiles(
                    aligned, clock, scores, color=colour, label=f"{_words(role)} score"
                )
    mi.plot.legend_below(figure, losses, aligned, columns=3)


@_titled("The circuit, seed by seed", aspect=0.4)
def circuit(runs: mi.Runs, figure: Figure) -> str:
    """Left: a point is a head, placed by its attention to the previous token and to the token after
    an earlier copy of the current one. Outside the dotted box it has a role. Right: a dot is a run,
    placed by the share of its gain over guessing that an intervention takes away. The paths lead
    from the previous-token heads to the induction heads.
    """
    table = learners(runs)[0]
    scores, broken = figure.subplots(1, 2)
    for layer, rows, colour in mi.plot.coloured(_of(table, runs, "heads"), "layer"):
        style = {"color": colour, "ms": 3, "alpha": 0.6, "label": f"a head of layer {layer}"}
        scores.plot(rows["previous_token"], rows["induction"], "os"[layer], mew=0, **style)
    corner = ([0, THRESHOLD, THRESHOLD], [THRESHOLD, THRESHOLD, 0])
    scores.plot(*corner, color="black", ls=":", lw=1, label="the score that gives a role")
    scores.set(xlabel="previous-token score", ylabel="induction score", xlim=(0, 1), ylim=(0, 1))
    scores.set_title("Every head")
    spread = np.linspace(-0.3, 0.3, len(table) + 2)[1:-1]
    for place, column in enumerate(_BROKEN):
        style = {"color": mi.plot.PALETTE[2], "ms": 3, "alpha": 0.6, "label": "a run"}
        broken.plot(gain_lost(table, column), place + spread, ".", **style)
    broken.axvline(0.5, color="black", ls="--", lw=1, label="half of the gain")
    broken.set_yticks(range(len(_BROKEN)), _BROKEN.values())
    broken.set(xlabel="gain lost; above 1 is worse than guessing", title="Breaking it")
    broken.invert_yaxis()
    mi.plot.legend_below(figure, scores, broken, columns=5)
    return _counted(runs, table)


@_titled("Where each kind of head acts", aspect=0.42)
def patching_map(runs: mi.Runs, figure: Figure) -> str:
    """A cell is the loss that is added when a head's output at one position comes from another
    sequence. Each head is patched alone, and the effects of a layer's heads of one role are summed.
    The colour is the mean over seeds, and a cell's lower and upper edges are its 95% interval. Each
    row says how many seeds have such a head.
    """
    table = learners(runs)[0]
    maps = _of(table, runs, "patching")
    effects = pd.concat(
        _tidy(row["patching"]).assign(run_id=row["run_id"], seed=row["seed"])
        for row in maps.to_dict("records")
    )
    summed = mi.circuits.by_role(effects, _of(table, runs, "heads"))
    ax = figure.subplots()
    mi.plot.patching_map(summed.assign(role=summed["role"].map(_words)), name="loss added", ax=ax)
    settings = table.iloc[0].to_dict()
    copy = settings["task.length"] - settings["task.span"]
    source = copy - map_distance(settings)
    return (
        f"The repeated stretch begins at position {source}, and its copy at {copy}. "
        f"{_counted(runs, table)}"
    )


def _words(role: str) -> str:
    return role.replace("_", "-")


def _of(table: pd.DataFrame, runs: mi.Runs, name: str) -> pd.DataFrame:
    rows = measured(runs, name)
    return rows[rows["run_id"].isin(table["run_id"])]


def _tidy(effects: np.ndarray) -> pd.DataFrame:
    places = pd.DataFrame(np.ndindex(effects.shape), columns=["layer", "position", "head"])
    return places.assign(effect=effects.ravel())


def _aligned(runs: mi.Runs, name: str, times: pd.Series[float]) -> tuple[np.ndarray, np.ndarray]:
    """As far as half the runs get, and no further than twice the step of the drop."""
    histories = runs.measured(name).sort_values("step").groupby("run_id")
    reach = min(2, runs.curves["step"].max() / times.median()) if len(times) else 2
    clock, scores = np.linspace(0, reach, 81)[:-1], []
    for run_id, time in times.items():
        own = histories.get_group(run_id)
        scores.append(np.interp(clock * time, own["step"], own[name], right=np.nan))
    return clock, np.array(scores)
