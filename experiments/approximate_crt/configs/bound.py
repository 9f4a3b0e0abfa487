"""Do O(log n) random frequencies give every wrong answer a margin? Nothing is trained.

    mechinterp run approximate_crt/bound [--scale=quick|cpu|paper]

Expect the paper's bound to hold at its own constants, and to fail at δ = ρ = 1/2 for large n.

quick   800 draws at each of 12 points: about 5 s
cpu     8,000 draws at each of 21 points: about 50 s
paper   100,000 draws at each of 21 points, minutes
"""

import math

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.bound import CLAIMS, CONFIDENCE, MARGIN, success_rates
from ..figures.bound import success
from ..task import MODULUS

STUDY = mi.Study(measures=[mi.Measure(success_rates, version=1)], figures=[success], claims=CLAIMS)


def get_config(scale: str) -> ConfigDict:
    config = ConfigDict()
    papers = round(math.pi / math.e**3, 6)  # at ρ = 1/2 the bound is then m > ln n
    config.task = {"modulus": 59}
    config.bound = {
        "margin": papers,
        "confidence": 0.5,
        "draws": 200 if scale == "quick" else 1_000,
    }
    config.seeds = {"quick": 4, "cpu": 8, "paper": 100}[scale]
    moduli = [59, 257, 997, 4999] if scale == "quick" else [59, 91, 128, 257, 997, 1999, 4999]
    config.sweep = [
        {MODULUS: moduli, (MARGIN, CONFIDENCE): [(papers, 0.5), (papers, 0.9), (0.5, 0.5)]}
    ]
    return config
