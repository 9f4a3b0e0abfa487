"""Memory estimates, and how many runs go in a batch."""

import math

import flax.linen as nn
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mechinterp as mi
from mechinterp.training.devices.costs import Cost, estimate_cost
from mechinterp.training.devices.executor import Backend
from mechinterp.training.devices.memory import MemoryLimit
from mechinterp.training.loop import Carry
from mechinterp.training.one_run import OneRun
from mechinterp.training.outcomes import HEALTHY
from mechinterp.training.schedule import Schedule
from mechinterp.training.trainer import Trainer


def test_the_estimate_is_near_the_compilers_count():
    trainer = Trainer(mi.supervised(mi.Transformer(23, 32), mi.modular_arithmetic(23)))
    estimate = estimate_cost(trainer.one_run, "cpu").group_bytes(4)
    population = trainer.population([(0, {})] * 4, 4)
    shapes = jax.eval_shape(
        jax.vmap(trainer.one_run.init, (0, None, None)), population, trainer.task.data, 1
    )
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    next(trainer.chunks(Carry(state, np.full(4, HEALTHY, np.int32)), population, Schedule(1)))
    assert 0.8 < estimate / trainer.executor.compiled_bytes < 2.5


@given(
    run_bytes=st.integers(1, 10**9),
    shared_bytes=st.integers(0, 10**9),
    runs=st.integers(1, 10**5),
    most=st.none() | st.integers(1, 100),
)
def test_a_batch_fits_its_budget(run_bytes, shared_bytes, runs, most):
    cost = Cost(run_bytes, run_bytes, shared_bytes, None)
    width = MemoryLimit(2.0, most).group_size(cost, runs)
    assert cost.group_bytes(width) <= 2e9
    assert 1 <= width <= min(runs, most or runs)
    batches = math.ceil(runs / width)
    assert (
        batches * width - runs < batches * Backend.local().workers
    )  # less than one run of padding a core


def test_batches_are_as_few_and_as_even_as_the_budget_allows(monkeypatch):
    monkeypatch.setattr("mechinterp.training.devices.executor.usable_cores", lambda: 2)
    cost = Cost(1000, 1000, 500, None)
    assert MemoryLimit(memory_gb=8.6e-6).group_size(cost, 16) == 8
    assert MemoryLimit(memory_gb=8.4e-6).group_size(cost, 16) == 6


def test_a_run_that_cannot_fit_is_refused_with_both_sizes():
    with pytest.raises(mi.UsageError, match=r"needs about 3 GB .* limit is 2 GB"):
        MemoryLimit(2.0).group_size(Cost(10**9, 0, 2 * 10**9, None), 1)


def test_flops_of_a_dense_layer():
    """Forwards and for the kernel's gradient, 2 × 8 examples × 3 × 5 each."""
    data = np.ones((10, 3), np.float32), np.zeros(10, int)
    assert estimate_cost(OneRun(mi.supervised(nn.Dense(5), data)), "cpu").step_flops == 2 * 240


def test_a_convolution_counts_as_the_product_of_patches_that_a_cpu_makes_of_it():
    data = np.ones((10, 8, 8, 3), np.float32), np.zeros(10, int)
    task = mi.supervised(mi.vision.ConvNet((4, 6, 5), (1, 2, 1)), data)
    on_cpu, on_gpu = (estimate_cost(OneRun(task), platform) for platform in ("cpu", "cuda"))
    assert on_cpu.step_flops == on_gpu.step_flops > 0
    assert on_cpu.step_bytes > on_gpu.step_bytes  # the patches
