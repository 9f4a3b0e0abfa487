"""Every built-in study plans at every scale."""

import pytest

from mechinterp.sweeps.catalog import SCALES, built_in_studies
from mechinterp.sweeps.loading import load_study
from mechinterp.sweeps.programs import Programs
from mechinterp.sweeps.request import Request
from mechinterp.sweeps.resolve import resolve


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("study", built_in_studies())
def test_every_point_of_the_first_seed_builds(study, scale):
    file = load_study(study)
    assert resolve(file, Request(scale, seeds=[0]), Programs(file.study))[0].runs
