"""A verdict says how few seeds it rests on, and nothing leaves out a run in silence."""

import json
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

import mechinterp as mi
from mechinterp.cli import views
from mechinterp.reporting.plot.lost import note_on_figure
from mechinterp.sweeps.store.folder import Folder

LOST = "Of 8 runs, 4 diverged."


def read(path):
    return json.loads(Path(path).read_text())


def notes(ax):
    return [text.get_text() for text in ax.texts]


def test_diverged_runs_are_counted_everywhere(cli, toy):
    study = toy.with_name("unstable.py")
    status, printed = cli("run", study, "--out=mixed")
    assert (status, printed.count(LOST)) == (0, 1)
    small, own = read("mixed/claims.json")
    assert small["note"] == f"{LOST} Uses the 4 finished runs that learned."
    assert (own["note"], own["seeds"], own["provisional"]) == (LOST, 4, True)
    assert own["lost_runs"] == {"total": 8, "diverged": 4, "failed": 0, "unfinished": 0}
    captions = [entry["caption"] for entry in read("mixed/figures.json")]
    assert captions == [f"{LOST} The loss falls.", f"Final losses. {LOST}"]

    runs, axes = mi.load("mixed"), Figure().subplots(1, 5)
    stable = runs.where({"optimizer.learning_rate": 0.1})
    mi.plot.curves(runs, "train_loss", ax=axes[0])
    mi.plot.phase(runs, "train_loss", ax=axes[1])
    mi.plot.phase(runs.table, "train_loss", x="seed", y="step", ax=axes[2])
    mi.plot.curves(runs.curves, "train_loss", ax=axes[3])
    mi.plot.curves(stable, "train_loss", ax=axes[4])
    early = "Of 8 runs, 4 diverged or ended early."
    assert list(map(notes, axes)) == [[LOST], [LOST], [LOST], [early], []]

    heading = axes[0].figure.suptitle("Mine", fontsize=20)
    note_on_figure(axes[0].figure, runs)
    assert (heading.get_text(), heading.get_fontsize(), notes(axes[0])) == (f"Mine\n{LOST}", 20, [])

    comparison = mi.compare(stable, runs, "train_loss")
    assert [side.diverged for side in comparison.lost_runs] == [0, 4]
    assert f"second: {LOST}" in str(comparison)
    assert "first:" not in str(comparison)

    assert cli("run", study, "--out=stable", "--sweep.optimizer.learning_rate=0.1")[0] == 0
    assert read("stable/claims.json")[0]["note"] == "Uses the 4 of 4 runs that learned."
    assert cli("report", "stable", "mixed")[0] == 0
    differences = Path("comparison.html").read_text().partition("</section>")[0]
    assert f"<strong>mixed:</strong> {LOST}" in differences
    assert differences.count("provisional: 4 seeds") == 4


def test_failed_and_unfinished_runs_are_counted_too():
    status = ["done", "done", "diverged", "failed", "failed", "pending", "running", "running"]
    table = pd.DataFrame({"seed": range(8), "status": status, "x": 1, "y": 1.0})
    ax = mi.plot.phase(table, "y", x="x", ax=Figure().subplots())
    assert notes(ax) == ["Of 8 runs, 1 diverged, 2 failed and 3 are unfinished."]


@pytest.mark.parametrize(("seeds", "is_provisional"), [(9, True), (10, False)])
def test_a_verdict_from_under_ten_seeds_is_provisional(cli, toy, seeds, is_provisional):
    printed = cli("run", toy.with_name("untrained.py"), "--out=out", f"--seeds={seeds}")[1]
    (claim,) = read("out/claims.json")
    assert (claim["verdict"], claim["runs"]) == ("holds", 2 * seeds)
    assert (claim["seeds"], claim["provisional"]) == (seeds, is_provisional)
    shown = [printed, Path("out/report.html").read_text()]

    for field in ("seeds", "provisional", "lost_runs"):  # as the first release stored it
        del claim[field]
    Path("out/claims.json").write_text(json.dumps([claim]))
    Path("out/outputs.json").unlink()  # nor had it checksums
    assert cli("report", "out", "--out=old.html")[0] == 0
    shown += [views.outcome(Folder("out")), Path("old.html").read_text()]
    assert [f"provisional: {seeds} seeds" in text for text in shown] == [is_provisional] * 4


