"""JAX's global settings change no result, or are refused."""

import contextlib

import flax.linen as nn
import jax
import numpy as np
import pandas as pd
import pytest

import mechinterp as mi

STUDY = """
import flax.linen as nn, jax, mechinterp as mi
from ml_collections import ConfigDict

LABELS = jax.random.bernoulli(jax.random.key(0), jax.numpy.float32(0.5), (12,)).astype("int32")

def task(config):
    data = jax.random.normal(jax.random.key(1), (12, 3)), LABELS
    return mi.supervised(nn.Dense(2), data, batch_size=4)

def draw(run):
    return jax.random.normal(run.key, (3,))[2] + jax.random.normal(jax.random.key(2), (3,))[2]

STUDY = mi.Study(task=task, measures=[draw])

def get_config(scale):
    return ConfigDict({"train": {"steps": 3}})
"""


@contextlib.contextmanager
def setting(**values):
    before = {name: getattr(jax.config, name) for name in values}
    try:
        for name, value in values.items():
            jax.config.update(name, value)
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


@pytest.mark.parametrize(
    "values",
    [
        {"jax_threefry_partitionable": False},
        {"jax_default_prng_impl": "rbg", "jax_softmax_custom_jvp": True},
    ],
)
def test_the_same_seeds_give_the_same_runs(tmp_path, values):
    (tmp_path / "study.py").write_text(STUDY)
    usual = mi.run(tmp_path / "study.py", out=tmp_path / "usual").table
    with setting(**values):
        other = mi.run(tmp_path / "study.py", out=tmp_path / "other").table
    pd.testing.assert_frame_equal(other, usual, check_exact=True)


@pytest.mark.parametrize(
    "values", [{"jax_random_seed_offset": 1}, {"jax_high_dynamic_range_gumbel": True}]
)
def test_a_setting_that_cannot_be_overruled_is_refused(values):
    task = mi.supervised(nn.Dense(2), (np.eye(4), np.arange(4) % 2))
    with setting(**values), pytest.raises(mi.UsageError, match=next(iter(values))):
        mi.train(task, seeds=1, steps=1)


def test_fast_math_is_refused(monkeypatch):
    task = mi.supervised(nn.Dense(2), (np.eye(4), np.arange(4) % 2))
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")
    with pytest.raises(mi.UsageError, match="hides diverged runs"):
        mi.train(task, seeds=1, steps=1)


def test_64_bit_types_from_the_environment_are_refused_if_they_change_the_data(
    tmp_path, monkeypatch
):
    (study := tmp_path / "study.py").write_text(STUDY.replace("(12, 3))", "(12, 3), 'float32')"))
    usual = mi.run(study, out=tmp_path / "usual").table
    monkeypatch.setenv("JAX_ENABLE_X64", "1")
    with setting(jax_enable_x64=True):
        pd.testing.assert_frame_equal(mi.run(study, out=tmp_path / "other").table, usual)
        study.write_text(STUDY)
        with pytest.raises(mi.UsageError, match="JAX_ENABLE_X64 changes this task's data"):
            mi.run(study, out=tmp_path / "refused")
