import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mechinterp as mi
from mechinterp.sweeps.plan.plan import Plan
from mechinterp.sweeps.plan.request import Request
from mechinterp.sweeps.plan.summary import summarize
from mechinterp.sweeps.spec.loading import load_study
from mechinterp.training.devices.memory import MemoryLimit

RATE = "optimizer.learning_rate"


def plan(study, budget=None, **request):
    return Plan(load_study(study), Request(**request), None, budget or MemoryLimit())


def ids(study, **request):
    return [run.id for run in plan(study, **request).sweep.runs]


def points(study, *keys, **request):
    sweep = plan(study, seeds=[0], **request).sweep
    return [tuple(sweep.setting(run, key) for key in keys) for run in sweep.runs]


def set_sweep(toy, text):
    toy.write_text(toy.read_text().replace('[{"optimizer.learning_rate": [0.1, 0.2]}]', text))


def test_a_sweep_is_a_union_of_grids_without_repeats(toy):
    set_sweep(toy, f'[{{"{RATE}": [0.1, 0.2], "model.width": [2, 3]}}, {{"{RATE}": [0.2, 0.3]}}]')
    assert points(toy, RATE, "model.width") == [(0.1, 2), (0.1, 3), (0.2, 2), (0.2, 3), (0.3, 2)]


def test_where_selects_points_without_renaming_their_runs(toy):
    set_sweep(toy, f'[{{"{RATE}": [0.1, 0.2], "model.width": [2, 3, 4]}}, {{"{RATE}": [0.3]}}]')
    where = {RATE: ["0.1", 0.3], "model.width": "3..4"}
    assert points(toy, RATE, "model.width", where=where) == [(0.1, 3), (0.1, 4)]
    assert set(ids(toy, where=where)) < set(ids(toy))
    assert (
        Request(where=where)
        .command("s")
        .endswith(f"--where.{RATE}=0.1,0.3 --where.model.width=3..4")
    )
    for wrong, said in (
        ({RATE: [0.1, 0.5]}, f"No point has {RATE} = 0.5. Choose from 0.1, 0.2"),
        ({"model.width": "9..5"}, "No point has model.width = 9..5"),
        ({"model.widht": 2}, "Did you mean 'model.width'"),
        ({RATE: 0.3, "model.width": 4}, "nothing to run"),
    ):
        with pytest.raises(mi.UsageError, match=said):
            plan(toy, where=wrong)


def test_a_part_that_where_ran_is_extended_by_the_rest(cli, toy):
    assert cli("run", toy, "--out=parts", "--seeds=1", f"--where.{RATE}=0.2")[0] == 0
    assert list(mi.load("parts").table[RATE]) == [0.2]
    assert len(mi.run(toy, out="parts", seeds=1)) == len(mi.load("parts")) == 2


def test_pinning_drops_an_axis_and_sweeping_replaces_it(toy):
    assert plan(toy, config={RATE: "0.5"}).sweep.swept == []
    assert points(toy, RATE, config={RATE: "0.5"}) == [(0.5,)]
    assert points(toy, RATE, sweep={RATE: ["1", 2]}) == [(1.0,), (2.0,)]


def test_derived_keys_follow_each_point(toy):
    assert points(toy, "model.size", config={RATE: 1}, sweep={"model.width": [3, 5]}) == [
        (6,),
        (10,),
    ]


def test_tied_keys(toy):
    set_sweep(toy, f'[{{("model.width", "{RATE}"): [(2, 0.1), (3, 0.2), (4, 0.3)]}}]')
    keys = ("model.width", RATE)
    assert points(toy, *keys) == [(2, 0.1), (3, 0.2), (4, 0.3)]
    assert points(toy, *keys, config={"model.width": 3}) == [(3, 0.2)]
    assert points(toy, *keys, sweep={"model.width": [2, 4]}) == [(2, 0.1), (4, 0.3)]
    assert points(toy, *keys, config={RATE: 0.9}) == [(2, 0.9), (3, 0.9), (4, 0.9)]
    assert points(toy, *keys, config={"model.width": 7, RATE: 0.9}) == [(7, 0.9)]
    with pytest.raises(mi.UsageError, match=r"no row has model\.width = 7"):
        plan(toy, config={"model.width": 7})


@given(st.integers(0, 1000), st.integers(1, 50), st.booleans())
def test_a_larger_sample_extends_a_smaller_one(seed, count, log):
    more = mi.sample(2, 9, count=count + 5, seed=seed, log=log)
    assert mi.sample(2, 9, count=count, seed=seed, log=log) == more[:count]
    assert all(2 <= value <= 9 for value in more)


def test_a_logarithmic_sample_has_the_geometric_mean_as_its_median():
    assert np.median(mi.sample(1, 100, count=4000, seed=0, log=True)) == pytest.approx(10, rel=0.1)


