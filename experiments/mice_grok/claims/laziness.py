"""Is the late gain lazy or rich? These are our questions, not the paper's claims."""

from __future__ import annotations

from functools import partial

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, having, mean, paired, varying

from ..conditions import at_each_scale
from ..late_gains import late_gains
from ..settings import OUTPUT_SCALE

_STILL = 0.05


def _at(runs: mi.Runs, column: str, *, laziest: bool) -> Evidence:
    table, note = late_gains(runs)
    scale = varying(table, OUTPUT_SCALE)[OUTPUT_SCALE].max() if laziest else 1
    return mean(having(table, OUTPUT_SCALE, scale), f"At α = {scale:g}. {note}", column)


def _against_laziest(runs: mi.Runs, column: str) -> Evidence:
    table, note = late_gains(runs)
    scale = varying(table, OUTPUT_SCALE)[OUTPUT_SCALE].max()
    return paired(table, f"α = 1 against {scale:g}. {note}", column, OUTPUT_SCALE, 1, scale)


LAZINESS = at_each_scale(
    claim(
        "largest_scale_is_lazy",
        "At the largest output scale, the tangent kernel hardly moves.",
        "its distance from the initial kernel at the end, over that one's norm",
        partial(_at, column="kernel_movement", laziest=True),
        below=_STILL,
    ),
    claim(
        "kernel_moves_late",
        "At the usual scale, the kernel is still moving late in training.",
        "the growth of that distance over the last nine tenths of training",
        partial(_at, column="late_movement", laziest=False),
        above=_STILL,
    ),
    claim(
        "late_margin_gain_is_rich",
        "The hidden layer's margin gains more, late in training, than a lazy network's does.",
        "its relative gain over the last nine tenths, at the usual scale minus at the largest",
        partial(_against_laziest, column="margin_gain"),
        above=0,
    ),
    claim(
        "late_probe_gain_is_lazy_too",
        "A lazy network's loss on probes also falls late in training.",
        "the share by which it falls over the last nine tenths, at the largest scale",
        partial(_at, column="probe_loss_fall", laziest=True),
        above=0,
    ),
    claim(
        "late_probe_gain_is_larger_if_rich",
        "The loss on probes falls further at the usual output scale than in a lazy network.",
        "that share at the usual scale minus at the largest",
        partial(_against_laziest, column="probe_loss_fall"),
        above=0,
    ),
)
