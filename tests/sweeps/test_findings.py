"""What the terminal and the report say of verdicts."""

import re

import numpy as np
import pandas as pd
import pytest

import mechinterp as mi
from mechinterp.evidence import claim, filtered, finished, mean
from mechinterp.progress import latest_metrics
from mechinterp.reporting import findings


def above(limit, statement="It is large."):
    def evidence(runs):
        table = finished(runs)
        kept, note = filtered(table, table["test_accuracy"] == 1, "reached 100% test accuracy")
        return mean(kept, note, "x")

    return claim(statement, statement, "its size,", evidence, above=limit)


def made_up(value=1.0, seeds=10, **columns):
    spread = np.resize([-1, 1], seeds)
    usual = {"seed": range(seeds), "x": value + spread, "test_accuracy": 1.0, "step": 200}
    return mi.Runs.from_table(pd.DataFrame(usual | columns))


@pytest.mark.parametrize(
    ("train_accuracy", "advice"), [(1.0, "more weight decay"), (0.3, "another learning rate")]
)
def test_when_no_run_learns_it_says_how_far_they_came_once(train_accuracy, advice):
    scores = np.linspace(0.002, 0.998, 20)
    runs = made_up(seeds=20, test_accuracy=scores, train_accuracy=train_accuracy)
    said = findings.finding([above(n, f"Above {n}.")(runs) for n in range(9)], runs.table)
    assert said.startswith(
        "0 of 20 runs reached 100% test accuracy, so no claim could be judged. By step 200 the "
        "median run has 50% test accuracy, and the best 99%."
    )
    assert ("--config.train.steps=1000" in said, advice in said) == (True, True)


def test_a_claim_without_any_run_is_not_explained_again_or_called_provisional():
    runs = made_up(test_accuracy=0.5)
    entry = above(0)(runs)
    assert (findings.why_undecided(entry), findings.mark(entry)) == ("", "")
    assert not entry["provisional"]
    assert findings.why_unjudged([entry], runs.table).startswith("0 of 10 runs")
    assert findings.why_unjudged([above(0)(made_up())], made_up().table) == ""


def test_a_finding_says_when_it_pools_settings():
    rows = [(seed, rate, rate + seed / 100, 1.0) for seed in range(8) for rate in (0.0, 1.0)]
    table = pd.DataFrame(rows, columns=["seed", "optimizer.peak", "x", "test_accuracy"])
    runs = mi.Runs.from_table(table, swept=["optimizer.peak"])
    pooled = "It takes all runs together, across 2 values of peak."
    assert findings.finding([above(0)(runs)], runs.table).endswith(pooled)
    apart = mi.evidence.at_each(above(0), "optimizer.peak", "peak")
    assert "together" not in findings.finding([apart(runs)], runs.table)


def test_a_claim_with_parts_says_which_decided_it_and_by_how_much():
    rows = [(seed, rate, rate + seed % 2, 1.0) for seed in range(10) for rate in (5, -5)]
    table = pd.DataFrame(rows, columns=["seed", "optimizer.peak", "x", "test_accuracy"])
    runs = mi.Runs.from_table(table, swept=["optimizer.peak"])
    claims = [mi.evidence.at_each(above(limit), "optimizer.peak", "peak") for limit in (0, -9)]
    said = [findings.finding([each(runs)], runs.table) for each in claims]
    part = "“At peak = -5”. There the estimate is its size: −4.500 [−4.877, −4.123]."
    assert said == [
        f"“It is large” fails. That is the verdict on 1 of its 2 parts, {part}",
        f"“It is large” holds. That is the verdict on 2 of its 2 parts, such as {part}",
    ]


def test_a_papers_claim_leads_though_a_self_test_is_listed_first():
    runs = made_up()
    claims = [above(0, "It works.")(runs), above(0, "It is so.")(runs)]
    kinds = {"It works.": "self_tests", "It is so.": "paper"}
    assert findings.finding(claims, runs.table, kinds=kinds).startswith("“It is so” holds.")
    assert findings.finding(claims, runs.table).startswith("“It works” holds.")


def test_runs_that_all_diverged_get_advice():
    runs = made_up(status="diverged")
    assert findings.finding([above(0)(runs)], runs.table) == (
        "No run has a result. Of 10 runs, 10 diverged. Try a lower learning rate."
    )


def test_the_order_of_claims_hides_no_failure():
    runs = made_up()
    claims = [above(0)(runs), above(0.9, "Near.")(runs), above(9, "It is huge.")(runs)]
    assert findings.finding(claims, runs.table) == (
        "“It is large” holds. The estimate is its size: 1.000 [0.246, 1.754]. “It is huge” fails."
    )
    assert findings.tally(claims) == "Of 3 claims, 1 holds, 1 fails and 1 is inconclusive."


@pytest.mark.parametrize("limit", [0.8, 1.3])
def test_the_suggested_seeds_do_decide_it_and_half_of_them_do_not(limit):
    said = findings.why_undecided(above(limit)(made_up()))
    seeds = int(re.search(r"About (\d+) seeds", said)[1]) // 4 * 4
    verdicts = [above(limit).finding(made_up(seeds=n)).verdict for n in (seeds, seeds // 2)]
    assert verdicts == ["holds" if limit < 1 else "fails", "inconclusive"]
    assert "unlikely to decide" in findings.why_undecided(above(1)(made_up()))


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (above(0)(made_up(seeds=2)), "Here it has 2 seeds, and a verdict takes 4."),
        (above(0)(made_up(seeds=4)), "From 4 seeds against 10, the interval now reaches it."),
        (above(0)(made_up(-5)), "The estimate has crossed the limit, from 1.000 to −5.000."),
        (above(0)(made_up(status="failed")), "Here it is untested."),
        (above(5)(made_up()), "Its rule is not the same."),
    ],
)
def test_a_changed_verdict_has_its_reason(other, reason):
    assert reason in findings.why_changed(above(0)(made_up()), other)


def test_the_command_ends_with_the_finding_a_tally_and_the_report(cli, toy):
    printed = cli("run", toy.with_name("untrained.py"), "--out=out")[1]
    assert re.search(
        r"Finding: +“Draws are positive” holds.*\nClaims:  Of 1 claim, 1 holds.\n"
        r"Report: +out/report.html\n",
        printed,
        re.DOTALL,
    )


def test_progress_has_the_medians_of_the_runs_that_are_no_padding():
    metrics = {name: np.array([[9, 9, 9, 9], [1, np.nan, 2, 50.0]]) for name in "abc"}
    metrics["test_accuracy"] = np.full((2, 4), 0.25)
    assert latest_metrics(metrics, 3) == "test accuracy 0.25, a 1.5, b 1.5"
    assert latest_metrics({"a": np.empty((0, 4))}, 3) == ""


def test_list_gives_costs_meanings_and_choices(cli):
    printed = cli("list", "clock_pizza/phase")[1]
    assert re.search(r"task.operation = 'add' +# add, subtract or multiply", printed)
    assert re.search(r"data.path = '' +# A table of your own operation", printed)
    assert re.search(r"Scales:\n  quick .*minutes.*\n  cpu .*\n  paper ", printed)


def test_a_published_value_needs_its_claim():
    with pytest.raises(mi.UsageError, match="'larg', which is no claim"):
        mi.Study(claims=[above(0)], about=mi.About(published={"larg": "3"}))
