"""The committed gallery, and the page of results, agree with today's code."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mechinterp as mi
from mechinterp.cli.main import main
from mechinterp.sweeps.spec.loading import load_study
from tools import cifar_subset, gallery, papers, results_page

CHECKOUT = Path(__file__).parents[2]
EXPORTS = gallery.exports(CHECKOUT / "figures")


def read(file):
    return json.loads(file.read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPORTS)
def test_verdicts_follow_from_the_tables_and_every_figure_is_there(name):
    folder = EXPORTS[name]
    runs, study = mi.load(folder), load_study(read(folder / "sweep.json")["study"]).study
    for claim, stored in zip(study.claims, read(folder / "claims.json"), strict=True):
        found = claim(runs)
        for field in ("id", "statement", "rule", "verdict", "runs"):
            assert found[field] == stored[field]
        assert (found["estimate"] or 0) == pytest.approx(stored["estimate"] or 0, rel=1e-4)
    assert {file.stem for file in folder.glob("figures/*.png")} == {
        draw.__name__ for draw in study.figures
    }


@pytest.mark.parametrize("name", papers.published_studies())
def test_every_study_is_exported_and_every_claim_has_the_papers_value(name):
    paper, study = name.split("/")
    published = papers.published_values(paper)
    ids = {claim["id"] for claim in read(EXPORTS[name] / "claims.json")}
    assert ids == published.get(study, {}).keys()


@pytest.mark.parametrize("name", EXPORTS)
def test_a_report_names_its_paper_and_has_no_internal_names_or_broken_sentences(name):
    folder = EXPORTS[name]
    about, claims = read(folder / "about.json"), read(folder / "claims.json")
    assert all(about[field] for field in ("title", "authors", "question"))
    assert about["scales"].keys() == {"quick", "cpu", "paper"}
    prose = [claim[field] for claim in claims for field in ("statement", "rule", "note")]
    prose += [figure["caption"] for figure in read(folder / "figures.json")]
    without_flags_and_files = [re.sub(r"--\S+|\w+\.(npz|csv)", "", text) for text in prose]
    faults = r"[a-z]{2}_[a-z]{2}|[a-z]{3}\.[a-z]{3}|[,;:.]\.(?!\d)|\bnan\b"
    assert [text for text in without_flags_and_files if re.search(faults, text)] == []


@pytest.mark.parametrize("name", ["robustness", "robustness_published"])
def test_a_failure_is_excused_only_below_the_paper_scale(name, tmp_path):
    file = tmp_path / "report.html"
    assert main(["report", str(EXPORTS[f"approximate_crt/{name}"]), f"--out={file}"]) == 0
    page = file.read_text("utf-8")
    assert ("a claim that fails here may hold there" in page) == (name == "robustness")
    assert ("speak of those settings alone" in page) == (name != "robustness")


def test_the_results_page_is_current():
    for file, text in results_page.pages(CHECKOUT).items():
        is_current = file.read_text() == text
        assert is_current, f"Run `make gallery` for {file.name}."


@pytest.mark.parametrize("name", EXPORTS)
def test_every_decided_verdict_has_been_corrected_for_multiplicity(name):
    claims = read(EXPORTS[name] / "claims.json")
    decided = {claim["id"] for claim in claims if claim["verdict"] in ("holds", "fails")}
    assert read(EXPORTS[name] / "corrected.json").keys() == decided


def test_the_gallery_leaves_a_clone_under_40_mb():
    files = [file for file in (CHECKOUT / "figures").rglob("*") if file.is_file()]
    kept = [file for file in files if file.suffix not in (".pdf", ".html")]  # git ignores those
    assert sum(file.stat().st_size for file in kept) < 35e6


@pytest.mark.slow
def test_a_recorded_command_remakes_its_export_and_a_redraw_keeps_the_picture(tmp_path):
    stored = EXPORTS["double_descent/polynomial"]
    (words,) = gallery.commands(stored, None)
    assert main([*words, f"--out={tmp_path / 'fresh'}"]) == 0
    assert list(mi.load(tmp_path / "fresh").table["run_id"]) == list(
        mi.load(stored).table["run_id"]
    )

    copy = shutil.copytree(stored, tmp_path / "copy", ignore=shutil.ignore_patterns("figures"))
    gallery.redraw(copy)
    for file in stored.glob("figures/*.png"):
        fresh, redrawn = (
            np.asarray(Image.open(folder / "figures" / file.name).convert("RGB"), float)
            for folder in (tmp_path / "fresh", copy)
        )
        assert np.abs(fresh - redrawn).mean() < 1


def test_a_rerun_is_refused_without_the_very_data_unless_that_has_a_recipe(tmp_path, capsys):
    for name in ("cal_housing.data", "Life Expectancy Data.csv", cifar_subset.NAME):
        (tmp_path / name).write_text("another file of that name")
    with pytest.raises(SystemExit, match="no copy of that is under DATA"):
        gallery.commands(EXPORTS["double_descent/ablations"], tmp_path)
    words = gallery.commands(EXPORTS["phinets/pretrain"], tmp_path)[0]
    assert f"--config.data.path={tmp_path / cifar_subset.NAME}" in words
    assert "not the very file" in capsys.readouterr().out


def test_the_image_subset_has_the_first_of_each_class(tmp_path, monkeypatch):
    monkeypatch.setattr(cifar_subset, "PER_CLASS", {"train": 3, "test": 2})
    labels = np.arange(50) % 10
    pixels = np.broadcast_to(
        5 * np.arange(50, dtype=np.uint8)[:, None, None, None], (50, 32, 32, 3)
    )
    np.savez(tmp_path / "all.npz", x_train=pixels, y_train=labels, x_test=pixels, y_test=labels)
    cifar_subset.main([str(tmp_path / "all.npz"), str(tmp_path)])
    images = mi.read_images(tmp_path / cifar_subset.NAME)
    for part, count in ((images.train, 30), (images.test, 20)):
        rows = np.round(part.read().mean(axis=(1, 2, 3)) / 5).astype(int)
        assert sorted(rows) == list(range(count)) != list(rows)
        assert list(part.labels) == list(rows % 10)


def test_the_recipes_jpeg_is_that_of_our_images(reference_data):
    ours = np.load(reference_data / "phinets" / cifar_subset.NAME)["x_test"][:100].astype(int)
    again = np.array([cifar_subset.through_jpeg(each.astype(np.uint8)) for each in ours])
    shifted = np.roll(ours, 3, axis=1)  # off the grid of JPEG's blocks
    other = np.array([cifar_subset.through_jpeg(each.astype(np.uint8)) for each in shifted])
    assert np.abs(again - ours).mean() < 0.3 < 2 < np.abs(other - shifted).mean()
