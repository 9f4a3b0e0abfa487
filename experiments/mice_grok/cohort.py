"""A simulated cohort, shaped like the paper's: new neurons each day, and fewer as days pass."""

from __future__ import annotations

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

import mechinterp as mi

LABEL, CORRECT = "odor", "correct"
CLASSES, PROBES = ("target", "nontarget"), ("probe",)
LEARNING, PERSISTENCE = "simulation.learning", "simulation.persistence"

_MEAN_COUNT = 3.0
_FIRST_SELECTIVITY = 0.25
_PROBE_LIKENESS = 1 / 3  # one odorant of three
_ACCURACY = 0.9


def settings(days: int) -> dict[str, float]:
    """`learning` is the relative growth of the neurons' selectivity from first day to last.

    `persistence` is the chance that a neuron is one of the day before, which correlates the days.
    """
    return {
        "mice": 4,
        "days": days,
        "trials": 200,
        "first_neurons": 22,
        "last_neurons": 10,
        "learning": 0.6,
        "persistence": 0.0,
    }


def simulate(config: ConfigDict, seed: int) -> list[mi.Session]:
    """Poisson counts whose log rate is a neuron's own, plus or minus its tuning to the target.

    Behaviour is 90% correct on every day. A tenth as many probes as trials come on top.
    """
    limits = {
        "mice": 1,
        "days": 1,
        "trials": 20,
        "first_neurons": 1,
        "last_neurons": 1,
        "learning": -1,
    }
    for key, least in limits.items():
        mi.Bounds(least, 10 if key == "learning" else 2_000).check(f"simulation.{key}", config[key])
    mi.Bounds(0, 1).check(PERSISTENCE, config.persistence)
    counts = [config.trials // 2, config.trials - config.trials // 2, config.trials // 10]
    labels = np.repeat([*CLASSES, *PROBES], counts)
    likeness = np.repeat([1, 0, _PROBE_LIKENESS], counts) - 0.5
    generator, sessions = np.random.default_rng(seed), []
    for mouse in range(1, config.mice + 1):
        before = np.empty((0, 2))
        for day, elapsed in enumerate(np.linspace(0, 1, config.days), start=1):
            neurons = round(np.interp(elapsed, [0, 1], [config.first_neurons, config.last_neurons]))
            cells = np.column_stack(
                [generator.normal(0, 1, neurons), generator.lognormal(0, 0.5, neurons)]
            )
            if config.persistence:
                count = min(neurons, len(before))
                kept = np.flatnonzero(generator.random(count) < config.persistence)
                cells[kept] = before[kept]
            before = cells
            tuning = _FIRST_SELECTIVITY * (1 + config.learning * elapsed) * cells[:, 0]
            rates = _MEAN_COUNT * cells[:, 1] * np.exp(np.outer(likeness, tuning))
            trials = pd.DataFrame(
                {LABEL: labels, CORRECT: generator.random(len(labels)) < _ACCURACY}
            )
            activity, subject = generator.poisson(rates).astype(float), f"simulated {mouse}"
            sessions.append(mi.Session(f"{subject}, day {day}", subject, day, trials, activity))
    return sessions
