"""Claims with parts, premises and medians, on tables whose answers are known."""

import numpy as np
import pandas as pd
import pytest

import mechinterp as mi
from mechinterp.evidence import all_of, at_each, claim, finished, given, mean, median


def runs_with(effects, seeds=12):
    rows = [
        (seed, scale, effect + 0.01 * (seed % 3))
        for seed in range(seeds)
        for scale, effect in effects.items()
    ]
    table = pd.DataFrame(rows, columns=["seed", "scale", "effect"])
    return mi.Runs.from_table(table, swept=["scale"])


def positive(id="positive", limit=0):
    def evidence(runs):
        return mean(mi.evidence.required(finished(runs).dropna(), "None."), "", "effect")

    return claim(id, f"It is above {limit}.", "it", evidence, above=limit)


def test_a_setting_that_suits_a_claim_cannot_outvote_one_that_does_not():
    runs = runs_with({0.5: -1, 1.5: 9, 3.0: np.nan})
    assert positive().finding(runs).verdict == "holds"
    entry = at_each(positive(), "scale", "σ")(runs)
    assert (entry["verdict"], entry["runs"], entry["note"]) == ("fails", 24, "Fails: At σ = 0.5.")
    assert [(part["statement"], part["verdict"]) for part in entry["parts"]] == [
        ("At σ = 0.5.", "fails"),
        ("At σ = 1.5.", "holds"),
        ("At σ = 3.0.", "untested"),
    ]
    assert entry["parts"][1]["estimate"] == pytest.approx(9.01)
    assert entry["parts"][1]["limits"] == (0, None)


def test_one_setting_is_named_and_an_absent_key_is_not_ignored():
    found = at_each(positive(), "scale", "σ").finding(runs_with({1.5: 1}))
    assert (found.verdict, found.note, found.parts) == ("holds", "At σ = 1.5.", {})
    found = at_each(positive(), "scal", "σ").finding(runs_with({1.5: 1}))
    assert (found.verdict, found.note) == ("untested", "These runs have no key for σ.")


@pytest.mark.parametrize(("effect", "verdict"), [(3, "holds"), (1, "untested"), (-1, "untested")])
def test_a_claim_is_untested_without_its_premise(effect, verdict):
    found = given(positive(), positive("premise", 2)).finding(runs_with({1: effect}))
    assert found.verdict == verdict
    assert ("It is above 2." in found.note) == (verdict == "untested")


def test_a_conjunction_names_its_parts_in_words():
    both = all_of("both", "Both.", [positive(), positive("large", 2)])(runs_with({1: 1}))
    assert (both["verdict"], both["note"]) == ("fails", "Fails: It is above 2.")
    assert [part["verdict"] for part in both["parts"]] == ["holds", "fails"]


def test_a_median_says_why_five_seeds_decide_nothing():
    found = median(finished(runs_with({1: 1}, seeds=5)), "", "effect")
    assert np.isnan(found.estimate.low)
    assert found.note == "A median's interval takes six seeds."
