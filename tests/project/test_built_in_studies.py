"""Every built-in study plans at every scale."""

import pytest

from mechinterp.sweeps.plan.request import Request
from mechinterp.sweeps.plan.resolve import resolve
from mechinterp.sweeps.spec.catalog import SCALES, built_in_studies
from mechinterp.sweeps.spec.compile_groups import CompileGroups
from mechinterp.sweeps.spec.loading import load_study


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("study", built_in_studies())
def test_every_point_of_the_first_seed_builds(study, scale):
    file = load_study(study)
    assert resolve(file, Request(scale, seeds=[0]), CompileGroups(file.study))[0].runs
