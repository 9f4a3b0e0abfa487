"""Does the number of clusters grow like log n? And how does it follow the width and the depth?

    mechinterp run approximate_crt/scaling [--scale=quick|cpu|paper]

`series` tells the sweeps apart. Expect about four clusters at every size below `paper` scale. There
they grow, and it adds a fixed penalty, Pizzas and Clocks. A CPU can do this much of it in hours:
`--where.task.modulus=3..310 --where.series=modulus,fixed_penalty,pizza,clock`.

quick   28 runs up to n = 59: about 70 s
cpu     256 runs up to n = 257: about 14 minutes
paper   4,430 runs, with the published table up to n = 4,999: for an accelerator
"""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.scaling import CLAIMS, finding
from ..figures import scaling
from ..measures.census import CENSUS
from ..selection import outcomes
from ..series import FIXED_PENALTY, laws, slopes_by_least_modulus, slopes_by_step
from ..task import (
    ARCHITECTURE,
    DEPTH,
    LEARNING_RATE,
    MODULUS,
    PENALTY,
    WIDTH,
    addition_task,
    use_published_sizes,
    working_settings,
)


def summary(runs: mi.Runs) -> dict[str, Any]:
    return {
        "laws": laws(runs),
        "slopes": slopes_by_step(runs),
        "slopes_by_least_modulus": slopes_by_least_modulus(runs),
    } | outcomes(runs)


STUDY = mi.Study(
    task=addition_task,
    measures=[dataclasses.replace(CENSUS, steps="all")],
    figures=[scaling.by_modulus, scaling.by_width, scaling.by_depth, scaling.margins],
    claims=CLAIMS,
    summary=summary,
    about=mi.About(finding=finding),
    added_keys={ARCHITECTURE: "mlp"},
)

# The modulus, the learning rate, λ and the number of training pairs. The width is 8n.
# Of the rows n = 3, 5 and 17 we know only the last one's λ. The rest is their nearest neighbour's.
PUBLISHED = [
    (3, 1e-2, 5e-3, 9),
    (5, 1e-2, 5e-3, 25),
    (7, 1e-2, 5e-3, 49),
    (13, 9e-3, 4e-3, 169),
    (17, 9e-3, 4e-3, 289),
    (59, 8e-3, 1e-3, 1_770),
    (64, 5e-3, 5e-4, 2_048),
    (113, 4e-3, 3e-4, 6_780),
    (128, 2e-3, 2e-4, 13_568),
    (193, 3e-3, 1e-4, 18_914),
    (256, 1e-3, 1e-4, 34_560),
    (310, 9e-4, 7e-5, 51_150),
    (433, 6e-4, 5e-5, 86_600),
    (499, 5e-4, 3e-5, 124_750),
    (720, 4e-4, 1.5e-5, 259_200),
    (757, 3e-4, 8.5e-6, 280_090),
    (997, 3e-4, 1.5e-6, 498_500),
    (1409, 2.8e-4, 9e-7, 986_300),
    (1999, 2.4e-4, 8e-7, 2_398_800),
    (2999, 1.8e-4, 7e-7, 4_798_400),
    (4999, 1e-4, 5e-7, 14_997_000),
]


def get_config(scale: str) -> ConfigDict:
    config = working_settings()
    config.series = "modulus"  # which sweep a run belongs to
    config.model.architecture = "mlp"
    config.seeds = {"quick": 4, "cpu": 16, "paper": 10}[scale]
    if scale == "paper":
        use_published_sizes(config)
        del config.task.train_fraction
        config.task.train_size = 3_132  # 90% at n = 59
        config.train.snapshot_steps = (3_000, 10_000)
        config.sweep = _published_sweeps()
        return config

    config.optimizer.schedule, config.train.steps = "drop", 4_000
    moduli, widths, depths = [17, 31, 59], [128, 256], [1, 2]
    if scale == "cpu":
        moduli += [91, 127, 181, 257]
        widths, depths = [64, 128, 256, 512, 1_024], [1, 2, 3, 4]
    config.sweep = [
        {
            "series": ["modulus"],
            (MODULUS, LEARNING_RATE, PENALTY, WIDTH): [_row(n) for n in moduli],
        },
        {"series": ["width"], WIDTH: widths},
        {"series": ["depth"], DEPTH: depths, LEARNING_RATE: [4e-3]},
    ]
    return config


def _published_sweeps() -> list[dict[Any, Any]]:
    keys = (MODULUS, LEARNING_RATE, PENALTY, "task.train_size", WIDTH)
    rows = [(*row, 8 * row[0]) for row in PUBLISHED]
    fixed = [(n, rate, FIXED_PENALTY, *rest) for n, rate, own, *rest in rows if own > FIXED_PENALTY]
    # The residual stream is the first power of 2 above n, as published. The rate and λ are those of
    # the paper's transformers at n = 59, and small tables are trained on whole, as its MLPs' are.
    transformers = [
        (n, 5e-4, 1e-4, n * n if n <= 17 else int(0.9 * n * n), 4 * 2 ** n.bit_length())
        for n in (7, 13, 17, 31, 59, 64, 113)
    ]
    return [
        {"series": ["modulus"], keys: rows},
        {"series": ["fixed_penalty"], keys: fixed},
        {("series", ARCHITECTURE): [("pizza", "pizza"), ("clock", "clock")], keys: transformers},
        {"series": ["width"], WIDTH: [512, 2_048, 8_192, 16_384], "seed": range(500)},
        {"series": ["depth"], DEPTH: [1, 2, 3, 4], "seed": range(500)},
    ]


def _row(n: int) -> tuple[int, float, float, int]:
    """One smooth rule for every n, so that no modulus is tuned on its own."""
    rate, penalty = 8e-3 * min(1, (59 / n) ** (2 / 3)), 1e-4 * (59 / n) ** 1.5
    return n, float(f"{rate:.2g}"), float(f"{penalty:.2g}"), 4 * max(n, 32)
