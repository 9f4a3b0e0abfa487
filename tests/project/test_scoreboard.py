"""The scoreboard counts each claim once, by its kind, and marks what is fragile."""

import json

import pandas as pd
import pytest

import mechinterp as mi
from mechinterp.analysis.statistics import at_confidence
from mechinterp.evidence import all_of, claim, finished, mean
from mechinterp.sweeps.spec import about
from tools import papers, results_page, scoreboard

PUBLISHED = """
[scoreboard]
central = ["study/both"]
given_limits = ["study/large"]
setting = { width = "width {}" }
[study]
both = "Stated"
positive = "Stated"
large = "2"
[study.ours]
huge = "Not in the paper"
[study.uncounted]
again = "A duplicate"
"""


def above(id, limit):
    return claim(id, f"{id}.", "it", lambda runs: mean(finished(runs), "", "x"), above=limit)


PARTS = [above("positive", 0), above("large", 2)]
CLAIMS = [all_of("both", "both.", PARTS), *PARTS, above("huge", 2.85), above("again", 0)]


def export(checkout, name, scale, value, seeds):
    table = pd.DataFrame(
        {"seed": range(seeds), "x": [value + 0.2 * (s % 3 - 1) for s in range(seeds)]}
    )
    runs, folder = mi.Runs.from_table(table), checkout / "figures/mine" / name
    with at_confidence(0.999):
        corrected = {each.id: each.finding(runs).verdict for each in CLAIMS}
    sweep = {"study": "mine/study", "scale": scale, "config": {"width": 8}, "points": [{}]}
    folder.mkdir(parents=True)
    files = {"sweep": sweep, "claims": [each(runs) for each in CLAIMS], "corrected": corrected}
    for file, content in files.items():
        (folder / f"{file}.json").write_text(json.dumps(content))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    folder = tmp_path / "experiments/mine"
    folder.mkdir(parents=True)
    (folder / "published.toml").write_text(PUBLISHED)
    (folder / "README.md").write_text("# Mine\n")
    (folder / "RESULTS.md").write_text("A\n<!-- central claims -->\nold\n<!-- end -->\nB\n")
    for module in (papers, about):
        monkeypatch.setattr(module, "papers_folder", lambda: folder.parent)
    export(tmp_path, "small", "cpu", 3, 12)
    return tmp_path


def counted(checkout):
    listed = scoreboard.counted(scoreboard.entries(checkout, "mine"))
    return {e.found["id"]: (e.kind, e.scale, e.found["verdict"]) for e in listed}


def test_parts_and_duplicates_are_not_counted(checkout):
    assert counted(checkout) == {
        "both": ("paper", "cpu", "holds"),
        "huge": ("ours", "cpu", "holds"),
    }


@pytest.mark.parametrize(("seeds", "expected"), [(6, ("paper", "fails")), (3, ("cpu", "holds"))])
def test_the_larger_scale_counts_whatever_it_found_if_it_has_the_seeds(checkout, seeds, expected):
    export(checkout, "published", "paper", 1, seeds)
    assert counted(checkout)["both"][1:] == expected


def test_a_narrow_verdict_and_a_limit_of_ours_are_marked(checkout):
    listed = {entry.found["id"]: entry for entry in scoreboard.entries(checkout, "mine")}
    assert [id for id, entry in listed.items() if entry.is_fragile] == ["huge"]
    assert [id for id, entry in listed.items() if entry.has_our_limit] == ["both", "huge"]
    page, results = results_page.pages(checkout).values()
    assert "| [Mine](#mine) | 1 (1†) | 0 | 0 | 0 |" in page
    assert "holds†‡" in page
    assert "old" not in results.splitlines()
    assert results.count("↳") == 2
    assert "[cpu](../../figures/mine/small): width 8" in results
