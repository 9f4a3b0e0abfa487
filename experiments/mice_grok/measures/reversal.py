"""How long a reversal takes, from a run's trace. One that is never completed has no time."""

from __future__ import annotations

import numpy as np

import mechinterp as mi

from .. import theory
from ..protocols import PROTOCOLS

MLP_CRITERION = 0.1
_EVERY = 10


def reversal_time(run: mi.Run) -> dict[str, object]:
    """Until φ is −0.5 in the linear network. In the MLP, steps until the loss is below 0.1."""
    config, trace = run.config, np.asarray(run.extras["trace"])
    if config.model.architecture == "mlp":
        below = np.flatnonzero(trace < MLP_CRITERION)
        return {"reversal_time": below[0] if below.size else np.nan}
    linear, start = config.linear, config.reversal.after
    times = linear.time_step * np.arange(config.reversal.steps)
    protocol, trained = PROTOCOLS[config.reversal.protocol], start * linear.time_step
    expected = theory.after_reversal(times, trained, linear.richness, protocol, linear.inputs)
    return {
        "reversal_time": theory.crossing_time(times, trace[start:]),
        "theory_time": theory.crossing_time(times, expected),
        "phi_before": trace[:start:_EVERY],
        "phi_after": trace[start::_EVERY],
        "trace_spacing": _EVERY * linear.time_step,
    }
