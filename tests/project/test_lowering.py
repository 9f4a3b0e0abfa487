"""Every built-in step, lowered for a GPU and a TPU without either, avoids what they do badly."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend import core

import mechinterp as mi
from mechinterp.sweeps.plan.request import Request
from mechinterp.sweeps.plan.resolve import resolve
from mechinterp.sweeps.spec.catalog import built_in_studies
from mechinterp.sweeps.spec.compile_groups import CompileGroups
from mechinterp.sweeps.spec.loading import load_study
from mechinterp.training.one_run import OneRun


def primitives(jaxpr):
    """Without a choice by platform, which is made when it is lowered."""
    for equation in jaxpr.eqns:
        if not equation.params.get("branches_platforms"):
            yield equation.primitive.name
        for inner in core.jaxprs_in_params(equation.params):
            yield from primitives(inner)


def faults(function, arguments, *platforms):
    """Of a function whose first two arguments are vmapped over runs."""
    by_run = jax.tree.map(lambda x: jax.ShapeDtypeStruct((2, *x.shape), x.dtype), arguments[:2])
    axes = (0, 0, *[None] * len(arguments[2:]))
    traced = jax.jit(jax.vmap(function, axes)).trace(*by_run, *arguments[2:])
    used = set(primitives(traced.jaxpr))
    if any(name.endswith(("callback", "debug_print")) for name in used):
        return {"a host callback"}  # which cannot be lowered without the device
    texts = {each: traced.lower(lowering_platforms=(each,)).as_text() for each in platforms}
    signs = {
        "a scatter with repeated indices": re.search(
            r"scatter.*unique_indices = false", "\n".join(texts.values())
        ),
        "float64": "f64" in texts.get("tpu", ""),
        # For these a GPU waits for its host. It knows the length of a scan.
        "a branch": "cond" in used,
        "a loop of unknown length": "while" in used,
    }
    return {name for name, found in signs.items() if found}


def faults_of_steps(task):
    platforms = ("cuda",) if task.float64 else ("cuda", "tpu")  # a TPU refuses a task in float64
    one_run, step = OneRun(task), np.int32(0)
    updates = [task.step, *(phase.step for phase in task.phases if phase.step)]
    found = set()
    for shortcuts in {(), tuple(task.shortcuts)}:
        arguments = one_run.shapes, one_run.example(shortcuts), task.data, step, step
        with one_run.numerics():
            for update in updates:
                found |= faults(functools.partial(one_run.step, update), arguments, *platforms)
    return found


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda x, i: jax.grad(lambda x: x[i].sum())(x), "a scatter with repeated indices"),
        (lambda x, i: jnp.float64(x), "float64"),
        (lambda x, i: jax.pure_callback(abs, x, x, vmap_method="sequential"), "a host callback"),
        (lambda x, i: jax.lax.while_loop(jnp.any, jnp.floor, x), "a loop of unknown length"),
    ],
)
def test_each_fault_is_seen(function, fault):
    with jax.enable_x64(fault == "float64"):
        assert faults(function, (np.ones(3, np.float32), np.zeros(4, np.int32)), "tpu") == {fault}


def test_a_branch_is_seen():
    def function(x, _, step):
        return jax.lax.cond(step > 0, jnp.sin, jnp.cos, x)

    assert faults(function, (np.ones(3), np.ones(3), np.int32(0)), "cuda") == {"a branch"}


@pytest.mark.slow
@pytest.mark.parametrize("study", built_in_studies())
def test_built_in_steps(study):
    file = load_study(study)
    groups = CompileGroups(file.study)
    sweep = resolve(file, Request("quick", seeds=[0]), groups)[0]
    compiled = dict.fromkeys(groups.find(sweep.config_of(run)) for run in sweep.runs)
    for task in (each.task for each in compiled if each):
        assert faults_of_steps(task) == set()


def test_a_tpu_refuses_float64_before_any_work(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    task = mi.Task(lambda _: mi.State(0.0), lambda x, _: x, lambda *_: {}, float64=True)
    with pytest.raises(mi.UsageError, match="JAX_PLATFORMS=cpu"):
        mi.train(task, seeds=1, steps=1)


MODELS = [mi.Transformer(7, 8), mi.Transformer(7, 8, attention_rate=0.0), mi.MLP(7, 8)]
MODELS += [mi.Transformer(7, 8, depth=2)]


@pytest.mark.parametrize("model", MODELS)
def test_the_forms_for_an_accelerator_are_the_same_function(model, monkeypatch):
    tokens = mi.modular_arithmetic(7).inputs
    params = jax.jit(model.init)(jax.random.key(0), tokens)["params"]

    def gradients(forward):
        return jax.jit(jax.value_and_grad(lambda p: jnp.sin(forward(p)).sum()))(params)

    expected = gradients(lambda p: model.apply({"params": p}, tokens))
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *x, default, **_: default(*x))
    for forward in (model.fast_form, lambda p, x: model.apply({"params": p}, x)):
        found = gradients(lambda p, forward=forward: forward(p, tokens))
        jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), found, expected)


def precisions(function, *arguments):
    text = jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
    products = re.findall(r"stablehlo\.dot_general.*", text)
    return {"HIGHEST, HIGHEST" in line for line in products}


@pytest.mark.parametrize("model", MODELS[::2])
def test_analysis_is_at_the_highest_precision_unless_told_otherwise(model):
    tokens = mi.modular_arithmetic(7).inputs
    network = mi.Network(model, jax.jit(model.init)(jax.random.key(0), tokens)["params"])

    def analysed(network):
        edited = mi.interventions.project(network, "hook_embed", np.eye(8)[:2])
        slope = jax.grad(lambda params: edited.replace(params=params)(tokens).sum())
        return slope(network.params), model.neuron_to_logit_map(network.params)

    assert precisions(analysed, network) == {True}
    with jax.default_matmul_precision("bfloat16"):
        assert False in precisions(lambda network: network(tokens), network)
