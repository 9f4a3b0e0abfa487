"""Why does linear regression diverge at N = D? Three factors, each removed in turn.

    mechinterp run double_descent/ablations [--scale=quick|cpu|paper]
        [--config.data.california.download=true] [--config.data.who.path=FILE]

Expect a spike at N = D that each ablation shrinks. A data set that is not at hand is left out.

quick   50 repeats of each data set, which are the paper's: about 15 s
cpu     100 repeats: about 40 s
paper   1,000 repeats
"""

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.linear import ABLATIONS
from ..datasets import data_config, describe
from ..figures import linear
from ..measures.linear import ablations
from ..repeats import summary

STUDY = mi.Study(
    measures=[mi.Measure(ablations, version=2)],
    figures=[
        linear.three_factors,
        linear.double_descent,
        linear.no_small_singular_values,
        linear.projected_test_points,
        linear.no_residuals,
        linear.bias_and_variance,
        linear.ridge,
    ],
    claims=ABLATIONS,
    summary=summary,
    check=describe,
)


def get_config(scale: str) -> ConfigDict:
    return data_config(seeds={"quick": 50, "cpu": 100, "paper": 1_000}[scale])
