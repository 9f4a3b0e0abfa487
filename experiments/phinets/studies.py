"""What the studies on images share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ml_collections import ConfigDict

import mechinterp as mi

from .feeding import describe
from .measures import diagnostics
from .probing import linear_probe
from .settings import ADDED_KEYS
from .task import pretraining_task
from .variants import summary


def _check(config: ConfigDict) -> str:
    if "steps" in config.task:
        train = config.train
        if train.eval_per_decade or train.eval_every < 1 or config.task.steps % train.eval_every:
            raise mi.UsageError("train.eval_every must divide task.steps, to see each task's end.")
    return describe(config)


def image_study(
    claims: Sequence[mi.Claim],
    figures: Sequence[Any],
    *measures: Callable[[mi.Run], object],
    summary: Callable[[mi.Runs], dict[str, Any]] = summary,
) -> mi.Study:
    return mi.Study(
        task=pretraining_task,
        measures=[mi.Measure(each, version=1) for each in (diagnostics, linear_probe, *measures)],
        figures=figures,
        claims=claims,
        summary=summary,
        added_keys=ADDED_KEYS,
        check=_check,
    )
