"""Test the data against a known answer, and the claim where it must hold and where it must not."""

import json
from pathlib import Path

import pandas as pd
import pytest

import mechinterp as mi

from .claims import finds_the_bits

CONFIG = Path(__file__).parent / "configs" / "parity.py"


@pytest.mark.parametrize(("learning_rate", "verdict"), [(1e-2, "holds"), (0.0, "fails")])
def test_only_a_network_that_learns_finds_the_bits(
    tmp_path: Path, learning_rate: float, verdict: str
) -> None:
    config = {"optimizer.learning_rate": learning_rate, "optimizer.weight_decay": 1.0}
    runs = mi.run(CONFIG, out=tmp_path, seeds=16, config=config)
    inputs, labels = runs.data
    assert ((-inputs[:, :3]).prod(axis=1) == 1 - 2 * labels).all()
    (claim,) = json.loads((tmp_path / "claims.json").read_text())
    assert claim["verdict"] == verdict


@pytest.mark.parametrize(("seeds", "verdict"), [(3, "inconclusive"), (50, "holds")])
def test_a_large_share_counts_only_with_enough_seeds(seeds: int, verdict: str) -> None:
    """Made-up results test a rule without any training."""
    table = pd.DataFrame({"seed": range(seeds), "relevant_share": 0.9})
    runs = mi.Runs.from_table(table, config={"task.bits": 10, "task.relevant_bits": 3})
    assert finds_the_bits.finding(runs).verdict == verdict
