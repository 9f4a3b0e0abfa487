"""Every built-in study plans at every scale, and the gallery agrees with today's claims."""

import json
from pathlib import Path

import pytest

import mechinterp as mi
from mechinterp.sweeps.catalog import SCALES, built_in_studies
from mechinterp.sweeps.loading import load_study
from mechinterp.sweeps.programs import Programs
from mechinterp.sweeps.request import Request
from mechinterp.sweeps.resolve import resolve

GALLERY = Path(__file__).parents[2] / "figures"
EXPORTS = sorted(str(file.parent.relative_to(GALLERY)) for file in GALLERY.glob("*/*/sweep.json"))


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("study", built_in_studies())
def test_every_point_of_the_first_seed_builds(study, scale):
    file = load_study(study)
    assert resolve(file, Request(scale, seeds=[0]), Programs(file.study))[0].runs


@pytest.mark.parametrize("export", EXPORTS)
def test_the_gallerys_verdicts_follow_from_its_tables(export):
    stored = json.loads((GALLERY / export / "claims.json").read_text())
    study = json.loads((GALLERY / export / "sweep.json").read_text())["study"]
    runs = mi.load(GALLERY / export)
    for claim, expected in zip(load_study(study).study.claims, stored, strict=True):
        found = claim(runs)
        assert (found["id"], found["verdict"]) == (expected["id"], expected["verdict"])
        assert (found["estimate"] or 0) == pytest.approx(expected["estimate"] or 0, rel=1e-4)
