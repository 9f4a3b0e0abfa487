"""docs/circuits.md runs, and its population has the circuit that the page is about."""

import re
from pathlib import Path

import pytest
from scipy import stats

import mechinterp as mi

PAGE = Path(__file__).parents[2] / "docs/circuits.md"


@pytest.mark.system
def test_from_a_population_to_a_patching_map(tmp_path, monkeypatch, optimized):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), names)
    assert {path.name for path in tmp_path.glob("*.png")} == {
        "map.png",
        "stream.png",
        "attention.png",
    }
    stream = mi.circuits.by_role(names["stream"]).set_index(["layer", "position"])
    by_seed = names["stream"].query("layer == 1 and position == 8")["effect"]
    interval = stats.ttest_1samp(by_seed, 0).confidence_interval()
    found = stream.loc[(1, 8), ["value", "low", "high"]].tolist()
    assert found == pytest.approx([by_seed.mean(), *interval], rel=1e-4)
    with pytest.raises(mi.UsageError, match="give the roles"):
        mi.circuits.by_role(names["effects"])
    with pytest.raises(mi.UsageError, match="leave the roles out"):
        mi.circuits.by_role(names["stream"], names["roles"])

    # The stretch is at 4 to 11, and is read from 16 on.
    matters = names["summary"].query("low > 0.1").groupby(["layer", "role"])["position"]
    assert set(matters.get_group((0, "previous_token"))) >= set(range(6, 11))
    assert set(matters.get_group((1, "induction"))) == set(range(16, 23))
    paths = mi.circuits.by_role(names["paths"], names["roles"])
    strongest = paths.loc[paths["value"].idxmax()]
    assert (strongest["role"], strongest["receiver_role"]) == ("previous_token", "induction")
