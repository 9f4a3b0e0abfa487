import json
import logging
import shutil
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from mechinterp.experiments.clock_pizza.claims.transition import PHASE

import mechinterp as mi
from mechinterp.reporting import second_process

RATE = "model.attention_rate"
TINY = {"task.modulus": 7, "model.width": 8, "train.steps": 30, "train.snapshot_steps": (10,)}
GRID = {"optimizer.learning_rate": [1e-3, 1e-2], "optimizer.weight_decay": [0, 2], RATE: [0, 1]}
MEASURES = [
    "train_loss",
    "test_loss",
    "test_accuracy",
    "gradient_symmetricity",
    "distance_irrelevance",
    "distance_irrelevance_wrong_logit",
    "circularity",
]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """A grid in three batches, the last one padded, and JAX's log of what it compiled."""
    log, handler = [], logging.Handler()
    handler.emit = lambda record: log.append(record.getMessage())
    logging.getLogger("jax").addHandler(handler)
    with jax.log_compiles():
        out = tmp_path_factory.mktemp("phase")
        mi.run("clock_pizza/phase", out=out, config=TINY, sweep=GRID, runs_per_batch=12)
    logging.getLogger("jax").removeHandler(handler)
    return out, log


def test_the_grid_compiles_its_training_program_once(swept):
    out, log = swept
    assert len(list(out.glob("batches/*"))) == 3
    assert sum(line.startswith("Compiling jit(train_chunk)") for line in log) == 1


def test_the_table_has_every_measure(swept):
    table = pd.read_csv(swept[0] / "runs.csv")
    assert len(table) == table["run_id"].nunique() == 32
    assert np.isfinite(table[MEASURES]).all(axis=None)


def test_stored_networks_and_splits_give_the_stored_losses(swept):
    """Training logged these with the fast form. Here they come from the plain model."""
    runs = mi.load(swept[0]).at(10)

    def test_loss(network, rows):
        return mi.cross_entropy(network(runs.data.inputs), runs.data.labels)[rows].mean()

    losses = jax.jit(jax.vmap(test_loss))(runs.networks(), runs.splits().test)
    np.testing.assert_allclose(losses, runs.table["test_loss"], rtol=1e-4)


def test_one_model_never_silently_stands_for_mixed_rates(swept):
    runs = mi.load(swept[0])
    assert runs.where({RATE: 0}).model.attention_rate == 0
    with pytest.raises(mi.UsageError, match="differ in attention rate"):
        runs.model.apply({"params": next(iter(runs)).params}, runs.data.inputs)


@pytest.mark.slow
def test_an_export_redraws_without_jax(swept, tmp_path):
    script = (
        "import sys; from mechinterp.cli.main import main\n"
        "assert main(['export', sys.argv[1], sys.argv[2]]) == 0\n"
        "assert main(['plot', sys.argv[2], '--figure=transition']) == 0\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, swept[0], tmp_path], check=True)
    for name in ("figures/transition.png", "claims.json", "runs.csv"):
        assert (tmp_path / name).read_bytes() == (swept[0] / name).read_bytes()
    assert len(list(tmp_path.glob("figures/*.png"))) == 9
    assert len(json.loads((tmp_path / "claims.json").read_text())) == len(PHASE)


def test_the_first_step_needs_no_pandas_and_has_a_table_of_pending_runs(tmp_path):
    script = (
        "import os, sys; from mechinterp.cli.main import main\n"
        "from mechinterp.training.trainer import Trainer\n"
        "Trainer.init = lambda *_: os._exit('pandas' in sys.modules)\n"
        "Trainer._compile_side_by_side = lambda *_: None\n"
        "main(['run', 'clock_pizza/phase', '--out', sys.argv[1]]); sys.exit(2)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "runs.csv"), mi.load(tmp_path).table)


@pytest.mark.slow
def test_a_second_process_draws_the_same_bytes(swept, tmp_path):
    """Here the first waits for it, and can draw nothing itself."""
    script = (
        "import subprocess, sys; from mechinterp.cli.main import main\n"
        "from mechinterp.reporting import second_process as second\n"
        "class Awaited(subprocess.Popen):\n"
        "    def __init__(self, *given, **named):\n"
        "        super().__init__(*given, **named); self.wait()\n"
        "        from mechinterp.reporting import figure_files; del figure_files.save_figure\n"
        "second.subprocess = type(sys)('stand_in')\n"
        "vars(second.subprocess).update(vars(subprocess), Popen=Awaited)\n"
        "second.usable_cores = lambda: 2\n"
        "sys.exit(main(['plot', sys.argv[1]]))"
    )
    out = shutil.copytree(swept[0], tmp_path / "out", ignore=shutil.ignore_patterns("figures"))
    subprocess.run([sys.executable, "-c", script, out], check=True)
    for file in [swept[0] / "figures.json", *swept[0].glob("figures/*")]:
        assert (out / file.relative_to(swept[0])).read_bytes() == file.read_bytes()


def test_a_figure_of_other_runs_or_other_code_is_not_taken(swept, tmp_path):
    second = second_process.SecondProcess(mi.load(swept[0]), [], 8.0)
    second._scratch, origin = tmp_path, {"the code": {"source": ["a"]}}
    assert second.finished("transition", origin) is None
    (tmp_path / "transition.json").write_text(json.dumps({"caption": "A.", "origin": origin}))
    assert second.finished("transition", origin) == ("A.", tmp_path)
    assert second.finished("transition", {"the code": {"source": ["b"]}}) is None


def test_snapshots_stack_on_a_second_axis(swept):
    runs = mi.load(swept[0])
    every = runs.networks("all")
    assert every.params["embed"]["W_E"].shape == (32, 2, 7, 8)
    assert np.array_equal(every.params["embed"]["W_E"][:, 0], runs.params(10)["embed"]["W_E"])
    assert np.array_equal(every.attributes["attention_rate"][:, 1], runs.table[RATE].astype("f"))
