"""What the studies on images share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import mechinterp as mi

from .feeding import describe
from .measures import diagnostics
from .probing import linear_probe
from .task import pretraining_task
from .variants import summary


def image_study(
    claims: Sequence[mi.Claim], figures: Sequence[Any], *measures: Callable[[mi.Run], object]
) -> mi.Study:
    return mi.Study(
        task=pretraining_task,
        measures=[mi.Measure(each, version=1) for each in (diagnostics, linear_probe, *measures)],
        figures=figures,
        claims=claims,
        summary=summary,
        check=describe,
    )
