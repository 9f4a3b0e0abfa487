"""Ten times the runs cost at most ten times as much. Calls and bytes are counted, not seconds."""

import cProfile
import pstats
import tracemalloc
from pathlib import Path

import pytest

import mechinterp as mi


def cost(work):
    with cProfile.Profile() as profile:
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return pstats.Stats(profile).total_calls, peak


@pytest.mark.system
def test_ten_thousand_runs_plan_load_and_report_linearly(cli, toy):
    def stages(seeds):
        words = ["run", toy, f"--seeds={seeds}", f"--out=out{seeds}"]
        planning = cost(lambda: cli(*words, "--dry-run"))
        assert cli(*words)[0] == 0
        return {
            "plan": planning,
            "load": cost(lambda: mi.load(f"out{seeds}").table),
            "status": cost(lambda: cli("status", f"out{seeds}")),
            "report": cost(lambda: cli("plot", f"out{seeds}", "--study", toy)),
        }

    stages(1)  # imports and caches
    small, large = stages(500), stages(5000)
    for stage in small:
        for before, after in zip(small[stage], large[stage], strict=True):
            assert after < 12 * before, (stage, before, after)  # tables grow by doubling
    assert list(mi.load("out5000").table["status"]) == ["done"] * 10_000
    assert len(list(Path("out5000").rglob("*"))) < 300
