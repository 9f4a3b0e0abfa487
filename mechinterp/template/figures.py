"""Figures: functions that draw on the figure that they are given. The docstring is the caption."""

from matplotlib.figure import Figure

import mechinterp as mi


def overview(runs: mi.Runs, figure: Figure) -> None:
    """Test accuracy through training, and the share of weight that ends on the relevant bits."""
    key = runs.swept[-1] if runs.swept else "optimizer.weight_decay"
    figure.set_figheight(0.4 * figure.get_figwidth())
    left, right = figure.subplots(1, 2)
    mi.plot.curves(runs, "test_accuracy", by=key, ax=left)
    mi.plot.phase(runs, "relevant_share", x=key, ax=right, bounds=(0, 1))