@pytest.mark.parametrize(
    ("parts", "verdict", "seeds", "is_provisional"),
    [
        ([("holds", 50), ("holds", 5)], "holds", 5, True),
        ([("holds", 50), ("holds", None)], "holds", 12, False),
        ([("fails", 50), ("fails", 5), ("holds", 4)], "fails", 50, False),
        ([("fails", 5), ("holds", 50)], "fails", 5, True),
        ([("untested", None), ("holds", 5)], "untested", 0, False),
    ],
)
def test_a_conjunction_is_as_firm_as_the_parts_that_decide_it(
    toy, parts, verdict, seeds, is_provisional
):
    runs = mi.run(toy.with_name("untrained.py"), seeds=12)
    findings = [mi.Finding(found, seeds=count) for found, count in parts]
    claims = [mi.Claim(str(i), "", "", lambda _, f=f: f) for i, f in enumerate(findings)]
    entry = mi.evidence.all_of("all", "", claims)(runs)
    assert (entry["verdict"], entry["seeds"]) == (verdict, seeds)
    assert entry["provisional"] is is_provisional


def test_a_comparison_takes_the_metrics_bounds(toy):
    runs = mi.run(toy.with_name("untrained.py"))
    first, second = (runs.where({"mean": mean}) for mean in (20.0, 10.0))
    found = mi.compare(first, second, "draw", bounds=(0, 30))
    share = 0.025 ** (1 / 5)  # each of the five seeds differs by 10
    assert found.interval == pytest.approx((-30 + 40 * share, 30 - 20 * share))
    assert "5 seeds (provisional)" in str(found)


@pytest.fixture
def tied():
    """Twelve seeds that agree: 1 under one rule, and 0.2 under the other."""
    rows = [(seed, *side) for seed in range(12) for side in (("new", 1.0), ("old", 0.2))]
    table = pd.DataFrame(rows, columns=["seed", "rule", "test_accuracy"])
    return mi.Runs.from_table(table, swept=["rule"])


def test_an_accuracy_or_a_flag_has_its_bounds_however_it_is_given(tied):
    table = mi.evidence.finished(tied)
    new = table[table["rule"] == "new"]
    for values in ("test_accuracy", new["test_accuracy"], new["test_accuracy"] > 0.9):
        assert mi.evidence.mean(new, "", values).estimate.low == pytest.approx(0.025 ** (1 / 12))
    assert mi.evidence.mean(new, "", new["test_accuracy"] - 0.5).estimate.low == 0.5
    lowest = 0.8 - 1.8 * (1 - 0.025 ** (1 / 12))
    paired = mi.evidence.paired(table, "", "test_accuracy", "rule", "new", "old")
    compared = mi.compare(*(tied.where({"rule": each}) for each in ("new", "old")), "test_accuracy")
    assert (paired.estimate.low, compared.interval[0]) == pytest.approx((lowest, lowest))


def test_a_paired_median_is_of_the_differences_in_seeds_that_have_both_sides():
    old = [50, 0, 30, 10, 20, 40, 60]
    gains = [1, 2, 3, 4, 5, 6, -90]  # the medians of the two sides differ by −6
    rows = [(seed, "old", x) for seed, x in enumerate(old)] + [(7, "new", 99), (0, "other", 99)]
    rows += [(seed, "new", x + gain) for seed, (x, gain) in enumerate(zip(old, gains, strict=True))]
    runs = mi.Runs.from_table(pd.DataFrame(rows, columns=["seed", "rule", "y"]), swept=["rule"])
    table = mi.evidence.finished(runs)
    found = mi.evidence.paired_median(table, "All.", "y", "rule", "new", "old")
    assert found == ((3, -90, 6, 7), 14, "All.")
    with pytest.raises(mi.evidence.NoDataError, match=r"No seed has both rule = new and old\. Few"):
        mi.evidence.paired_median(table[table["seed"] == 7], "Few.", "y", "rule", "new", "old")


def test_runs_without_a_value_are_counted(tied):
    table = mi.evidence.finished(tied)
    found = mi.evidence.mean(table, "All runs.", table["seed"].where(table["seed"] < 5))
    assert found.note == "All runs. The value is undefined in 14 of those."


def test_a_claim_that_could_mislead_is_refused():
    part = mi.evidence.untested("same", "It is so.", "No data.")
    with pytest.raises(mi.UsageError, match="an id of its own"):
        mi.evidence.all_of("both", "Both are so.", [part, part])
    with pytest.raises(mi.UsageError, match="can never hold"):
        mi.evidence.claim("never", "It is so.", "x", None, above=2, below=0)
