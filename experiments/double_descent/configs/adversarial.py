"""Can the last singular mode be turned against a model, through test points or through targets?

    mechinterp run double_descent/adversarial [--scale=quick|cpu|paper]
        [--config.data.california.download=true] [--config.data.who.path=FILE]

Expect far more test error near N = D with the same training error, where α is large for the units.

quick   50 repeats of each data set, which are the paper's: about 10 s
cpu     100 repeats: about 20 s
paper   1,000 repeats
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.linear import ATTACKS
from ..datasets import data_config, describe
from ..figures import linear
from ..measures.linear import attacks
from ..repeats import summary

STUDY = mi.Study(
    measures=[mi.Measure(attacks, version=2)],
    figures=[linear.adversarial_test_points, linear.poisoned_targets],
    claims=ATTACKS,
    summary=summary,
    check=describe,
)


def get_config(scale: str) -> ConfigDict:
    return data_config(seeds={"quick": 50, "cpu": 100, "paper": 1_000}[scale])