def test_a_name_follows_the_trajectory_and_nothing_else(toy):
    base = ids(toy)
    cadences = {"train.eval_every": 1, "train.checkpoint_every": 3, "train.snapshot_steps": ()}
    assert ids(toy, config=cadences | {"train.steps": 99}) == base
    assert ids(toy, config={RATE: 0.2}, seeds=[1]) == base[-1:]
    assert set(ids(toy, config={"task.noise": 0.5})).isdisjoint(base)
    assert set(ids(toy, config={"task.data_seed": 0})).isdisjoint(base)
    assert len(ids(toy, sweep={"train.steps": [20, 30]})) == 2 * len(base)
    decays = {"optimizer.decays": True}
    assert set(ids(toy, config=decays)).isdisjoint(ids(toy, config=decays | {"train.steps": 99}))


def test_a_builder_that_reads_the_step_count_makes_it_part_of_the_name(toy):
    source = toy.parents[1] / "descent.py"
    source.write_text(
        source.read_text().replace("(config):\n", "(config):\n    config.train.steps\n")
    )
    assert set(ids(toy)).isdisjoint(ids(toy, config={"train.steps": 99}))
    assert "builder reads train.steps" in summarize(plan(toy))
    assert "builder reads" not in summarize(plan(toy, config={"optimizer.decays": True}))


def test_data_enters_a_name_by_content(toy, tmp_path):
    for name, text in {"a": "1,2", "b": "1,2", "c": "1,3"}.items():
        (tmp_path / name).write_text(text)
    a, b, c = (ids(toy, config={"data.path": tmp_path / name}) for name in "abc")
    assert a == b != c


def test_only_static_settings_add_programs(toy):
    vmappable = {"task.noise": [0, 1], "task.data_seed": [1, 2], "train.steps": [5, 6]}
    assert "compiled programs: 1\n" in summarize(plan(toy, sweep=vmappable))
    assert "compiled programs: 3\n" in summarize(plan(toy, sweep={"model.width": [1, 2, 3]}))


def test_batches_respect_the_memory_budget(toy):
    tight = plan(toy, MemoryLimit(memory_gb=1e-3), seeds=range(50), config={"model.width": 5000})
    assert len(tight.jobs) > 2
    assert len({job.group.size for job in tight.jobs}) == 1
    assert all(job.compile_group.cost.group_bytes(job.group.size) <= 1e6 for job in tight.jobs)
    packed = [name for job in tight.jobs for name in job.group.run_ids]
    assert sorted(packed) == sorted(run.id for run in tight.sweep.runs)


def test_a_dry_run_reports_and_writes_nothing(cli, contents):
    status, printed = cli("run", "clock_pizza/phase", "--dry-run", "--sweep.model.width", "16,32")
    assert status == 0
    assert "40 (points: 10, seeds: 4)" in printed
    assert "compiled programs: 2" in printed
    assert "memory:" in printed
    assert not contents(".")


def test_seeds_select_among_points_that_have_their_own():
    sweep = plan("clock_pizza/phase", scale="paper", seeds=range(2, 5)).sweep
    assert [run.seed for run in sweep.runs] == [2, 3, 4]
    assert len(sweep.points) == 3
    with pytest.raises(mi.UsageError, match="no row has seed = 9999"):
        plan("clock_pizza/phase", scale="paper", seeds=[0, 9999])


def test_compiled_programs_are_cached_on_disk_and_settings_restored(toy, tmp_path, monkeypatch):
    from mechinterp.sweeps.work import compile_cache

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compile_cache, "_SECONDS_WORTH_CACHING", 0)
    shared = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", None)
    try:
        mi.run(toy)
        assert jax.config.jax_compilation_cache_dir is None
    finally:
        jax.config.update("jax_compilation_cache_dir", shared)
    assert list(tmp_path.glob("mechinterp/compiled/*train_chunk*"))


def test_a_builder_that_reads_the_data_seed_is_called_for_each(toy):
    source = toy.parents[1] / "descent.py"
    reading = '(config):\n    config.task.get("data_seed")\n'
    source.write_text(source.read_text().replace("(config):\n", reading))
    assert "compiled programs: 2\n" in summarize(plan(toy, sweep={"task.data_seed": [0, 1]}))


def test_runs_with_a_shortcut_get_their_own_batches_if_that_repays_a_compilation():
    def mixes(steps):
        found = plan("clock_pizza/phase", config={"train.steps": steps})
        rates = [
            {found.sweep.setting(run, "model.attention_rate") for run in job.runs}
            for job in found.jobs
        ]
        return {0.0} not in rates

    assert mixes(1_000)
    assert not mixes(10_000)


def test_the_time_left_weighs_a_group_by_its_arithmetic(toy):
    toy.write_text(
        toy.read_text()
        .replace("task=descent, measures=[weight]", "task=adder")
        .replace(
            "def weight(run):",
            "def adder(config):\n"
            "    model = mi.MLP(vocabulary=31, width=config.model.width, embedding_width=32)\n"
            "    optimizer = mi.Optimizer(learning_rate=config.optimizer.learning_rate)\n"
            "    return mi.supervised(model, mi.modular_arithmetic(31), optimizer)\n\n\n"
            "def weight(run):",
        )
    )
    set_sweep(toy, '[{"model.width": [2, 4, 4096, 8192]}]')
    tiny, small, large, larger = sorted(job.work(job.steps) for job in plan(toy).jobs)
    assert larger / large == pytest.approx(2, abs=0.1)
    assert 1 < small / tiny < 1.5  # their steps are mostly overhead
    assert large > 50 * small
