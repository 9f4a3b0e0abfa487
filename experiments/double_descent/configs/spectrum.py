"""Why is the smallest singular value lowest at N = D? On real data, a cloud, and Gaussian matrices.

    mechinterp run double_descent/spectrum [--scale=quick|cpu|paper]
        [--config.data.california.download=true] [--config.data.who.path=FILE]

Expect a dip at the threshold, and eigenvalues that reach 0 only in square matrices.

quick   20 seeds: about 15 s
cpu     100 seeds, as in the paper's histograms: about 35 s
paper   1,000 seeds
"""

from collections.abc import Mapping

from ml_collections import ConfigDict

import mechinterp as mi

from ..claims.spectrum import CLAIMS, COLUMNS, ROWS
from ..datasets import NAME, TITLES, data_config, describe
from ..figures import spectrum
from ..figures.linear import smallest_singular_value
from ..measures.linear import smallest_singular_values
from ..measures.spectrum import cloud_modes, gaussian_eigenvalues

_SIDES = [10, 100, 1_000]


def _check(config: ConfigDict) -> str | None:
    for key in (ROWS, COLUMNS):
        mi.Bounds(1, 10_000).check(key, config[key])
    return None if config.data.name in ("cloud", "gaussian") else describe(config)


def singular_values(run: mi.Run) -> Mapping[str, object]:
    if run.config.data.name == "gaussian":
        return gaussian_eigenvalues(run.seed, **run.config.gaussian)
    return (
        cloud_modes(run.seed) if run.config.data.name == "cloud" else smallest_singular_values(run)
    )


STUDY = mi.Study(
    measures=[mi.Measure(singular_values, version=1)],
    figures=[
        smallest_singular_value,
        spectrum.cloud_modes,
        spectrum.cloud_smallest_variance,
        spectrum.bias_geometry,
        spectrum.eigenvalues,
    ],
    claims=CLAIMS,
    check=_check,
)


def get_config(scale: str) -> ConfigDict:
    config = data_config(seeds={"quick": 20, "cpu": 100, "paper": 1_000}[scale])
    config.gaussian = {"rows": 100, "columns": 100}  # used where data.name is "gaussian"
    config.sweep = [{NAME: [*TITLES, "cloud"]}, {NAME: ["gaussian"], ROWS: _SIDES, COLUMNS: _SIDES}]
    return config
